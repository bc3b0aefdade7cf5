"""The boot script in a real shell, on plain files in place of /proc. The reboot scenario has a real kernel."""

import re
import time

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import own_files, script
from kernel_support import ask, converge
from support import enabled, found, read_tree, report, run, write_tree

WANTED = {
    "vm.swappiness": 1,
    "vm.max_map_count": {"min": 262144},
    "net.ipv4.ip_local_port_range": 9000,
    "net.ipv4.tcp_rmem": "4096 8192 16384",
    "kernel.core_pattern": "|/bin/a * 'b'",
}
HEALTHY = {
    "/proc/sys/vm/swappiness": "1\n",
    "/proc/sys/vm/max_map_count": "1048576\n",
    "/proc/sys/net/ipv4/ip_local_port_range": "9000\t60999\n",
    "/proc/sys/net/ipv4/tcp_rmem": "4096\t8192\t16384\n",
    "/proc/sys/kernel/core_pattern": "|/bin/a * 'b'\n",
    "/proc/swaps": "Filename Type Size Used Priority\n",
    "/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 500 kB\n",
    "/proc/uptime": "0.5 0\n",
    "/proc/modules": "",
    "/sys/module/dummy/refcnt": "0",
    "/var/log/other": "",
}
# In place of the programs that would change this machine.
STAND_INS = {
    "swapoff": "echo Filename > ROOT/proc/swaps",
    "modprobe": "mkdir ROOT/sys/module/$3",
    "systemctl": "echo '7 lockstep-kernel-late.service start waiting'",
    "sleep": "read now _ < ROOT/proc/uptime; echo $((${now%.*} + $1)).0 0 > ROOT/proc/uptime\n"
    "cat ROOT/proc/sys/vm/swappiness >> ROOT/seen; echo 9 > ROOT/proc/sys/vm/swappiness",
}


@pytest.fixture(params=["sh", "bash"])
def stage(tmp_path, request):
    """Runs a stage of the script on a healthy host, after the given changes."""
    converge(tmp_path, WANTED, modules=["dummy"], swap="disabled")
    text = read_tree(tmp_path)[script.PATH].decode()
    text = re.sub(r"(?<![\w/])/(proc|sys|var)/", rf"{tmp_path}/\1/", text)
    programs = {f"/bin/{name}": f"#!/bin/sh\n{body}\n" for name, body in STAND_INS.items()}
    write_tree(tmp_path, {p: body.replace("ROOT", str(tmp_path)) for p, body in programs.items()})
    write_tree(tmp_path, HEALTHY | {"/script": text.replace("set -f\n", f"set -f\nPATH={tmp_path}/bin:$PATH\n")})  # fmt: skip

    def call(name, changes=None):
        write_tree(tmp_path, changes or {})
        return run(request.param, tmp_path / "script", name)

    return call


def corrections(root):
    listed = ask(root, {}).data["keeper"]["corrections"]
    return [(c["name"], c["found"], c["outcome"]) for c in listed]


def test_on_a_healthy_host_it_says_and_writes_nothing(tmp_path, stage):
    before = read_tree(tmp_path)
    done = stage("keep")
    assert (done.returncode, done.stdout, done.stderr, read_tree(tmp_path)) == (0, "", "", before)


def test_it_puts_back_keys_modules_and_swap_and_records_each(tmp_path, stage):
    (tmp_path / "sys/module/dummy").rename(tmp_path / "gone")
    changes = {
        "/proc/sys/vm/swappiness": "10\n",
        "/proc/sys/vm/max_map_count": "65530\n",
        "/proc/sys/kernel/core_pattern": "|/bin/a * 'b' %s\n",
        "/proc/swaps": "Filename\n/s file 900 400 -2\n",
    }
    assert stage("keep", changes).returncode == 0
    assert corrections(tmp_path) == [
        ("dummy", "unloaded", "restored"),
        ("kernel.core_pattern", "|/bin/a * 'b' %s", "restored"),
        ("vm.max_map_count", "65530", "restored"),
        ("vm.swappiness", "10", "restored"),
        ("swap", "/s", "restored"),
    ]
    outcome = ask(tmp_path, WANTED)
    assert (found(outcome.findings), outcome.data["swap"]["live"]) == (set(), [])
    assert len([f for f in outcome.findings if f.code == "kernel-corrected"]) == 5


def test_swap_stays_on_where_the_memory_would_run_out(tmp_path, stage):
    stage("keep", {"/proc/swaps": "Filename\n/s file 900 300 -2\n/t file 900 101 -2\n"})
    assert corrections(tmp_path) == [("swap", "/s /t", "no-memory")]
    assert ask(tmp_path, {}).data["swap"]["live"] == ["/s", "/t"]


def test_the_log_is_bounded_and_a_frequent_rival_does_not_push_out_a_rare_one(tmp_path, stage):
    def rows(names):
        return "".join(f"2020-01-01T00:00:00Z\tsysctl\t{name}\t9\trestored\n" for name in names)

    rival = {"/proc/sys/vm/swappiness": "10\n"}
    stage("keep", rival | {script.LOG: rows(["vm/rare", *["vm/swappiness"] * 1500])})
    assert [name for name, *_ in corrections(tmp_path)] == ["vm.rare", *["vm.swappiness"] * 20]
    stage("keep", rival | {script.LOG: rows(f"vm/key{n}" for n in range(1500))})
    assert (len(listed := corrections(tmp_path)), listed[-1][1]) == (1000, "10")


def test_the_gate_sets_the_values_before_and_after_a_wait_that_ends(tmp_path, stage):
    assert stage("gate", {"/proc/sys/vm/swappiness": "60\n"}).returncode == 0
    after = read_tree(tmp_path)
    assert (after["/seen"].split()[0], after["/proc/uptime"]) == (b"1", b"30.0 0\n")
    assert (after["/proc/sys/vm/swappiness"], script.LOG in after) == (b"1\n", False)


def log(days_ago, value):
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days_ago * 86400))
    return f"{when}\tsysctl\tvm/swappiness\t{value}\trestored\n"


@pytest.mark.parametrize(
    ("text", "places"),
    [
        (log(1, 7), [("/etc/crontab", 2)]),
        (log(1, 8), [(None, None)]),
        (b"\xff\0junk\n" + log(1, 7).encode() + b"2026-", [("/etc/crontab", 2)]),
        (log(8, 7), []),
    ],
    # The texts hold the time, and all of pytest's workers must collect the same names.
    ids=["known value", "unknown value", "damaged log", "old"],
)
def test_the_command_reports_a_recent_correction_with_the_likely_rival(tmp_path, text, places):
    crontab = "".join(f"* * * * * root [ -e /x ] && /sbin/sysctl vm.swappiness={n}\n" for n in (6, 7, 9))  # fmt: skip
    write_tree(tmp_path, enabled("cron.service", "#") | {"/etc/crontab": crontab, script.LOG: text})
    converge(tmp_path, {"vm.swappiness": 1})
    answer = report("sysctl", "vm.swappiness=1", "--root", tmp_path)
    corrected = [f for f in answer["findings"] if f["code"] == "kernel-corrected"]
    assert (answer["exit"], [(f["file"], f["line"]) for f in corrected]) == (0, places)
    assert len(answer["keeper"]["corrections"]) == 1


def test_it_can_be_switched_off_and_a_call_that_says_nothing_leaves_that(tmp_path):
    converge(tmp_path, {"vm.swappiness": 1}, keep_seconds=5)
    assert b"OnUnitActiveSec=5\n" in read_tree(tmp_path)[own_files.TIMER_FILE]
    converge(tmp_path, {"vm.swappiness": 1}, keep_seconds=0)
    converge(tmp_path, {"kernel.msgmax": 9000}, owner="kernel")
    assert [path for path in read_tree(tmp_path) if "keeper" in path] == []
