"""What matters only with many hosts."""

import json
import sys

from support import PROJECT, run, write_tree

SITE = """
import sys
from simulation import under_ansible
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.store import Store

(log,) = sys.argv[1:]
run, load = Action.run, Store.load

def noted(store, kind, host=""):
    with open(log, "a") as file:
        print(host or kind.__name__, file=file)
    return load(store, kind, host)

def watched(action, tmp, variables):
    if variables["inventory_hostname"] == "w2":
        Store.load = noted
    return run(action, tmp, variables)

Action.run = watched
sys.exit(under_ansible.main(5))
"""


def test_a_worker_loads_only_its_own_values(tmp_path):
    log = tmp_path / "loaded"
    done = run(sys.executable, "-c", SITE, log, cwd=PROJECT / "tests")
    assert (done.returncode, done.stdout.count("changed=0")) == (0, 5), done.stdout + done.stderr
    assert set(log.read_text().split()) == {"w2"}


def test_hosts_are_asked_side_by_side_however_often_the_threads_change(tmp_path):
    """Ansible's templating fails if two threads are in it."""
    hosts = {
        f"w{number}": {"lockstep_node_address": f"192.0.2.{100 + number}"} for number in range(4)
    }
    write_tree(tmp_path, {"more.json": json.dumps({"kube_node": {"hosts": hosts}})})
    start = "import sys, ansible.cli.playbook as cli; sys.setswitchinterval(1e-6); cli.main()"
    inventory = ["-i", PROJECT / "inventories/demo", "-i", tmp_path / "more.json"]
    options = ["--check", "--tags=preflight", "--forks=7", "-e", f"demo_folder={tmp_path}"]
    done = run(sys.executable, "-c", start, *inventory, *options, "lockstep.kubeadm.site")
    assert done.returncode == 0, done.stdout + done.stderr
