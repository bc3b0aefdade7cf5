"""Ordinary servers. tests/cases/hosts.json is model-labelled, from manuals and packages, not from reboots."""

import hashlib
import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply.snapshot_timer import (
    SnapshotTimer,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import Done
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import info, own_files
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.units import Units
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from kernel_support import ask, converge
from support import PROJECT, enabled, found, read_tree, write_tree

CASES = json.loads((PROJECT / "tests/cases/hosts.json").read_text())
# Those with a rival that provably wins: the place that the refusal names.
REFUSED = {
    "nm-dispatcher-script-with-suffix": "/etc/NetworkManager/dispatcher.d/90-tune.sh:2",
    "networkd-dispatcher-hook": "/etc/networkd-dispatcher/routable.d/50-tune:2",
    "rhel-anacrontab": "/etc/cron.daily/tune:2",
    "cloud-init-per-boot": "/var/lib/cloud/scripts/per-boot/10-tune.sh:2",
    "cron-cd-and-relative-script": "/opt/app/tune.sh:2",
    "cron-flock-with-options": "/opt/app/tune.sh:2",
    "unit-that-restarts-itself": "/etc/systemd/system/enforce.service:2",
    "azure-agent-turns-swap-on": "/etc/waagent.conf:2",
}
WARNED = ("nm-dispatcher-is-not-waited-for", "unit-wanted-by-a-device")
KEY, FILE = "vm.swappiness", {"/etc/sysctl.d/60-a.conf": "vm.swappiness = 10\n"}
CRON, TUNE = enabled("cron.service", "#"), "#!/bin/sh\n/sbin/sysctl -w vm.swappiness=5\n"


def cases(*faults):
    chosen = [case for case in CASES if not faults or case["fault"] in faults]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["name"])


def host(root, case):
    padding = "# padding\n" * (case.get("pad", 0) // 10)
    files = {
        path: text.replace("#PAD", padding) if isinstance(text, str) else text
        for path, text in case["files"].items()
    }
    return write_tree(root, {**files, "/proc/cmdline": case["cmdline"]})


def settings(case):
    return (
        {"swap": "disabled"}
        if case["key"] == "swap"
        else {"sysctls": {case["key"]: case["wanted"]}}
    )


def value(root, key=KEY):
    """After the next boot, or None if that is not certain."""
    row = info.ask([key], str(root)).predictions[0].as_json()
    return (row["next_boot"] or "default") if row["certain"] else None


@cases()
def test_without_lockstep_no_answer_is_certain_and_wrong(tmp_path, case):
    root = host(tmp_path, case)
    if case["key"] == "swap":
        assert [s["file"] for s in ask(root, {}).data["swap"]["next_boot"]] == [case["decided_by"]]
        return
    right = case["after_reboot"] if case["decided_by"] else "default"
    assert value(root, case["key"]) in (
        [right, None] if case["fault"] == "certain-and-wrong" else [right]
    )


@cases()
def test_a_run_makes_the_value_hold_or_names_the_rival(tmp_path, case):
    root = host(tmp_path, case)
    if case["name"] in REFUSED:
        with pytest.raises(Refusal, match=f"{REFUSED[case['name']]}: error"):
            converge(root, **settings(case))
        return
    warnings = [f.file for f in converge(root, **settings(case)).findings if f.code == "unverified"]
    expected = ([case["decided_by"]], None) if case["name"] in WARNED else ([], case["wanted"])
    assert (warnings, value(root, case["key"])) == expected
    assert not found(ask(root, settings(case)["sysctls"]).findings)
    assert not converge(root, **settings(case)).changes


@cases("boot-blocked")
@pytest.mark.parametrize("rival", ["", "sysctl -w net.ipv4.ip_forward=0\n"])
def test_the_kubelet_is_never_ordered_after_what_may_wait_for_it(tmp_path, case, rival):
    root = host(tmp_path, case)
    for path in ("/etc/rc.local", "/usr/local/sbin/node-setup"):
        if path in case["files"]:
            write_tree(root, {path: case["files"][path].replace("\n", f"\n{rival}", 1)})
    converge(root, **settings(case))
    units = Units(Tree(str(root)))
    assert own_files.UNIT in units.earlier("kubelet.service")
    assert case["must_not_be_after"] not in units.earlier("kubelet.service")
    assert (case["must_not_be_after"] in units.earlier(own_files.LATE_UNIT)) == bool(rival)


@pytest.mark.parametrize("name", WARNED)
def test_without_the_keeper_a_doubt_is_an_error(tmp_path, name):
    case = next(case for case in CASES if case["name"] == name)
    with pytest.raises(Refusal, match=r"error\[unverified\]"):
        converge(host(tmp_path, case), **settings(case), keep_seconds=0)
    assert own_files.SCRIPT not in read_tree(tmp_path)


@pytest.mark.parametrize("wanted", [20, {"min": 20}])
@pytest.mark.parametrize(
    ("files", "severity"),
    [
        (CRON | {"/etc/crontab": "* * * * * root $TUNE\n* * * * * root /opt/a", "/opt/a": TUNE}, "error"),
        (CRON | {"/etc/crontab": "1 1 * * * root test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }", "/etc/cron.daily/a": TUNE}, "error"),
        (enabled("a.timer", "[Timer]\nOnCalendar=daily") | {"/etc/systemd/system/a.service": "[Service]\nExecStart=/opt/a", "/opt/a": TUNE}, "error"),
        ({"/etc/rc.local": "#!/bin/sh\nwhile true; do /opt/a; sleep 9; done", "/opt/a": TUNE}, "error"),
        (CRON | {"/etc/crontab": "* * * * * root [ -e /x ] && /opt/a", "/opt/a": TUNE}, "warning"),
        (CRON | {"/etc/crontab": "* * * * * root /sbin/sysctl -w vm.swappiness=$(nproc)"}, "warning"),
        (CRON | {"/etc/crontab": "* * * * * root $TUNE"}, "warning"),
        (enabled("a.service", "[Service]\nExecStart=/opt/a") | {"/opt/a": "#!/bin/sh\nexec $JAVA"}, "warning"),
        (enabled("a.service", "[Service]\nUser=app\nExecStart=/opt/a") | {"/opt/a": "#!/bin/sh\nexec $JAVA"}, None),
        (enabled("a.service", "[Service]\nExecStart=/opt/a\nRestart=always") | {"/opt/a": f"{TUNE}exec /opt/daemon"}, "warning"),
        (enabled("a.service", "[Service]\nExecStartPre=/opt/a\nExecStart=/opt/daemon\nRestart=always") | {"/opt/a": TUNE}, None),
        (CRON | {"/etc/crontab": "* * * * * root /sbin/sysctl -w vm.swappiness=20"}, None),
    ],
)  # fmt: skip
def test_only_a_provable_rival_is_an_error(tmp_path, files, severity, wanted):
    try:
        findings = converge(write_tree(tmp_path, files), {KEY: wanted}).findings
    except Refusal as refusal:
        findings = refusal.findings
    assert [f.severity for f in findings if f.code == "unverified"] == (
        [severity] if severity else []
    )


def test_a_job_that_replays_the_files_is_no_rival_of_an_exact_value(tmp_path):
    write_tree(tmp_path, FILE | CRON | {"/etc/crontab": "* * * * * root /sbin/sysctl --system"})
    assert not found(converge(tmp_path, {KEY: 1}).findings, "error", "warning")


def test_swap_that_a_job_only_may_turn_on_is_a_warning(tmp_path):
    write_tree(tmp_path, CRON | {"/etc/crontab": "* * * * * root [ -e /x ] && swapon /x"})
    assert found(converge(tmp_path, swap="disabled").findings, "warning") == {
        ("swap-config", "swap")
    }
    swap = ask(tmp_path, {}).data["swap"]
    assert (swap["next_boot"], [source["device"] for source in swap["possible"]]) == ([], ["/x"])


def cloud(text):
    return enabled("cloud-init.service", "#") | {"/etc/cloud/cloud.cfg.d/a.cfg": text}


def job(path, text):
    return CRON | {"/etc/crontab": f"* * * * * root {path}", path: text}


PYTHON, COMPUTED = "#!/usr/bin/python3\n", "#!/bin/sh\n$HOOK\n"
CONFFILE = f"Conffiles:\n /etc/job {hashlib.md5(COMPUTED.encode()).hexdigest()}\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (cloud("bootcmd:\n- [sysctl, -w, 'vm.swappiness=5']\n"), "5"),
        (cloud('bootcmd: ["sysctl -w vm.swappiness=5"]  # why\n'), "5"),
        (cloud("\ufeffbootcmd:\r\n  # why\r\n  - |\r\n    true\r\n    sysctl vm.swappiness=5\r\n"), "5"),
        (cloud("bootcmd:\n  - - sh\n    - -c\n    - echo 5 > /proc/sys/vm/swappiness\n"), "5"),
        (cloud("bootcmd:\n  - *tune\n"), None),
        (cloud("bootcmd:\n- echo\nruncmd:\n- sysctl -w vm.swappiness=5\n"), "10"),
        (cloud("bootcmd:\n- sysctl vm.swappiness=5\n") | {"/etc/cloud/cloud-init.disabled": ""}, "10"),
        (enabled("wg-quick@wg0.service", "[Service]\nType=oneshot") | {"/etc/wireguard/wg0.conf": "[Interface]\nPostUp = sysctl -w vm.swappiness=5; ip link show %i"}, "5"),
        ({"/etc/udev/rules.d/a.rules": 'ENV{SYSTEMD_WANTS}+="a.service"', "/etc/systemd/system/a.service": "[Service]\nExecStart=/opt/a", "/opt/a": TUNE}, None),
        (enabled("NetworkManager.service", "#") | {"/etc/NetworkManager/dispatcher.d/a.rpmsave": TUNE}, "10"),
        (CRON | {"/etc/crontab": "1 * * * * root run-parts /etc/a", "/etc/a/b.sh": TUNE}, "10"),
        (CRON | {"/etc/crontab": "1 * * * * root run-parts /etc/a", "/etc/a/b.sh": TUNE, "/etc/os-release": 'ID="rocky"'}, None),
        ({"/etc/sysctl.d/60-a.conf": "vm.swap* = 5", "/usr/lib/systemd/libsystemd-shared-239.so": ""}, "default"),
        ({"/etc/sysctl.d/60-a.conf": "vm.swap* = 5", "/etc/os-release": "ID=rocky\nVERSION_ID=9.4"}, "5"),
        (job("/opt/a", f'{PYTHON}KEY = "/proc/sys/vm/swappiness"\nopen("/tmp/a", "w").write(open(KEY).read())'), "10"),
        (job("/opt/a", f'{PYTHON}KEY = "/proc/sys/vm/swappiness"\nopen(KEY, "w").write("5")'), None),
        (job("/opt/a", f'{PYTHON}out = open("/tmp/a", "w")\nout.write(open("/proc/sys/vm/swappiness").read())'), "10"),
        (job("/opt/a", f'{PYTHON}subprocess.run(["sysctl", "-n", "vm.swappiness"])'), "10"),
        (job("/opt/a", f'{PYTHON}subprocess.run(["sysctl", "-w", "vm.swappiness=5"])'), None),
        (job("/opt/a", f'{PYTHON}subprocess.run([\n  "sysctl",\n  "-w",\n  "vm.swappiness=5",\n])'), None),
        (job("/opt/a", f'{PYTHON}for k in ["vm/swappiness"]:\n  open("/proc/sys/" + k, "w")'), None),
        (job("/opt/a", f'{PYTHON}open("/proc/sys/" + sys.argv[1], "w")'), None),
        (job("/opt/a", "#!/bin/sh\nTOOLS='ls sysctl'\n" + "# padding\n" * 60_000), "10"),
        (job("/opt/a", "#!/bin/sh\nsystemctl start b") | {"/etc/systemd/system/b.service": "[Service]\nExecStartPre=systemctl restart b\nExecStart=/opt/b", "/opt/b": TUNE}, None),
        # Whose script it is decides what a call that cannot be followed means.
        (job("/usr/bin/a", COMPUTED), "10"),
        (job("/etc/lockstep/a", f"{COMPUTED}# Written by Lockstep"), "10"),
        (job("/usr/bin/a", COMPUTED) | {"/var/lib/dpkg/info/a.list": "/bin/a\n"}, "10"),
        (job("/usr/bin/a", COMPUTED) | {"/var/lib/dpkg/info/b.list": "/bin/b\n"}, None),
        (job("/etc/job", COMPUTED) | {"/var/lib/dpkg/status": CONFFILE}, "10"),
        (job("/etc/job", f"{COMPUTED}# mine") | {"/var/lib/dpkg/status": CONFFILE}, None),
        (job("/usr/bin/a", "#!/bin/sh\n. /etc/default/a\nsysctl -w $SET") | {"/etc/default/a": "SET=kernel.panic=1"}, "10"),
        (job("/usr/bin/a", "#!/bin/sh\n. /etc/default/a\nsysctl -w $SET") | {"/etc/default/a": "SET=vm.swappiness=1"}, None),
    ],
)  # fmt: skip
def test_the_standard_places_give_a_value_or_a_doubt(tmp_path, files, expected):
    assert value(write_tree(tmp_path, FILE | files)) == expected


@pytest.mark.parametrize(("saved", "expected"), [("", "5"), ("saved_entry=a-5.9", None)])
def test_the_boot_entry_is_the_saved_one_or_the_newest(tmp_path, saved, expected):
    files = {
        "/proc/cmdline": "sysctl.vm.swappiness=5",
        "/boot/grub2/grubenv": f"kernelopts=ro sysctl.vm.swappiness=5\n{saved}\n",
        "/boot/loader/entries/a-5.9.conf": "options ro",
        "/boot/loader/entries/a-5.14.conf": "options $kernelopts $tuned_params",
    }
    assert value(write_tree(tmp_path, files)) == expected


def test_the_timer_for_snapshots_is_no_rival(tmp_path):
    class WithoutSystemd(Machine):
        def attempt(self, *command, **options):
            return Done(0, "", "")

    SnapshotTimer(3600, 3).serve(WithoutSystemd(str(tmp_path)))
    timer = "/etc/systemd/system/lockstep-snapshot.timer"
    write_tree(
        tmp_path,
        {"/etc/systemd/system/timers.target.wants/lockstep-snapshot.timer": {"symlink": timer}},
    )
    findings = converge(tmp_path, {"net.ipv4.ip_forward": 1}).findings
    assert [finding for finding in findings if finding.severity != "note"] == []
