"""A converged `site` in real Ansible, on simulated hosts: python -m benchmarks.simulated_site INVENTORY

The last line has CPU seconds: of the whole run, and of each of Lockstep's actions without the simulation.
"""

import json
import os
import sys
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from ansible.cli.playbook import PlaybookCLI
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli import load
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.build import build
from ansible_collections.lockstep.kubeadm.tools import binaries

from .simulated_hosts import KUBECONFIG, Hosts


def _hosts(inventory: str, variables: str) -> Hosts:
    options = Namespace(
        inventory=[inventory],
        extra_vars=[variables],
        vault_id=[],
        vault_password_file=[],
        ask_vault_password=False,
    )
    found = build(load.read(options))
    if not found.cluster:
        sys.exit("\n".join(map(str, found.findings)))
    os.environ["PATH"] = f"{binaries.kubernetes(str(found.cluster.version))}:{os.environ['PATH']}"
    return Hosts(found.cluster, found.hosts)


def _simulate(hosts: Hosts, log: Path) -> None:
    """Each task runs in a fork of this process, and adds a line to `log`."""
    run, simulated = Action.run, [0.0]

    def execute(self: Action, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        name, began = self.target.name, time.process_time()
        result = hosts.execute(name, module, arguments)
        simulated[0] += time.process_time() - began
        return result

    def timed(self: Action, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        began = time.process_time() - simulated[0]
        result = run(self, tmp, task_vars)
        seconds = time.process_time() - simulated[0] - began
        with log.open("a") as file:
            print(type(self).__module__.rpartition(".")[2], seconds, file=file)
        return result

    Action.execute, Action.run = execute, timed  # type: ignore[method-assign]


def _cpu_seconds() -> float:
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


def main(inventory: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig, log = Path(folder, "admin.conf"), Path(folder, "seconds")
        kubeconfig.touch(0o600)
        kubeconfig.write_text(KUBECONFIG)
        variables = json.dumps(
            {
                "ansible_connection": "ssh",
                "lockstep_root": "/",
                "lockstep_network_manifests": [],
                "lockstep_kubeconfig": str(kubeconfig),
            }
        )
        # A process can load an inventory only once.
        with ProcessPoolExecutor(1) as pool:
            _simulate(pool.submit(_hosts, inventory, variables).result(), log)
        load.start_ansible()
        words = ["ansible-playbook", "-i", inventory, "-e", variables, "lockstep.kubeadm.site"]
        began = _cpu_seconds()
        status: int = PlaybookCLI(words).run()
        seconds: dict[str, float] = defaultdict(float)
        for action, spent in map(str.split, log.read_text().splitlines()):
            seconds[action] += float(spent)
    print(json.dumps({"whole": _cpu_seconds() - began, "actions": seconds}))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
