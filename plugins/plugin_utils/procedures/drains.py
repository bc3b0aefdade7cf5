"""The one check that every plan with a drain gets, before anything changes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.messages import Request
from ...module_utils.observe.evictions import Eviction, ListEmptyVolumes
from ...module_utils.observe.obstacles import Forecast, ForecastDrains
from ..inventory.model import Host
from ..run.plan import Plan
from ..steps.drain import losses

BLOCKED = "drain-blocked"
# By host, and by the type of the request.
Answers = Mapping[str, Mapping[type, Any]]


def questions(
    leader: Host, nodes: Mapping[str, str], reached: Collection[str], code: str, for_good: bool
) -> dict[str, list[Request[Any]]]:
    """Return what to ask each host. `nodes` has the name of each host that may be drained."""
    asked: dict[str, list[Request[Any]]] = {
        host: [ListEmptyVolumes()] for host in nodes if host in reached
    }
    forecast = ForecastDrains(
        list(nodes.values()), code, leader["drain_may_stop"], leader["allow"], for_good
    )
    asked.setdefault(leader.name, []).append(forecast)
    return asked


def _workloads(evictions: Iterable[Eviction]) -> list[str]:
    counts = Counter((own.workload, own.kind) for own in evictions)
    return [
        f"{kind} {name}" + (f" ({count} pods)" if count > 1 else "")
        for (name, kind), count in sorted(counts.items())
    ]


def checked(plan: Plan, leader: Host, nodes: Mapping[str, str], answers: Answers) -> Plan:
    """Return the plan with what its drains evict, and with all that speaks against them."""
    drained = {host: nodes[host] for step in plan.steps for host in step.drain}
    if not drained:
        return plan
    forecast: Forecast = answers[leader.name][ForecastDrains]
    by_node: dict[str, list[Eviction]] = {node: [] for node in drained.values()}
    for eviction in forecast.evictions:
        by_node.get(eviction.node, []).append(eviction)
    empty = {name for host in drained for name in answers.get(host, {}).get(ListEmptyVolumes, ())}
    evictions = [eviction for own in by_node.values() for eviction in own]
    for step in plan.steps:
        step.evicts = _workloads(own for host in step.drain for own in by_node[drained[host]])
    findings = [*plan.findings, *losses(evictions, empty), *forecast.findings(by_node)]
    return replace(plan, findings=findings, may_stop=leader["drain_may_stop"])
