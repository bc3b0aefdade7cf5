"""The one way to take nodes in turn.

A change of settings, a restart, a reboot, a renewal and an upgrade differ in the steps that they give it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..cluster.site import Site
from ..engine.plan import Procedure, Step
from . import order
from .steps import AwaitEvicted, Uncordon


def in_turn(site: Site, hosts: Iterable[str]) -> list[list[str]]:
    """Return each control-plane host alone, and then the workers in batches."""
    return order.in_turn(list(hosts), site.control_plane, site.leader.host.settings.batch_size)


def uncordon(site: Site, hosts: Iterable[str]) -> Iterator[Step]:
    """Uncordon those of the hosts that an earlier run has left drained."""
    cordoned = [host for host in hosts if (node := site.node_of(host)) and node.cordoned]
    if cordoned:
        yield Uncordon(cordoned)


def _healthy(site: Site, down: Collection[str]) -> list[str]:
    nodes = {host: site.node_of(host) for host in site.layout.selected if host in site.members}
    return [host for host, node in nodes.items() if node and node.ready and host not in down]


def finish_earlier_drains(site: Site, down: Collection[str], wait: bool) -> Iterator[Step]:
    """Finish what a run that was cut off has left. With `wait`, its evicted pods must be back."""
    yield from uncordon(site, _healthy(site, down))
    # A pod may have no other node than one that is still to be mended.
    mended_later = {site.members[host].identity.name for host in down}
    nodes = [
        name
        for name, node in site.overview.nodes.items()
        if node.evicted and name not in mended_later
    ]
    if wait and nodes:
        yield AwaitEvicted(nodes)


def roll(
    site: Site, *stages: Sequence[Step], advice: str, down: Collection[str] = ()
) -> Iterator[Procedure]:
    """Yield the procedures that take these steps, and that finish an earlier roll's drains.

    A fault undoes only the steps of its own stage. The steps are to mend the hosts that are `down`.
    """
    steps = [step for stage in stages for step in stage]
    drained = {host for step in steps for host in step.drain}
    yield Procedure(list(finish_earlier_drains(site, down, wait=bool(drained))))
    for stage in stages:
        yield Procedure(stage, advice)
    if site.layout.offline:
        return
    # A step uncordons the nodes that it has drained. These others are well only now.
    uncordoned = {*drained, *_healthy(site, down)}
    summaries = filter(None, (step.describe() for step in steps))
    visited = [*down, *(host for summary in summaries if summary.major for host in summary.hosts)]
    yield Procedure(
        list(uncordon(site, (h for h in dict.fromkeys(visited) if h not in uncordoned)))
    )
