"""The pytest plugin, as a user runs it. tests/install has the scenario that `lockstep new` writes."""

import re
import sys

from support import playbook, run, write_tree

HOSTS = "db1 ansible_connection=local lockstep_root={}/root ansible_python_interpreter={}\n"
OWN = """
def test_own(lockstep_host):
    assert lockstep_host.sysctl("vm.swappiness").next_boot == "7"

def test_nodes_only(lockstep_node):
    assert False
"""


def checks(folder, own, *options):
    write_tree(folder, {"hosts": HOSTS.format(folder, sys.executable), "test_own.py": own})
    return run("pytest", "--lockstep-inventory=hosts", "test_own.py", *options, cwd=folder)


def test_a_run_that_would_check_nothing_fails(tmp_path):
    done = checks(tmp_path, "def test_own():\n    pass\n")
    assert (done.returncode, "would check nothing" in done.stderr) == (4, True)


def test_a_test_of_ones_own_can_check_what_a_play_stated(tmp_path):
    assert "1 failed in" in checks(tmp_path, OWN).stdout
    assert (
        playbook("kernel", tmp_path / "hosts", lockstep_sysctls={"vm.swappiness": 7}).returncode
        == 0
    )
    assert "1 passed in" in checks(tmp_path, OWN).stdout


def test_pending_changes_are_named_until_the_role_has_made_them(tmp_path):
    own = "def test_own(lockstep_host):\n    print('pending:', lockstep_host.pending_kernel_changes())\n"
    write_tree(tmp_path, {"group_vars/all.yml": "lockstep_sysctls: {vm.swappiness: 7}\n"})
    assert re.search(r"pending: \[.*sysctl\.d", checks(tmp_path, own, "-s").stdout)
    assert playbook("kernel", tmp_path / "hosts").returncode == 0
    assert "pending: []" in checks(tmp_path, own, "-s").stdout
