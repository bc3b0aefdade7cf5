"""Draining nodes, and the losses that a drain must not cause unasked."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from ...module_utils.apply import guards
from ...module_utils.findings import ERROR, Finding, is_allowed, refuse_errors
from ...module_utils.observe.evictions import SAFE_TO_EVICT, Eviction, ListEmptyVolumes
from ..engine.run import Run
from ..model.located import listing

CODE = "drain-loses-data"
_PAUSE = 5


def _loss(eviction: Eviction, empty: Collection[str]) -> str:
    """A volume that its node has not shown to be empty counts as one with data."""
    filled = [name for name in eviction.volumes if f"{eviction.uid}/{name}" not in empty]
    if filled and not eviction.loss:
        return f"would lose the data in its volume {listing(filled)}"
    return eviction.loss


def losses(evictions: Iterable[Eviction], empty: Collection[str]) -> list[Finding]:
    """Return a finding for each workload that would lose data or work."""
    found: dict[str, Finding] = {}
    for own in evictions:
        if own.workload not in found and (loss := _loss(own, empty)):
            message = f"A drain of {own.node} would evict {own.kind} {own.workload}. Its pod {own.pod} {loss}."
            fix = (
                f"{'let it finish' if own.finishes else 'save or move what it holds'}. If it may go, "
                f'add {CODE}:{own.workload} to lockstep_allow, or give its pods the annotation {SAFE_TO_EVICT}: "true"'
            )
            found[own.workload] = Finding(CODE, ERROR, own.workload, message, fix)
    return list(found.values())


def _empty_volumes(run: Run, nodes: Mapping[str, str], evictions: Sequence[Eviction]) -> set[str]:
    with_volumes = {eviction.node for eviction in evictions if eviction.volumes}
    hosts = [
        host for host, node in nodes.items() if node in with_volumes and host in run.plan.hosts
    ]
    answers = run.on_each(lambda host: run.ask(host, ListEmptyVolumes()), hosts)
    return {volume for own in answers.values() for volume in own}


def _cordon_until_safe(run: Run, nodes: Mapping[str, str], for_good: bool) -> None:
    """The plan has judged the pods of its own time. Others may have come since, or written data."""
    leader = run.leader()
    deadline = run.controller.monotonic() + leader.timeout
    while True:
        there = run.ask_leader(guards.Cordon(leader, list(nodes.values()), for_good))
        evictions = [own for own in there if not is_allowed(CODE, own.workload, leader.allowed)]
        empty = _empty_volumes(run, nodes, evictions)
        losing = [own for own in evictions if _loss(own, empty)]
        if not losing:
            return
        if run.controller.monotonic() >= deadline or not all(own.finishes for own in losing):
            refuse_errors(losses(losing, empty), "Nothing was evicted there.")
        run.say(f"Waiting for {listing(dict.fromkeys(own.workload for own in losing))} to finish.")
        run.controller.sleep(_PAUSE)


def drain(run: Run, nodes: Mapping[str, str], for_good: bool = False) -> None:
    """Cordon and empty nodes, which are given by their hosts."""
    _cordon_until_safe(run, nodes, for_good)
    run.ask_leader(guards.Drain(run.leader(), list(nodes.values()), run.plan.may_stop, for_good))
