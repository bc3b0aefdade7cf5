"""Emptying a node. An annotation tells Lockstep's cordon from anyone else's, also after a killed run."""

from __future__ import annotations

from collections.abc import Collection

from ..commands import Done
from ..findings import Refusal
from ..kube.client import NODES, Api
from ..machine import Machine
from ..messages import Object
from ..observe import budgets, pods
from ..observe.membership import ADMIN_CONF
from ..observe.obstacles import MAY_STOP
from ..observe.overview import CORDONED

# The controller manager puts this taint on a node that is cordoned.
_ANSWER = "node.kubernetes.io/unschedulable"


def _cordon(api: Api, name: str, on: bool) -> None:
    patch = {
        "metadata": {"annotations": {CORDONED: "true" if on else None}},
        "spec": {"unschedulable": on or None},
    }
    api.write("PATCH", f"{NODES}/{name}", patch)


def _unanswered(api: Api, name: str) -> bool:
    node = api.get(f"{NODES}/{name}")
    taints = [taint["key"] for taint in node["spec"].get("taints", ())]
    return CORDONED in node["metadata"].get("annotations", {}) and _ANSWER not in taints


def cordon(machine: Machine, api: Api, names: Collection[str], timeout: int) -> None:
    """Ends when a controller manager has answered.

    After the restart of the one that led, all are ready and none acts until its lease has run out.
    A pod that is evicted then stays in its Services, which send traffic to it after it has ended.
    """
    for name in names:
        if not api.get(f"{NODES}/{name}")["spec"].get("unschedulable"):
            _cordon(api, name, True)
    if late := machine.wait_for(
        lambda: [name for name in names if _unanswered(api, name)], timeout
    ):
        raise Refusal(
            f"{', '.join(late)} cannot be drained: no controller manager has answered the cordon in "
            f"{timeout} s, so none would replace the pods or take them out of their Services.",
            "mend kube-controller-manager, or cordon the node yourself to drain without one",
        )


def _stop(api: Api, names: Collection[str], may_stop: Collection[str], at_once: bool) -> bool:
    """Delete the pods whose budgets are all in `may_stop`, with their grace period. True if there were any.

    With `at_once`, it leaves those whose budget may yet let them go.
    """
    nodes = api.list(NODES)
    stopped: dict[str, Object] = {}
    protected: set[str] = set()
    for budget in budgets.covering(api, pods.to_evict(api, names)):
        own = {pods.subject(pod): pod for pod in budget.evicted}
        if budget.operator or budget.name not in may_stop:
            protected.update(own)
        elif not at_once or budgets.why_never_met(api, budget, nodes, for_good=True):
            stopped.update(own)
    for name in stopped.keys() - protected:
        about = stopped[name]["metadata"]
        api.delete(f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}")
    return bool(stopped.keys() - protected)


def _kubectl_drain(machine: Machine, names: Collection[str], timeout: int) -> Done:
    """Its own refusals are off, since the run has just judged each pod."""
    return machine.attempt(
        "kubectl",
        f"--kubeconfig={machine.tree.real(ADMIN_CONF)}",
        f"--cache-dir={machine.tree.real('/run/lockstep/kubectl')}",
        "drain",
        *names,
        "--ignore-daemonsets",
        "--delete-emptydir-data",
        "--force",
        f"--timeout={timeout}s",
        timeout=timeout + 60,
    )


def _failure(api: Api, names: Collection[str], done: Done) -> Refusal:
    lines = [line for line in done.err.splitlines() if line.startswith(("error", "cannot"))]
    causes = list(dict.fromkeys(lines or [done.text]))[:5]
    fix = "make room for those pods or move them yourself, or raise lockstep_timeout"
    for budget in list(budgets.covering(api, pods.to_evict(api, names)))[:5]:
        if budget.operator:
            fix += f". {budget.operator} has not released the budget {budget.name}, and its log says why"
        else:
            fix += f". To stop the pods of the budget {budget.name}, add it to {MAY_STOP}"
    return Refusal("\n".join([f"{', '.join(names)} cannot be drained:", *causes]), fix)


def evict(
    machine: Machine, api: Api, names: Collection[str], timeout: int, may_stop: Collection[str]
) -> None:
    """Empty nodes that are cordoned. Evictions honour disruption budgets, but for those in `may_stop`."""
    if may_stop:
        _stop(api, names, may_stop, at_once=True)
    done = _kubectl_drain(machine, names, timeout)
    if done.code and may_stop and _stop(api, names, may_stop, at_once=False):
        done = _kubectl_drain(machine, names, timeout)
    if done.code:
        raise _failure(api, names, done)


def uncordon(api: Api, names: Collection[str]) -> None:
    for name in names:
        node = api.find(f"{NODES}/{name}")
        if node and CORDONED in node["metadata"].get("annotations", {}):
            _cordon(api, name, False)
