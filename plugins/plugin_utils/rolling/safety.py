"""Whether the cluster can afford a change's restarts, and which nodes the change is to mend."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ...module_utils.findings import Finding
from ...module_utils.job.journal import MIXED, STUCK
from ...module_utils.observe.observed import ETCD, NOT_RUNNING
from ..cluster import left_out
from ..cluster.model import Edit, Member
from ..cluster.site import Site
from ..model.config import API_SERVER, CONTROLLER_MANAGER, KUBE_PROXY, KUBELET, SCHEDULER
from ..model.located import Place, listing
from . import order

Edits = Mapping[str, list[Edit]]
GET_IT_RUNNING = (
    "get it running, give its host lockstep_in_maintenance, or take it out with remove_node; "
    "then run again"
)


def faults(site: Site, member: Member) -> dict[str, str]:
    """What the cluster lacks on a node, by component."""
    found = {}
    if member.process(KUBELET).error == NOT_RUNNING:
        found[KUBELET] = "The kubelet is not running."
    if member.host.control_plane and (
        fault := member.facts.api_fault or member.facts.cluster.error
    ):
        found[API_SERVER] = f"The API server is not ready: {fault}"
    for entry in site.overview.etcd.members:
        if entry.fault and entry.name == member.identity.name:
            found[ETCD] = f"Its member of etcd is not well: {entry.fault}"
    return found


def _has_stand_in(site: Site, component: str) -> bool:
    """One controller manager or scheduler does all the work, and each exits when its API server is slow."""
    return component in (CONTROLLER_MANAGER, SCHEDULER) and any(
        not site.members[name].process(component).error for name in site.control_plane
    )


def mending(site: Site, edits: Edits) -> dict[str, list[Edit]]:
    """The hosts that are down from a change of Lockstep's, with restarts for all that is down there.

    A guard must never refuse the run that would mend what it complains of.
    """
    found = {}
    for name, own in edits.items():
        member = site.members[name]
        stopped = [c for c in member.components if member.process(c).error == NOT_RUNNING]
        down = dict.fromkeys([*faults(site, member), *stopped])
        down.pop(KUBE_PROXY, None)
        stuck = member.facts.files.job in (STUCK, MIXED)
        missed = [c for c in down if not _has_stand_in(site, c)]
        if (down and stuck) or (missed and any(edit.takes_back for edit in own)):
            edited = {edit.component for edit in own}
            found[name] = [
                *own,
                *(Edit(c, {}, {}, reason="it is down") for c in down if c not in edited),
            ]
    return found


def _can_stop_etcd(site: Site, edits: Edits) -> set[str]:
    """The components whose restart can stop a member of etcd."""
    minor = site.cluster.version.minor
    central = (edit for name in site.control_plane for edit in edits.get(name, ()))
    return {
        e.component for e in central if e.component == ETCD or order.renews_static_pods(minor, e)
    }


def can_wait(site: Site, name: str, own: list[Edit], others: Edits) -> bool:
    """Whether a node that only a restart could mend comes last, so that it cannot block a revert."""
    rest = [edit for edits in others.values() for edit in edits if edit.files or edit.ships]
    if (
        any(edit.files or edit.ships for edit in own)
        or not rest
        or not all(edit.takes_back for edit in rest)
    ):
        return False
    if name not in site.control_plane:
        return True
    well = [other for other in site.control_plane if not faults(site, site.members[other])]
    risky = ETCD in faults(site, site.members[name]) and _can_stop_etcd(site, others)
    return len(set(well) - {name}) >= 2 and not risky


def _of_control_plane(site: Site, edits: Edits, central: set[str]) -> Iterator[Finding]:
    etcd = site.overview.etcd
    costly = _can_stop_etcd(site, edits)
    seen = {site.members[name].identity.name for name in site.control_plane}
    unseen = [
        name
        for name, node in site.overview.nodes.items()
        if node.control_plane and name not in {*seen, *site.absent}
    ]
    for name in unseen:
        message = f"The control-plane node {name} is down or not in the inventory, so no other may restart."
        yield Place().error("cluster-unhealthy", name, message, GET_IT_RUNNING)
    strangers = [
        m for m in etcd.members if m.fault and m.name not in {*seen, *unseen, *site.absent}
    ]
    for fault in filter(None, [etcd.fault, *(f"{m.name}: {m.fault}" for m in strangers)]):
        yield Place().error(
            "cluster-unhealthy", ETCD, f"etcd is not whole. {fault}", GET_IT_RUNNING
        )
    if etcd.stacked and len(etcd.members) == 2 and costly:
        message = f"etcd needs both of its two members, and restarting {listing(sorted(costly))} can stop one."
        yield Place().error(
            "change-refused", "quorum", message, "add a third control-plane node first"
        )
    away = [member.name for member in etcd.members if member.name in site.absent]
    if away and costly and 2 * (len(etcd.members) - len(away) - 1) <= len(etcd.members):
        message = (
            f"With {listing(away)} in maintenance, etcd needs all of its other members, "
            f"and restarting {listing(sorted(costly))} can stop one."
        )
        yield Place().error("change-refused", "quorum", message, left_out.AFTER_MAINTENANCE)
    if len(seen) == 1 and not unseen and (API_SERVER in central or costly):
        message = (
            f"{site.control_plane[0]} is the only control-plane node, so the API is away while it restarts: "
            "usually for a minute or two, and longer after a rollback. Running pods go on."
        )
        yield Place().warning(
            "outage", API_SERVER, message, "add control-plane nodes, to change them in turn"
        )


def refusals(site: Site, edits: Edits, mended: Collection[str]) -> Iterator[Finding]:
    touched = [name for name, own in edits.items() if own]
    central = {edit.component for name in site.control_plane for edit in edits.get(name, ())}
    for name in dict.fromkeys([*(site.control_plane if central else ()), *touched]):
        for fault in faults(site, site.members[name]).values() if name not in mended else ():
            yield replace(
                Place().error("cluster-unhealthy", name, fault, GET_IT_RUNNING), host=name
            )
    if central:
        yield from _of_control_plane(site, edits, central)
    proxies = any(edit.component == KUBE_PROXY for own in edits.values() for edit in own)
    if proxies and (refusal := site.inspection.proxy_refusal):
        message = (
            f"kube-proxy must restart, but the API server would refuse its new pods: {refusal}."
        )
        fix = "get that webhook running, or let it pass over the namespace kube-system"
        yield Place().error("pod-refused", KUBE_PROXY, message, fix)
