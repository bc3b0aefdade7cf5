"""A converged `site` in real Ansible, on the simulated cluster.

    PYTHONPATH=tests python -m simulation.under_ansible HOSTS

The settings are those of the example `ha-search`, and a tenth of the hosts are its search nodes.
The last line has CPU seconds without the simulation's: of the whole run, and of each of Lockstep's actions.
"""

import gc
import json
import os
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml
from ansible.cli.playbook import PlaybookCLI
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli import load
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from support import PROJECT

from .cluster import Cluster, controller_folder
from .network import Network

_EXAMPLE = PROJECT / "inventories/ha-search/group_vars"
# No real host of one of these names may ever be reached.
_NO_SSH = {"ansible_connection": "ssh", "ansible_ssh_executable": "/bin/false"}
_PLANES = ["cp1", "cp2", "cp3"]


def _example(group):
    variables = yaml.safe_load((_EXAMPLE / f"{group}.yml").read_text())
    return {name.removeprefix("lockstep_"): value for name, value in variables.items()}


def _prefixed(variables):
    return {f"lockstep_{name}": value for name, value in variables.items()}


def _converged(size):
    workers = [f"w{number + 1}" for number in range(size - len(_PLANES))]
    cluster = Cluster.of_fresh_hosts([*_PLANES, *workers])
    cluster.variables = _example("all") | cluster.variables
    cluster.host_variables = dict.fromkeys(workers[len(workers) - size // 10 :], _example("search"))
    cluster.succeed("site")
    cluster.succeed("backup")
    return cluster


def _inventory(cluster):
    search = dict.fromkeys(cluster.host_variables)
    others = {name: None for name in cluster.hosts if name not in _PLANES and name not in search}
    return {
        "all": {"vars": _prefixed(cluster.variables) | _NO_SSH},
        "kube_control_plane": {"hosts": dict.fromkeys(_PLANES)},
        "kube_node": {
            "hosts": others,
            "children": {"search": {"hosts": search, "vars": _prefixed(_example("search"))}},
        },
    }


def _connect(world, log):
    """Each task runs in a fork of this process, and adds two lines to `log`."""
    run = Action.run
    simulated = []
    one_at_a_time = threading.Lock()

    def execute(action, module, arguments):
        began = time.thread_time()
        # The controller holds each host's clock against its own.
        world.clock.now = time.time()
        with one_at_a_time:
            host = action.delegate or action.variables["inventory_hostname"]
            result = Network(world).execute(host, arguments, 0)
        simulated.append(time.thread_time() - began)
        return result

    def timed(action, tmp=None, task_vars=None):
        simulated.clear()
        began = time.process_time()
        result = run(action, tmp, task_vars)
        seconds = time.process_time() - began - sum(simulated)
        with log.open("a") as file:
            print(type(action).__module__.rpartition(".")[2], seconds, file=file)
            print("simulation", sum(simulated), file=file)
        return result

    Action.execute = execute
    Action.run = timed


def _cpu_seconds():
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


def main(size):
    controller_folder()
    # Ansible cannot load an action that this process has imported.
    with ProcessPoolExecutor(1) as pool:
        cluster = pool.submit(_converged, int(size)).result()
    # Else each of Ansible's forks would collect, and so copy, the whole cluster.
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        inventory = Path(folder, "hosts.json")
        inventory.write_text(json.dumps(_inventory(cluster)))
        log = Path(folder, "seconds")
        _connect(cluster.world, log)
        load.start_ansible()
        began = _cpu_seconds()
        words = [
            "ansible-playbook",
            "-i",
            str(inventory),
            "--skip-tags=kernel",
            "lockstep.kubeadm.site",
        ]
        status = PlaybookCLI(words).run()
        seconds = defaultdict(float)
        for action, spent in map(str.split, log.read_text().splitlines()):
            seconds[action] += float(spent)
    whole = _cpu_seconds() - began - seconds.pop("simulation")
    print(json.dumps({"whole": whole, "actions": seconds}))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
