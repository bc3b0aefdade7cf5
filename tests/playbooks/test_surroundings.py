"""Ways of running Ansible that would give Lockstep the wrong variables or the wrong host."""

import sys

import pytest
from support import PROJECT, playbook, run, write_tree

IMPORT = "- import_playbook: lockstep.kubeadm.render\n"
OWN = "- {hosts: cp1, gather_facts: false, tasks: [lockstep.kubeadm.kubeadm_config: {}]}\n"
LABEL = "---\nlockstep_cluster_name: beside\n"


def beside(folder, book, place):
    write_tree(folder, {"book.yml": book, place: LABEL})
    return playbook(
        folder / "book.yml", PROJECT / "inventories/demo", demo_folder=str(folder / "roots")
    )


@pytest.mark.parametrize("place", ["group_vars/all.yml", "host_vars/search1.yml"])
def test_variables_that_an_import_would_lose_are_refused(tmp_path, place):
    done = beside(tmp_path, IMPORT, place)
    assert f"{place}:2: error[variable-unread]" in done.stdout
    assert not (tmp_path / "roots").exists()


def test_variables_beside_a_play_of_ones_own_are_read(tmp_path):
    assert beside(tmp_path, OWN, "group_vars/all.yml").returncode == 0
    assert "clusterName: beside" in (tmp_path / "roots/cp1/etc/kubernetes/kubeadm.yaml").read_text()


def test_an_inventory_beside_the_importing_playbook_has_those_variables(tmp_path):
    hosts = f"[kube_control_plane]\ncp1 lockstep_kubernetes_version=1.32.3 lockstep_root={tmp_path}/root ansible_python_interpreter={sys.executable}"
    write_tree(tmp_path, {"book.yml": IMPORT, "hosts": hosts, "group_vars/all.yml": LABEL})
    done = run("ansible-playbook", "-c", "local", "-i", "hosts", "book.yml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "clusterName: beside" in (tmp_path / "root/etc/kubernetes/kubeadm.yaml").read_text()


@pytest.mark.parametrize(("limit", "refused"), [("all", True), ("w1", False)])
def test_two_nodes_cannot_both_be_this_machine(tmp_path, limit, refused):
    hosts = (
        "[kube_control_plane]\ncp1\n[kube_node]\nw1\n[all:vars]\nlockstep_kubernetes_version=1.32.3"
    )
    book = "- {hosts: all, gather_facts: false, tasks: [lockstep.kubeadm.check_inventory: {}]}\n"
    write_tree(tmp_path, {"book.yml": book, "hosts": hosts})
    done = playbook(tmp_path / "book.yml", tmp_path / "hosts", "-c", "local", "--limit", limit)
    assert (done.returncode != 0, "host-connection" in done.stdout) == (refused, refused)


def test_a_pulling_worker_does_not_take_itself_for_the_control_plane(tmp_path):
    """ansible-pull runs a playbook with -c local, and with the machine's name as the limit."""
    hosts = (
        "[kube_control_plane]\ncp1\n[kube_node]\nw1\n[all:vars]\nlockstep_kubernetes_version=1.32.3"
    )
    task = "{lockstep.kubeadm.check_inventory: {}, delegate_to: cp1}"
    book = f"- {{hosts: all, gather_facts: false, tasks: [{task}]}}"
    write_tree(tmp_path, {"book.yml": book, "hosts": hosts})
    done = playbook(tmp_path / "book.yml", tmp_path / "hosts", "-c", "local", "--limit=w1")
    assert (done.returncode, "host-connection" in done.stdout) == (2, True), done.stdout
