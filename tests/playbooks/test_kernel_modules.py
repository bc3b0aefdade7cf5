"""The modules kernel, kernel_info and sysctl in a user's own play, under a scratch root."""

import json
import time

import pytest
from support import enabled, lockstep, playbook, read_tree, run, write_tree

HOSTS = "[databases]\ndb ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'"
MODULES = ("kernel", "kernel_info", "sysctl")


def play(folder, tasks, *options, **variables):
    own = [{"hosts": "databases", "gather_facts": False, "tasks": tasks}]
    write_tree(folder, {"hosts": HOSTS, "own.yml": json.dumps(own)})
    return playbook(folder / "own.yml", folder / "hosts", *options, **variables)


def test_every_documented_option_is_accepted_and_has_its_effect(tmp_path):
    crontab = (
        "@reboot root /sbin/sysctl vm.swappiness=9\n@reboot root /sbin/sysctl kernel.msgmax=9\n"
    )
    root = write_tree(tmp_path / "root", enabled("cron.service", "#") | {"/etc/crontab": crontab})
    shared = {"root": str(root), "may_edit": ["/etc/crontab"], "keep_seconds": 7}
    calls = [
        ("kernel", {**shared, "sysctls": {"vm.swappiness": 1}, "modules": ["dummy"], "swap": "disabled", "owner": "db", "allow": ["drift"]}),
        ("sysctl", {**shared, "name": "kernel.msgmax", "value": 9000, "state": "present", "allow": ["drift"]}),
        ("sysctl", {"root": str(root), "name": "vm.max_map_count", "min": 262144}),
        ("sysctl", {"root": str(root), "name": "net.ipv4.ip_forward", "value": True}),
        ("sysctl", {"root": str(root), "name": "net.ipv4.tcp_rmem", "value": [4096, 8192, 16384]}),
        ("sysctl", {"root": str(root), "name": "net.ipv4.tcp_rmem", "state": "absent"}),
        ("kernel_info", {"root": str(root), "keys": ["vm.swappiness", "kernel.msgmax", "net.ipv4.tcp_rmem"], "sysctls": {"vm.max_map_count": {"min": 9}, "net.ipv4.ip_forward": True}, "modules": ["dummy"]}),
    ]  # fmt: skip
    names = [f"lockstep.kubeadm.{module}" for module in MODULES]
    documented = json.loads(run("ansible-doc", "--json", *names).stdout)
    for module, name in zip(MODULES, names, strict=True):
        passed = {option for called, options in calls if called == module for option in options}
        assert passed == set(documented[name]["doc"]["options"])
    tasks = [{f"lockstep.kubeadm.{name}": options, "register": "last"} for name, options in calls]
    save = {"copy": {"content": "{{ last | to_json }}", "dest": f"{tmp_path}/info"}}
    done = play(tmp_path, [*tasks, save])
    assert done.returncode == 0, done.stdout
    info = json.loads((tmp_path / "info").read_text())
    assert [row["next_boot"] for row in info["sysctls"]] == ["1", "9000", None, "1", "262144"]
    assert [f for f in info["findings"] if f["severity"] == "error"] == []
    assert (info["modules"][0]["next_boot"], info["keeper"]["seconds"]) == (True, 7)
    assert read_tree(root)["/etc/crontab"].count(b"# Taken out") == 2


def test_the_inventory_and_both_modules_converge_together(tmp_path):
    tasks = [
        {"lockstep.kubeadm.kernel": {}},
        {"lockstep.kubeadm.kernel": {"sysctls": {"vm.swappiness": 1}}},
        {"lockstep.kubeadm.sysctl": {"name": "vm.max_map_count", "value": 262144}},
    ]
    variables = {"lockstep_root": f"{tmp_path}/root", "lockstep_kernel_baseline": True}
    assert "changed=3" in play(tmp_path, tasks, **variables).stdout
    assert "changed=0" in play(tmp_path, tasks, **variables).stdout
    wanted = ("net.ipv4.ip_forward=1", "vm.swappiness=1", "vm.max_map_count=262144")
    assert lockstep("sysctl", *wanted, "--root", tmp_path / "root").returncode == 0


def test_bad_options_of_sysctl_are_refused_with_the_cause(tmp_path):
    bad = {
        "names no key": {"value": 1},
        "needs either `value` or `min`": {"name": "vm.swappiness", "value": 1, "min": 1},
        "vm.dirty_ratio needs either": {"name": "vm.dirty_ratio"},
        "is not the name of one sysctl": {"name": "../../etc/passwd", "state": "absent"},
        "state: gone is not known": {"name": "vm.swappiness", "state": "gone"},
        "decimal digits": {"name": "vm.swappiness", "min": "many"},
        "from 0 to 86400": {"name": "vm.swappiness", "value": 1, "keep_seconds": -1},
    }
    tasks = [{"lockstep.kubeadm.sysctl": given, "ignore_errors": True} for given in bad.values()]
    done = play(tmp_path, tasks, lockstep_root=f"{tmp_path}/root")
    assert [text for text in (*bad, f"ignored={len(bad)}") if text not in done.stdout] == []
    assert not (tmp_path / "root").exists()


@pytest.mark.parametrize("name", ["kernel", "audit"])
def test_a_correction_is_reported_with_its_likely_rival(tmp_path, name):
    root = tmp_path / "root"
    write_tree(tmp_path, {"hosts": HOSTS, "root/etc/sysctl.d/a.conf": "\nvm.swappiness = 9\n"})
    variables = {"lockstep_root": str(root), "lockstep_sysctls": {"vm.swappiness": 1}}
    assert playbook("kernel", tmp_path / "hosts", **variables).returncode == 0
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    row = f"{now}\tsysctl\tvm/swappiness\t9\trestored\n"
    write_tree(root, {"/var/log/lockstep-kernel.log": row})
    done = playbook(name, tmp_path / "hosts", **variables)
    assert (done.returncode, "changed=0" in done.stdout) == (0, True), done.stdout
    assert "/etc/sysctl.d/a.conf:2: warning[kernel-corrected]" in done.stdout
