"""A host outside the run does not block it, and a fault that does names its host."""

import pytest
from support import lockstep, playbook, read_tree, write_tree

HOSTS = """
[kube_control_plane]
cp1 ip=192.0.2.11 memory=4
[kube_node]
w1 ip=192.0.2.21 memory=8
w2
[databases]
db1
[all:vars]
ansible_connection=local
ansible_python_interpreter="{{ ansible_playbook_python }}"
"""
VARIABLES = """
lockstep_kubernetes_version: "1.32.3"
lockstep_root: "{{ inventory_dir }}/../roots/{{ inventory_hostname }}"
lockstep_node_address: "{{ ip }}"
lockstep_sysctls: {vm.min_free_kbytes: "{{ memory * 1024 }}"}
"""


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path / "i", {"hosts": HOSTS, "group_vars/all.yml": VARIABLES})


def test_a_limited_run_needs_only_its_hosts_values(source, tmp_path):
    write_tree(source, {"host_vars/db1.yml": "$ANSIBLE_VAULT;1.1;AES256\n00\n"})
    done = playbook("render", source, "--limit=cp1,w1")
    assert done.returncode == 0, done.stdout
    assert b"192.0.2.21" in read_tree(tmp_path / "roots")["/w1/etc/kubernetes/kubeadm.yaml"]


def test_a_fault_in_the_run_names_its_host(source):
    done = playbook("render", source)
    assert done.returncode == 2
    assert "error[variable-invalid] on w2" in done.stdout
    assert "db1" not in done.stdout


def test_a_node_outside_the_run_still_counts_for_what_all_nodes_share(source):
    write_tree(source, {"host_vars/w2.yml": "lockstep_kubelet_configuration: {maxPods: '{{ a }}'}"})
    done = playbook("render", source, "--limit=cp1")
    assert (done.returncode, "error[variable-invalid] on w2" in done.stdout) == (2, True)
    assert "lockstep_kubelet_configuration cannot be worked out" in done.stdout


def test_a_sysctl_from_facts_works_in_a_play_on_some_hosts_batch_by_batch(source, tmp_path):
    play = """
- hosts: kube_node
  serial: 1
  gather_facts: false
  tasks:
    - set_fact: {memory: 16}
    - import_role: {name: lockstep.kubeadm.kernel}
"""
    done = playbook(write_tree(tmp_path, {"play.yml": play}) / "play.yml", source)
    assert done.returncode == 0, done.stdout
    assert any(b"16384" in data for data in read_tree(tmp_path / "roots/w2/etc/sysctl.d").values())


def test_commands_ask_no_node_variable_of_a_host_that_is_no_node(source):
    write_tree(source, {"host_vars/w2.yml": "{ip: 192.0.2.22, memory: 1}"})
    assert lockstep("render", "-i", source).returncode == 0
    linted = lockstep("lint", "-i", source).stdout
    assert "on db1" in linted
    assert "lockstep_sysctls" in linted
    assert "lockstep_node_address" not in linted
