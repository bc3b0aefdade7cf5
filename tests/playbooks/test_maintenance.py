"""The playbooks that make no plan also pass over a host in maintenance."""

import json

import pytest
from support import playbook, write_tree


@pytest.mark.parametrize("name", ["kernel", "render"])
def test_the_host_is_not_connected_to(tmp_path, name):
    groups = {
        "all": {"vars": {"lockstep_kubernetes_version": "1.32.3"}},
        "kube_control_plane": {"hosts": {"cp1": {}}},
        "kube_node": {"hosts": {"w1": {"lockstep_in_maintenance": True}}},
    }
    write_tree(tmp_path, {"hosts.json": json.dumps(groups)})
    done = playbook(
        name, tmp_path / "hosts.json", "--limit=w1", ansible_ssh_executable="/bin/false"
    )
    assert (done.returncode, "passes over it" in done.stdout) == (0, True), done.stdout
