"""After a real reboot."""

import json

import pytest

MAPS = """
import ctypes
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_ssize_t
# Private and anonymous. Neighbours differ in protection, or the kernel would merge them.
print(sum(libc.mmap(None, 4096, n % 2, 0x22, -1, 0) != -1 for n in range(200_000)), sum(1 for _ in open("/proc/self/maps")))
"""


def test_every_wanted_value_is_there(read, wanted):
    assert read(wanted) == wanted


def test_the_control_key_that_was_set_only_at_run_time_is_lost(read, prediction_file):
    control = json.loads(prediction_file.read_text())[-1]
    assert (control["key"], control["live"], control["next_boot_state"]) == (
        "fs.lease-break-time",
        "33",
        "kernel-default",
    )
    assert read([control["key"]]) == {control["key"]: "45"}


def test_the_prediction_came_true(read, prediction_file):
    predicted = {
        row["key"]: row["next_boot"] for row in json.loads(prediction_file.read_text())[:-1]
    }
    assert read(predicted) == predicted


def test_the_modules_are_loaded_and_swap_is_off(vm):
    assert {"overlay", "br_netfilter", "nf_conntrack"} <= {
        row.split()[0] for row in vm.check_output("cat /proc/modules").splitlines()
    }
    assert vm.check_output("swapon --show") == ""


def test_the_rivals_ran_and_the_boot_was_clean(vm):
    assert (
        vm.check_output(
            "systemctl is-active tuned ufw rc-local lockstep-kernel lockstep-kernel-late"
        ).split()
        == ["active"] * 5
    )
    assert vm.check_output("systemctl is-system-running") == "running"
    assert "ordering cycle" not in vm.check_output("journalctl -b _PID=1 -o cat")


def test_a_process_can_make_200000_memory_maps(vm):
    made, listed = map(int, vm.check_output("python3 -c %s", MAPS).split())
    assert made == 200_000
    assert listed >= 200_000


@pytest.mark.long
def test_the_shipped_checks_pass_and_then_find_a_new_rival(checks, vm):
    run = checks()
    assert run.ok, str(run)
    vm.check_output(
        "ufw reload; echo '@reboot root /sbin/sysctl -w vm.swappiness=9' > /etc/cron.d/late"
    )
    run = checks("-k", "swappiness or martians")
    assert "2 failed, 2 passed" in run.text, str(run)
    assert "/etc/cron.d/late:1" in run.text
