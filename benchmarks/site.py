"""`site` on three control-plane nodes and a worker: python -m benchmarks.site"""

import contextlib
import json
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from . import nodes
from .measure import PROJECT, Cost, figure, in_turns, ratio, run

GROUPS = {"kube_control_plane": ["cp1", "cp2", "cp3"], "kube_node": ["w1"]}
NETWORK = PROJECT / "molecule/shared/network.yml"
_KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"


@contextlib.contextmanager
def _prepared() -> Iterator[list[str]]:
    """Nodes with all that kubeadm needs: kernel settings, packages, containerd and its file."""
    roles = [f"lockstep.kubeadm.{name}" for name in ("kernel", "packages", "containerd")]
    play = [{"hosts": "all", "gather_facts": False, "become": True, "roles": roles}]
    with (
        tempfile.NamedTemporaryFile(suffix=".yml") as playbook,
        nodes.started(
            GROUPS,
            lockstep_control_plane_endpoint="192.0.2.11:6443",
            lockstep_feature_gates={"InPlacePodVerticalScaling": True},
            lockstep_network_manifests=[str(NETWORK)],
        ) as inventory,
    ):
        Path(playbook.name).write_text(json.dumps(play))
        run("ansible-playbook", *inventory, playbook.name, "lockstep.kubeadm.render")
        yield inventory


def _until_ready(began: float) -> Cost:
    """By the time that the last node's kubelet has noted."""
    nodes.as_root("cp1", f"{_KUBECTL} wait --for=condition=Ready nodes --all --timeout=300s")
    query = """'{..conditions[?(@.type=="Ready")].lastTransitionTime}'"""
    times = nodes.as_root("cp1", f"{_KUBECTL} get nodes -o jsonpath={query}").output.split()
    return Cost(datetime.fromisoformat(max(times)).timestamp() - began, 0)


def bare() -> Cost:
    """kubeadm's own commands, one after the other."""
    with _prepared():
        began = time.time()
        init = nodes.as_root(
            "cp1", "kubeadm init --config /etc/kubernetes/kubeadm.yaml --upload-certs"
        )
        nodes.as_root("cp1", f"{_KUBECTL} apply -f - <<'YAML'\n{NETWORK.read_text()}YAML")
        # What init printed: the command for a control-plane node, then that for a worker.
        joins = re.findall(r"kubeadm join .*", init.output.replace("\\\n", ""))
        for names, join in zip(GROUPS.values(), joins, strict=True):
            command = f"{join} --ignore-preflight-errors=SystemVerification"
            for name in (name for name in names if name != "cp1"):
                nodes.as_root(name, command)
        return _until_ready(began)


def site() -> Cost:
    """Prints the figures of the converged cluster, and gives the cost of making it."""
    with _prepared() as inventory:
        play = partial(run, "ansible-playbook", *inventory, "lockstep.kubeadm.site")
        began = time.time()
        print(f"new cluster, the whole of site: {play().seconds:.0f} s")
        new = _until_ready(began)
        log = play("-vvv").output
        if log.count("changed=0") != sum(map(len, GROUPS.values())):
            sys.exit(f"{log[-2000:]}\nthe second run changed something")
        ping = partial(run, "ansible", *inventory, "all", "-m", "ping")
        costs = in_turns({"site": play, "ping": ping}, rounds=3)
    executions = Counter(re.findall(r"<lab-(\w+)> SSH: EXEC .*BECOME-SUCCESS", log))
    figure(
        "converged site, most executions on a node",
        max(executions.values()),
        12,
        str(dict(executions)),
    )
    ratio("converged site / ping", costs["site"], costs["ping"], 2.5)
    return new


def main() -> None:
    ours = site()
    theirs = bare()
    ratio("new cluster up to Ready nodes, site / bare kubeadm", ours, theirs, 1.2)


if __name__ == "__main__":
    main()
