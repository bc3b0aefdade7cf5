"""Waiting until what a drain has evicted is whole again.

The owners are noted on the Node before the drain, so the run after a killed one waits for them too.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from ..findings import ERROR, Finding, Refusal, is_allowed
from ..kube.admin import epoch
from ..kube.client import NODES, Api, ApiError
from ..machine import Machine
from ..messages import Object
from ..observe import pods
from ..observe.overview import EVICTED, readiness
from ..observe.pods import UNWELL, Owner

_NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def noted(api: Api, node: str) -> list[Owner]:
    notes = (api.find(f"{NODES}/{node}") or {"metadata": {}})["metadata"].get("annotations", {})
    try:
        return [Owner(**fields) for fields in json.loads(notes.get(EVICTED, "[]"))]
    except (ValueError, TypeError):
        fix = f"run `kubectl annotate node {node} {EVICTED}-`"
        raise Refusal(f"The annotation {EVICTED} of {node} is damaged.", fix) from None


def _write(api: Api, node: str, owners: Collection[Owner]) -> None:
    text = json.dumps([vars(owner) for owner in owners]) if owners else None
    api.write("PATCH", f"{NODES}/{node}", {"metadata": {"annotations": {EVICTED: text}}})


def note(api: Api, node: str) -> None:
    """What an earlier drain has noted stays: its counts are from before."""
    found = {owner.uid: owner.counted(api) for owner in pods.owners(pods.on_node(api, node))}
    if found:
        _write(api, node, {**found, **{owner.uid: owner for owner in noted(api, node)}}.values())


def _spell(pod: Object) -> tuple[str, str, int]:
    """The same for as long as a pod stays ready, even if it fails between two looks."""
    restarts = sum(c["restartCount"] for c in pod["status"].get("containerStatuses", ()))
    return pod["metadata"]["uid"], readiness(pod).get("lastTransitionTime", ""), restarts


def _last_heard(api: Api, node: str) -> float:
    """Return when a node's kubelet has last renewed its Lease, or 0."""
    lease = api.find(f"{_NODE_LEASES}/{node}")
    renewed = lease["spec"].get("renewTime") if lease else None
    return epoch(renewed) if renewed else 0


def _seconds_ready(pod: Object, last_heard: float) -> float:
    """Return how long the pod has been ready at least, as far as its kubelet has vouched for that.

    That kubelet has written all of these times, so no two clocks are compared.
    """
    ready_at = readiness(pod).get("lastTransitionTime")
    if not ready_at:
        return 0
    states = (container["state"] for container in pod["status"].get("containerStatuses", ()))
    starts = filter(None, (state.get("running", {}).get("startedAt") for state in states))
    return max(0, last_heard - max(map(epoch, [ready_at, *starts])))


class _Watch:
    """One owner. It has settled once enough of its pods have each been ready for that long."""

    def __init__(self, owner: Owner, settle: int) -> None:
        self.owner = owner
        self._settle = settle
        self._since: dict[tuple[str, str, int], float] = {}

    def _note_ready(self, api: Api, ready: Sequence[Object], now: float) -> None:
        """Pods that have moved to another node have settled while the drained one did."""
        new = [pod for pod in ready if _spell(pod) not in self._since]
        heard = {node: _last_heard(api, node) for node in {pod["spec"]["nodeName"] for pod in new}}
        for pod in new:
            self._since[_spell(pod)] = now - _seconds_ready(pod, heard[pod["spec"]["nodeName"]])
        self._since = {spell: self._since[spell] for spell in map(_spell, ready)}

    def fault(self, api: Api, now: float) -> str:
        try:
            wanted, ready = self.owner.read(api)
            self._note_ready(api, ready, now)
        except ApiError as error:
            return f"cannot be read: {error.brief}"
        need = min(self.owner.ready, self.owner.ready if wanted is None else wanted)
        if len(ready) < need:
            return f"has {len(ready)} ready pods, and had {need} before the drain"
        if sum(now - since >= self._settle for since in self._since.values()) < need:
            return f"has pods that do not stay ready for {self._settle} s"
        return ""


def _finding(owner: Owner, fault: str) -> Finding:
    fix = f"mend it, raise lockstep_timeout, or add {UNWELL}:{owner.subject} to lockstep_allow"
    return Finding(UNWELL, ERROR, owner.subject, f"The {owner.kind} {owner.subject} {fault}.", fix)


def await_whole(
    machine: Machine,
    api: Api,
    nodes: Sequence[str],
    timeout: int,
    settle: int,
    allowed: Collection[str],
) -> None:
    by_node = {node: noted(api, node) for node in nodes}
    owners = sorted((o for own in by_node.values() for o in own), key=lambda owner: owner.ready)
    watches = [
        _Watch(owner, settle)
        for owner in {owner.uid: owner for owner in owners}.values()
        if not is_allowed(UNWELL, owner.subject, allowed)
    ]
    deadline = machine.monotonic() + timeout + settle
    while faults := [
        _finding(w.owner, fault) for w in watches if (fault := w.fault(api, machine.monotonic()))
    ]:
        if machine.monotonic() > deadline:
            raise Refusal("\n".join(map(str, faults)), findings=faults)
        machine.sleep(1)
    for node in (node for node in nodes if by_node[node]):
        _write(api, node, ())
