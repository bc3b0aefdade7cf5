"""The audit playbook on scratch roots. The scenario `cluster` runs it on real nodes."""

import json

from support import PROJECT, playbook, read_tree, write_tree

DEMO = PROJECT / "inventories/demo"


def test_it_passes_after_kernel_then_names_each_fault_and_changes_nothing(tmp_path):
    roots, report = tmp_path / "roots", tmp_path / "out/audit.json"

    def audit(*options, **more):
        done = playbook(
            "audit",
            DEMO,
            *options,
            demo_folder=str(roots),
            lockstep_audit_reports=[str(report)],
            **more,
        )
        assert "changed=1" not in done.stdout
        return done

    assert playbook("kernel", DEMO, demo_folder=str(roots)).returncode == 0
    done = audit("--check", "--diff", "--limit=cp1")
    assert (done.returncode, report.exists()) == (0, False), done.stdout

    write_tree(
        roots / "cp1",
        {
            "/etc/sysctl.d/zzz.conf": "net.ipv4.ip_forward = 0\n",
            "/etc/fstab": "/{{x}} none swap sw 0 0\n",
        },
    )
    (roots / "cp1/etc/systemd/system/swap.d/lockstep.conf").unlink()
    dead = {"ansible_connection": "ssh", "ansible_ssh_executable": "/bin/false"}
    write_tree(tmp_path, {"dead.json": json.dumps({"kube_node": {"hosts": {"dead": dead}}})})
    before = read_tree(roots)
    done = audit("-i", tmp_path / "dead.json")
    assert (done.returncode, read_tree(roots)) == (2, before), done.stdout
    found = {(f["code"], f["subject"], f["host"]) for f in json.loads(report.read_text())["findings"] if f["severity"] != "note"}  # fmt: skip
    assert found == {("sysctl-overridden", "net.ipv4.ip_forward", "cp1"), ("drift", "swap", "cp1"), ("unverified", "host", "dead")}  # fmt: skip
    assert "/{{x}}" in done.stdout


def test_an_inventory_with_no_host_is_no_success(tmp_path):
    assert playbook("audit", write_tree(tmp_path, {"hosts.yml": "all: {}"})).returncode == 2


def test_an_unrelated_first_host_does_not_keep_the_cluster_from_being_audited(tmp_path):
    db = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}", "lockstep_root": str(tmp_path / "db")}  # fmt: skip
    cp1 = {"ansible_ssh_executable": "/bin/false", "lockstep_kubernetes_version": "1.32.3"}
    groups = {"all": {"hosts": {"db": db}}, "kube_control_plane": {"hosts": {"cp1": cp1}}}
    write_tree(tmp_path, {"hosts.json": json.dumps(groups)})
    done = playbook("audit", tmp_path / "hosts.json", "--limit=db")
    assert (done.returncode, "The cluster cannot be read" in done.stdout) == (2, True), done.stdout
