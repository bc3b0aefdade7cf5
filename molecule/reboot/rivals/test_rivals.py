"""The machine has just booted with its rivals, and Lockstep has not run."""

import pytest


def test_the_model_explains_the_boot_that_just_happened(predict, read):
    info = predict()
    rows = {row["key"]: row for row in info["sysctls"]}
    assert [key for key, row in rows.items() if not row["certain"]] == []
    predicted = {
        key: row["next_boot"] for key, row in rows.items() if row["next_boot_state"] == "set"
    }
    assert len(predicted) > 30
    assert predicted == read(predicted)
    deciders = {
        "vm.max_map_count": "/etc/sysctl.d/zzz-hardening.conf",
        "vm.swappiness": "/usr/lib/tuned/profiles/virtual-guest/tuned.conf",
        "net.ipv4.conf.all.log_martians": "/etc/ufw/sysctl.conf",
        "net.core.rmem_max": "/etc/rc.local",
        "kernel.msgmax": "/etc/tmpfiles.d/queue.conf",
        "fs.aio-max-nr": "/etc/systemd/system/tune.service",
    }
    assert {key: rows[key]["decided_by"] for key in deciders if key in rows} == deciders
    devices = {"/swap-in-fstab", "/swapunit", "/dev/zram0"}
    assert (
        set(info["swap"]["live"])
        == {source["device"] for source in info["swap"]["next_boot"]}
        == devices
    )


def test_too_few_memory_maps_are_allowed(vm):
    assert vm.sysctl("vm.max_map_count") == 65530


@pytest.mark.long
def test_check_mode_reports_the_rivals_and_changes_nothing(play, state, read, wanted):
    before = state("vm"), read(wanted)
    run = play("kernel", "--check", "--diff")
    assert run.ok, str(run)
    for rival in (
        "`ufw reload`",
        "`systemctl restart tuned`",
        "`networkctl reconfigure`",
        "`sysctl --system`",
    ):
        assert f"{rival} can undo that" in run.text
    assert (state("vm"), read(wanted)) == before
