"""Runs a playbook on the real nodes and on their simulated twin, and holds the two against each other."""

import itertools
import json
import re
from pathlib import Path

import pytest
import yaml
from simulation.cluster import Cluster, controller_folder
from simulation.procedures import archives

HERE = Path(__file__).parent
# The twin has its own, on the controller.
_PATHS = ("kubeconfig", "backup_dir", "network_manifests")
# How often these are sent depends on the time that a node takes, or on the size of a file.
_REPEATED = ("ReadBoot", "ReadPiece", "WritePiece", "AwaitAddons")


def _inventory_variables():
    lab = yaml.safe_load((HERE / "inventory/lab.yml").read_text())["all"]["vars"]
    own = yaml.safe_load((HERE / "inventory/group_vars/all.yml").read_text())
    named = {
        name.removeprefix("lockstep_"): value
        for name, value in (lab | own).items()
        if name.startswith("lockstep_")
    }
    return {name: value for name, value in named.items() if name not in _PATHS}


def _prefixed(variables):
    return {f"lockstep_{name}": value for name, value in variables.items()}


def _comparable(titles, requests):
    """Hosts are asked side by side, so only each one's own order counts. The twin has no kernel."""
    by_host = {}
    for host, name in requests:
        if name != "KernelSettings":
            by_host.setdefault(host, []).append(name)
    for host, names in by_host.items():
        runs = itertools.groupby(names)
        by_host[host] = [
            one for name, run in runs for one in ([name] if name in _REPEATED else run)
        ]
    plain = [
        re.sub(r"\S*/\S+|\S+\.tar\.gz", "PATH", title) for title in titles if "kernel" not in title
    ]
    return {"plan": plain, **by_host}


@pytest.fixture(scope="session")
def twin():
    return Cluster.of_fresh_hosts(["cp1", "w1"], ["cp2", "cp3"], **_inventory_variables())


@pytest.fixture
def alone(play, twin):
    """Runs on the real nodes only, with the twin's inventory and `extra`, both without the prefix."""

    def run(playbook, *options, env=None, **extra):
        variables = _prefixed(
            {name: value for name, value in (twin.variables | extra).items() if name not in _PATHS}
        )
        planes = {
            name: {"ansible_host": f"lab-{name}"} for name in twin.hosts if name.startswith("cp")
        }
        hosts = {host: _prefixed(own) for host, own in twin.host_variables.items()}
        more = {"kube_control_plane": {"hosts": planes}, "all": {"hosts": hosts}}
        return play(playbook, *options, more=more, env=env, **variables)

    return run


@pytest.fixture
def both(alone, twin, tmp_path):
    """Runs on the real nodes and on the twin, and returns the real run."""

    def run(playbook, ends_well=True, **extra):
        trace = tmp_path / "trace"
        trace.write_text("")
        environment = {
            "ANSIBLE_CALLBACK_PLUGINS": str(HERE / "callback_plugins"),
            "TRACE": str(trace),
        }
        real = alone(playbook, env=environment, **extra)
        if "restore" in extra:
            extra["restore"] = str(controller_folder() / archives(twin)[-1])
        simulated = twin.run(playbook, **extra)
        twin.world.rest()
        assert (real.ok, simulated.ok) == (ends_well, ends_well), f"{real}\n{simulated.text}"
        entries = [json.loads(line) for line in trace.read_text().splitlines()]
        titles = [entry["titles"] for entry in entries if "titles" in entry][-1]
        requests = [entry["request"] for entry in entries if "request" in entry]
        differences.append(
            (_comparable(titles, requests), _comparable(simulated.titles, simulated.requests))
        )
        return real

    # They are judged last, so that a test which differs still leaves the cluster ready for the next.
    differences = []
    yield run
    for real, simulated in differences:
        assert simulated == real
