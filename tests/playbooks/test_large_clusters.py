"""A worker's tasks in a converged `site` must read nothing that grows with the cluster."""

import sys

from support import PROJECT, run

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
