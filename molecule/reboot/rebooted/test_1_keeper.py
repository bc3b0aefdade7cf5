"""After a real reboot with the set-ups of blockers.sh. The values hold only once the keeper has acted."""

import pytest
from lab.home import wait_for

LOG = "/var/log/lockstep-kernel.log"


def moment(vm, unit, name):
    """In seconds since the boot."""
    return int(vm.check_output(f"systemctl show --value -p {name}TimestampMonotonic {unit}")) / 1e6


def test_the_kubelet_starts_in_time_with_the_values_though_two_rivals_wait_for_it(vm):
    began = moment(vm, "lockstep-kernel", "InactiveExit")
    started = moment(vm, "kubelet", "InactiveExit")
    print(f"The kubelet was delayed by {started - began:.1f} s.")
    assert 0 < started - began < 60
    assert vm.check_output("head -n 2 /run/kubelet-saw").split() == ["16777216", "524288"]
    for rival in ("node-setup", "rc-local"):
        assert moment(vm, rival, "InactiveExit") < started < moment(vm, rival, "ActiveEnter")


def test_a_compiled_rival_is_undone_within_the_interval_and_reported(vm, predict):
    wait_for(lambda: vm.run(f"grep max_map_count {LOG}").succeeded, "a correction", 150)
    overwritten = moment(vm, "agent", "ExecMainExit")
    line = vm.check_output("journalctl -b -t lockstep-keeper -o short-monotonic -g max_map_count")
    undone = float(line.partition("[")[2].partition("]")[0])
    print(
        f"Overwritten {overwritten:.1f} s after the boot, and undone {undone - overwritten:.1f} s later."
    )
    # The emulated machine can need some seconds for the check itself.
    assert overwritten >= 60
    assert undone - overwritten < 30 + 5
    assert vm.sysctl("vm.max_map_count") == 262144
    info = predict(["vm.max_map_count"])
    (finding,) = (f for f in info["findings"] if f["subject"] == "vm.max_map_count" and f["code"] == "kernel-corrected")  # fmt: skip
    assert "was changed to 70000" in finding["message"]
    assert "a compiled program" in finding["message"]


def test_the_keeper_is_silent_when_all_is_well(vm):
    trace = f"journalctl -b -q -u lockstep-keeper.service -o cat; cat {LOG}"
    before = vm.check_output(trace)
    vm.check_output("systemctl start lockstep-keeper.service && journalctl --sync")
    assert vm.check_output(trace) == before
    assert "Starting" not in before


@pytest.mark.long
def test_the_keeper_brings_back_a_module_with_its_keys_and_turns_swap_off(vm, read, wanted):
    vm.check_output(
        "flock /run/lockstep-kernel.lock sh -c 'rmmod br_netfilter && swapon /swapunit'"
        " && systemctl start lockstep-keeper.service"
    )
    assert (read(wanted), vm.check_output("swapon --show")) == (wanted, "")
    recorded = [row.split("\t")[1:] for row in vm.check_output(f"cat {LOG}").splitlines()]
    assert ["module", "br_netfilter", "unloaded", "restored"] in recorded
    assert ["swap", "swap", "/swapunit", "restored"] in recorded


@pytest.mark.long
def test_the_next_run_reports_the_corrections_and_can_switch_the_keeper_off(vm, play):
    run = play("kernel", lockstep_kernel_keep_seconds=0)
    assert run.ok, str(run)
    for text in ("vm.max_map_count was changed to 70000", "br_netfilter was unloaded", "Swap was"):
        assert text in run.text
    assert vm.run("systemctl is-active lockstep-keeper.timer").stdout == "inactive\n"
