"""The one check that every plan with a drain gets, before anything changes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...module_utils.observe.evictions import Eviction, ListEmptyVolumes
from ...module_utils.observe.obstacles import ForecastDrains
from ..engine.hosts import Asker
from ..engine.plan import Plan
from ..inventory.model import Host
from .drain import losses

BLOCKED = "drain-blocked"


def _workloads(evictions: Iterable[Eviction]) -> list[str]:
    counts = Counter((own.workload, own.kind) for own in evictions)
    return [
        f"{kind} {name}" + (f" ({count} pods)" if count > 1 else "")
        for (name, kind), count in sorted(counts.items())
    ]


def checked(
    plan: Plan,
    leader: Host,
    nodes: Mapping[str, str],
    hosts: Asker,
    code: str = BLOCKED,
    for_good: bool = False,
) -> Plan:
    """Return the plan with what its drains evict, and with all that speaks against them.

    `nodes` has the node's name of each host that is drained. `code` is for a budget that cannot be met.
    """
    drained = {host: nodes[host] for step in plan.steps for host in step.drain}
    if not drained:
        return plan
    may_stop = leader.settings.drain_may_stop
    question = ForecastDrains(
        list(drained.values()), code, may_stop, leader.settings.allow, for_good
    )
    forecast = hosts.ask(leader.name, question)
    by_node: dict[str, list[Eviction]] = {node: [] for node in drained.values()}
    for eviction in forecast.evictions:
        by_node.get(eviction.node, []).append(eviction)
    volumes = hosts.ask_each({host: ListEmptyVolumes() for host in drained if host in plan.hosts})
    empty = {name for names in volumes.values() for name in names}
    evictions = [eviction for own in by_node.values() for eviction in own]
    for step in plan.steps:
        step.evicts = _workloads(own for host in step.drain for own in by_node[drained[host]])
    findings = [*losses(evictions, empty), *forecast.findings(by_node)]
    return replace(plan.with_findings(findings), may_stop=may_stop)
