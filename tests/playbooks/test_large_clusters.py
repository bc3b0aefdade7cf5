"""A worker's tasks in a converged `site` must read nothing that grows with the cluster."""

import sys

from ansible_collections.lockstep.kubeadm.benchmarks import fleet
from support import PROJECT, run

SITE = """
import sys
from benchmarks import simulated_site
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.store import Store

inventory, log = sys.argv[1:]
run, load = Action.run, Store.load

def noted(store, kind, host=""):
    with open(log, "a") as file:
        print(host or kind.__name__, file=file)
    return load(store, kind, host)

def watched(action, tmp, variables):
    if variables["inventory_hostname"] == "node4":
        Store.load = noted
    return run(action, tmp, variables)

Action.run = watched
sys.exit(simulated_site.main(inventory))
"""


def test_a_worker_loads_only_its_own_values(tmp_path):
    inventory, log = fleet.write_inventory(tmp_path / "inventory", 5), tmp_path / "loaded"
    done = run(sys.executable, "-c", SITE, inventory, log, cwd=PROJECT)
    assert (done.returncode, done.stdout.count("changed=0")) == (0, 5), done.stdout + done.stderr
    assert set(log.read_text().split()) == {"node4"}
