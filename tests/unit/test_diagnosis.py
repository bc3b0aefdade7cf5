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
