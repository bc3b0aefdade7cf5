"""Emptying a node. An annotation tells Lockstep's cordon from anyone else's, also after a killed run."""

from __future__ import annotations

from collections.abc import Collection

from ..commands import attempt, wait_for
from ..findings import Refusal
from ..kube.client import NODES, Client
from ..observe.membership import ADMIN_CONF
from ..observe.overview import CORDONED

# The controller manager puts this taint on a node that is cordoned.
_ANSWER = "node.kubernetes.io/unschedulable"


def _cordon(api: Client, name: str, on: bool) -> None:
    patch = {
        "metadata": {"annotations": {CORDONED: "true" if on else None}},
        "spec": {"unschedulable": on or None},
    }
    api.write("PATCH", f"{NODES}/{name}", patch)


def _unanswered(api: Client, name: str) -> bool:
    node = api.get(f"{NODES}/{name}")
    taints = [taint["key"] for taint in node["spec"].get("taints", ())]
    return CORDONED in node["metadata"].get("annotations", {}) and _ANSWER not in taints


def cordon(api: Client, names: Collection[str], timeout: int) -> None:
    """Ends when a controller manager has answered.

    After the restart of the one that led, all are ready and none acts until its lease has run out.
    A pod that is evicted then stays in its Services, which send traffic to it after it has ended.
    """
    for name in names:
        if not api.get(f"{NODES}/{name}")["spec"].get("unschedulable"):
            _cordon(api, name, True)
    if late := wait_for(lambda: [name for name in names if _unanswered(api, name)], timeout):
        raise Refusal(
            f"{', '.join(late)} cannot be drained: no controller manager has answered the cordon in "
            f"{timeout} s, so none would replace the pods or take them out of their Services.",
            "mend kube-controller-manager, or cordon the node yourself to drain without one",
        )


def drain(api: Client, names: Collection[str], timeout: int, for_good: bool = False) -> None:
    """Evictions honour disruption budgets. Pods that nothing would make again go only `for_good`."""
    cordon(api, names, timeout)
    options = ("--ignore-daemonsets", "--delete-emptydir-data", f"--force={str(for_good).lower()}")
    command = ("kubectl", "--kubeconfig", ADMIN_CONF, "--cache-dir=/run/lockstep/kubectl", "drain")
    done = attempt(*command, *names, *options, f"--timeout={timeout}s", timeout=timeout + 60)
    if done.code:
        lines = [line for line in done.err.splitlines() if line.startswith(("error", "cannot"))]
        raise Refusal(
            "\n".join(
                [
                    f"{', '.join(names)} cannot be drained:",
                    *list(dict.fromkeys(lines or [done.text]))[:5],
                ]
            ),
            "make room for those pods or move them yourself, or raise lockstep_timeout",
        )


def uncordon(api: Client, names: Collection[str]) -> None:
    for name in names:
        node = api.find(f"{NODES}/{name}")
        if node and CORDONED in node["metadata"].get("annotations", {}):
            _cordon(api, name, False)
