"""What would stop a drain half-way, or make it cost a workload more than one pod."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..files import Tree
from ..findings import ERROR, Finding
from ..kube.admin import Admin
from ..kube.client import NODES, Client
from ..messages import Message, Object, Request
from . import pods
from .overview import EVICTED
from .workloads import is_ready


@dataclass(frozen=True)
class Obstacle(Message):
    finding: Finding
    # Those whose drain it concerns.
    nodes: Sequence[str]


def findings(obstacles: Iterable[Obstacle], drained: Collection[str]) -> list[Finding]:
    return [found.finding for found in obstacles if any(node in drained for node in found.nodes)]


def _obstacle(code: str, subject: str, message: str, fix: str, among: list[Object]) -> Obstacle:
    nodes = sorted({pod["spec"]["nodeName"] for pod in among})
    return Obstacle(Finding(code, ERROR, subject, message, fix), nodes)


def _subject(found: Object) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"


def _covered(api: Client, budget: Object) -> set[str]:
    """A budget with no selector covers nothing, and one with an empty selector all."""
    if (selector := budget["spec"].get("selector")) is None:
        return set()
    path = f"/api/v1/namespaces/{budget['metadata']['namespace']}/pods"
    return set(map(_subject, api.each(path, labelSelector=pods.selector_text(selector))))


def _budgets(api: Client, code: str, evicted: list[Object], alone: bool) -> Iterator[Obstacle]:
    by_name, seen = {_subject(pod): pod for pod in evicted}, dict[str, str]()
    for budget in api.each("/apis/policy/v1/poddisruptionbudgets"):
        name, status = _subject(budget), budget.get("status", {})
        if not (covered := sorted(_covered(api, budget) & by_name.keys())):
            continue
        needed, total = status.get("desiredHealthy", 0), status.get("expectedPods", 0)
        if needed and (needed >= total or alone):
            why = "there is no other node" if needed < total else f"there are only {total}"
            message = (
                f"The disruption budget {name} can never be met: it wants {needed} of its pods "
                f"ready while {covered[0]} is evicted, and {why}."
            )
            fix = "add a replica, or loosen the budget"
            yield _obstacle(code, name, message, fix, [by_name[pod] for pod in covered])
        if twice := [pod for pod in covered if pod in seen]:
            message = f"The pod {twice[0]} cannot be evicted: it has two budgets, {seen[twice[0]]} and {name}."
            fix = "delete one of them, or narrow its selector"
            yield _obstacle(code, name, message, fix, [by_name[pod] for pod in twice])
        seen.update(dict.fromkeys(covered, name))


def _incomplete(api: Client, ready: list[Object], awaited: str) -> Iterator[Obstacle]:
    for owner in pods.owners(ready):
        if owner.kind != "StatefulSet" or owner.uid in awaited:
            continue
        wanted, running = owner.read(api)
        if wanted and len(running) < wanted:
            message = (
                f"The StatefulSet {owner.subject} has {len(running)} of its {wanted} pods ready, "
                "and a drain would take another."
            )
            fix = f"mend it, or add {pods.UNWELL}:{owner.subject} to lockstep_allow"
            yield _obstacle(pods.UNWELL, owner.subject, message, fix, running)


@dataclass(frozen=True)
class FindObstacles(Request[list[Obstacle]]):
    nodes: Sequence[str]
    code: str

    def serve(self, tree: Tree) -> list[Obstacle]:
        return list(self.among(Admin(tree))) if self.nodes else []

    def among(self, api: Client) -> Iterator[Obstacle]:
        everyone = api.list(NODES)
        there = [pod for node in self.nodes for pod in pods.on_node(api, node)]
        evicted = [pod for pod in there if pods.controller(pod).get("kind") not in pods.STAYING]
        for pod in (pod for pod in evicted if not pods.controller(pod)):
            message = (
                f"The pod {_subject(pod)} on {pod['spec']['nodeName']} has no controller, so a drain "
                "would end it for good."
            )
            fix = "delete it, or give it a Deployment"
            if "deletionTimestamp" not in pod["metadata"]:
                yield _obstacle(self.code, _subject(pod), message, fix, [pod])
        yield from _budgets(api, self.code, evicted, alone=len(everyone) == 1)
        # What an earlier run has evicted is waited for.
        awaited = " ".join(n["metadata"].get("annotations", {}).get(EVICTED, "") for n in everyone)
        yield from _incomplete(api, list(filter(is_ready, evicted)), awaited)
