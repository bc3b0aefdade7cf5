"""Emptying a node. An annotation tells Lockstep's cordon from anyone else's, also after a killed run."""

from __future__ import annotations

from collections.abc import Collection

from ..commands import attempt
from ..findings import Refusal
from ..kube.client import NODES, Client
from ..observe.membership import ADMIN_CONF
from ..observe.overview import CORDONED


def _cordon(api: Client, name: str, on: bool) -> None:
    patch = {
        "metadata": {"annotations": {CORDONED: "true" if on else None}},
        "spec": {"unschedulable": on or None},
    }
    api.write("PATCH", f"{NODES}/{name}", patch)


def drain(api: Client, names: Collection[str], timeout: int, for_good: bool = False) -> None:
    """Evictions honour disruption budgets. Pods that nothing would make again go only `for_good`."""
    for name in names:
        if not api.get(f"{NODES}/{name}")["spec"].get("unschedulable"):
            _cordon(api, name, True)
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
