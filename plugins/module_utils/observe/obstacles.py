"""What a drain would evict, and what would stop it half-way or cost a workload more than one pod."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..findings import ERROR, WARNING, Finding, is_allowed
from ..kube.admin import Admin
from ..kube.client import NODES, Api
from ..machine import Machine
from ..messages import Message, Object, Question
from . import budgets, evictions, pods
from .budgets import Budget
from .evictions import Eviction
from .overview import EVICTED
from .workloads import is_ready

MAY_STOP = "lockstep_drain_may_stop"


@dataclass(frozen=True)
class Obstacle(Message):
    finding: Finding
    # Those whose drain it concerns.
    nodes: Sequence[str]


@dataclass(frozen=True)
class Forecast(Message):
    evictions: Sequence[Eviction] = ()
    obstacles: Sequence[Obstacle] = ()

    def findings(self, drained: Collection[str]) -> list[Finding]:
        return [own.finding for own in self.obstacles if not set(own.nodes).isdisjoint(drained)]


def _obstacle(finding: Finding, among: Iterable[Object]) -> Obstacle:
    return Obstacle(finding, sorted({pod["spec"]["nodeName"] for pod in among}))


def _incomplete(api: Api, ready: list[Object], awaited: str) -> Iterator[Obstacle]:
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
            yield _obstacle(Finding(pods.UNWELL, ERROR, owner.subject, message, fix), running)


def _exhausted(budget: Budget, awaited: str) -> Iterator[Obstacle]:
    ready = list(filter(is_ready, budget.evicted))
    coming_back = any(owner.uid in awaited for owner in pods.owners(list(budget.pods)))
    if ready and budget.allows_none_now and not coming_back:
        message = (
            f"The disruption budget {budget.name} allows no eviction now: it wants "
            f"{budget.count('desiredHealthy')} ready pods, and has {budget.count('currentHealthy')}."
        )
        fix = f"mend its pods. To have the drain wait for them, add {pods.UNWELL}:{budget.name} to lockstep_allow"
        yield _obstacle(Finding(pods.UNWELL, ERROR, budget.name, message, fix), ready)


@dataclass(frozen=True)
class ForecastDrains(Question[Forecast]):
    nodes: Sequence[str]
    # Of the finding about a budget that cannot be met.
    code: str
    may_stop: Sequence[str] = ()
    allowed: Sequence[str] = ()
    for_good: bool = False

    def serve(self, machine: Machine) -> Forecast:
        return self.among(Admin(machine))

    def _blocked(self, budget: Budget, message: str, fix: str, released: bool) -> Obstacle:
        """Accepting the finding has the drain wait, which helps only if the budget may be `released`."""
        code = self.code
        if released:
            fix += f". If its operator releases it after a cordon, add {code}:{budget.name} to lockstep_allow"
        elif is_allowed(code, budget.name, self.allowed):
            message += f" Accepting {code} does not help: the drain would wait for it, and fail."
            code = "change-refused"
        return _obstacle(Finding(code, ERROR, budget.name, message, fix), budget.evicted)

    def _of_budget(
        self, api: Api, budget: Budget, nodes: Sequence[Object], awaited: str
    ) -> Iterator[Obstacle]:
        if budget.name in self.may_stop:
            if not budget.operator:
                return
            message = f"The budget {budget.name} is {budget.operator}'s, so a drain waits for it and never forces it."
            fix = f"take it out of {MAY_STOP}"
            yield _obstacle(Finding(self.code, WARNING, budget.name, message, fix), budget.evicted)
        if why := budgets.why_never_met(api, budget, nodes, self.for_good):
            message = (
                f"The disruption budget {budget.name} can never be met: it wants "
                f"{budget.count('desiredHealthy')} of its pods ready while "
                f"{pods.subject(budget.evicted[0])} is evicted, and {why}."
            )
            fix = f"add a replica, or loosen the budget. To have its pods stopped, add {budget.name} to {MAY_STOP}"
            if budget.operator:
                fix = "add an instance, or set spec.enablePDB: false in the database's Cluster"
            yield self._blocked(budget, message, fix, budget.has_owner and not budget.operator)
        elif not budget.operator:
            yield from _exhausted(budget, awaited)

    def _overlapping(self, found: Sequence[Budget]) -> Iterator[Obstacle]:
        """The API server evicts no pod that has two budgets."""
        earlier: dict[str, Budget] = {}
        for budget in found:
            names = list(map(pods.subject, budget.evicted))
            for name in [name for name in names if name in earlier][:1]:
                both = (earlier[name], budget)
                if all(own.name in self.may_stop and not own.operator for own in both):
                    continue
                message = f"The pod {name} cannot be evicted: it has two budgets, {both[0].name} and {budget.name}."
                fix = "delete one of them, or narrow its selector"
                yield self._blocked(budget, message, fix, released=False)
            earlier.update(dict.fromkeys(names, budget))

    def among(self, api: Api) -> Forecast:
        nodes = api.list(NODES)
        evicted = pods.to_evict(api, self.nodes)
        found = list(budgets.covering(api, evicted))
        # What an earlier run has evicted is waited for.
        awaited = " ".join(n["metadata"].get("annotations", {}).get(EVICTED, "") for n in nodes)
        obstacles = [
            *(own for budget in found for own in self._of_budget(api, budget, nodes, awaited)),
            *self._overlapping(found),
            *_incomplete(api, list(filter(is_ready, evicted)), awaited),
        ]
        return Forecast(list(evictions.of_pods(api, evicted, self.for_good)), obstacles)
