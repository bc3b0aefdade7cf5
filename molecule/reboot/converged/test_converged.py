"""After the kernel playbook, and before the reboot."""

import json

import pytest


def test_every_value_is_live(read, wanted, vm):
    assert read(wanted) == wanted
    assert vm.check_output("swapon --show") == ""
    assert vm.service("lockstep-keeper.timer").is_running


@pytest.mark.long
@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ({"net.ipv4.ip_default_ttl": 256}, "The kernel refuses 256 for net.ipv4.ip_default_ttl"),
        ({"net.ipv4.ip_local_reserved_ports": "8080,8081"}, "reads 8080-8081"),
        ({"vm.max_map_cuont": 1}, "did you mean vm.max_map_count?"),
    ],
)
def test_a_bad_key_or_value_leaves_the_old_files_and_values(play, state, read, bad, says):
    keys = ["kernel.msgmnb", "vm.dirty_ratio", "vm.dirty_bytes", *bad]
    before = state("vm"), read(keys)
    run = play(
        "kernel", lockstep_sysctls__bad={"kernel.msgmnb": 99999, "vm.dirty_bytes": 1 << 26, **bad}
    )
    assert (run.ok, says in run.text) == (False, True), str(run)
    assert (state("vm"), read(keys)) == before


def test_a_dropped_key_leaves_the_files_and_its_live_value_is_reported(play, vm):
    assert play("kernel", lockstep_sysctls__more={"fs.lease-break-time": 33}).changed == 1
    run = play("kernel")
    assert (
        "fs.lease-break-time is no longer stated, and has left Lockstep's files. It stays 33"
        in run.text
    ), str(run)
    assert not vm.run("grep -r lease-break /etc/sysctl.d /etc/lockstep").succeeded


def test_the_prediction_for_the_next_boot_is_certain(predict, wanted, prediction_file, vm):
    # The fields of tcp_rmem that are above their minimum depend on the machine's memory.
    rows = predict([*(wanted.keys() - {"net.ipv4.tcp_rmem"}), "fs.lease-break-time"])["sysctls"]
    assert [row["key"] for row in rows if not row["certain"]] == []
    prediction_file.write_text(json.dumps(rows))
