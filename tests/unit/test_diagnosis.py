import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import Done
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import watch
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import diagnosis
from support import write_tree


class Quiet(Machine):
    """Nothing runs on it, and its kubelet has logged nothing."""

    def processes(self, program):
        return []

    def attempt(self, *command, **options):
        return Done(0, "", "")


@pytest.mark.parametrize(
    ("last_second", "verdict"), [("01", "kube-controller-manager"), ("11", None)]
)
def test_a_component_that_only_waits_for_a_slow_api_server_is_no_crash_loop(
    tmp_path, last_second, verdict
):
    log = f"2030-01-01T00:00:00.1Z stderr F starting\n2030-01-01T00:00:{last_second}.1Z stderr F Error: ending\n"
    folder = "var/log/pods/kube-system_kube-controller-manager-a_1/kube-controller-manager"
    exits = diagnosis.Exits(Quiet(str(tmp_path)), 0)
    write_tree(tmp_path, {f"{folder}/3.log": log})
    assert exits.looping() == verdict


def test_restarts_from_before_a_step_do_not_make_one_exit_a_crash_loop(tmp_path):
    class Failing(Quiet):
        """Each pause is one back-off, after which the scheduler starts and fails again."""

        pauses = 0

        def monotonic(self):
            return self.pauses

        def sleep(self, _seconds):
            self.pauses += 1
            fail(7 + self.pauses)

    def fail(restarts):
        log = '2030-01-01T00:00:00.1Z stderr F "command failed" err="forbidden"\n'
        write_tree(
            tmp_path,
            {f"var/log/pods/kube-system_kube-scheduler-a_1/kube-scheduler/{restarts}.log": log},
        )

    machine = Failing(str(tmp_path))
    fail(7)
    with pytest.raises(Refusal, match="kube-scheduler keeps exiting"):
        watch.until_settled(machine, [watch.Watch("kube-scheduler")], (), 0, timeout=60, settle=0)
    assert machine.pauses == 2


EXIT = "kubelet.service: Main process exited, code=exited, status=1/FAILURE"
WAITS = '"command failed" err="open /var/lib/kubelet/config.yaml: no such file"'
NOISE = 'E0104 15:00:00.000000 7 kubelet.go:1 "Image garbage collection failed once" err="early"'


def with_journal(root, lines):
    class Logging(Quiet):
        def attempt(self, *command, **options):
            return Done(0, "\n".join(lines), "")

    return Logging(str(root))


@pytest.mark.parametrize(
    "last_lines",
    [
        ['E0104 15:00:01.000000 7 kubelet.go:2 "Failed to start ContainerManager" err="the cause"'],
        ['{"ts":1,"msg":"Failed to start ContainerManager","err":"the cause"}'],
        ['E0104 15:00:01.000000 7 run.go:72 "command failed" err="the cause"', NOISE],
        ["panic: the cause", "goroutine 1 [running]:"],
    ],
)
def test_a_kubelet_that_keeps_exiting_is_quoted_at_once(tmp_path, last_lines):
    machine = with_journal(tmp_path, [NOISE, *last_lines, EXIT] * 2)
    with pytest.raises(Refusal, match=r"kubelet keeps exiting.\nkubelet: .*the cause"):
        watch.until_settled(machine, [watch.Watch("kubelet")], (), 0, timeout=0, settle=0)


@pytest.mark.parametrize(
    "lines",
    [[NOISE], [WAITS, EXIT], [WAITS, EXIT, EXIT, WAITS]],
    ids=["it runs on", "it waits for kubeadm", "its lines are out of order"],
)
def test_a_kubelet_with_only_errors_is_no_crash_loop(tmp_path, lines):
    assert diagnosis.Exits(with_journal(tmp_path, lines * 5), 0).looping() is None
