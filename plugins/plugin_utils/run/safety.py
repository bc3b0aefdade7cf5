"""Whether the cluster can afford a change's restarts, and whether another run is at work."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding
from ..compare.model import ETCD, Change, Member
from ..kubernetes.version import Minor
from ..model.config import API_SERVER, dig
from ..model.located import Place, listing
from . import order

_FIX = "get it running, or take the node out with remove_node; then run again"


def faults(member: Member, etcd: Mapping[str, Any]) -> list[str]:
    """What is down on a node. `etcd` is as the leader sees it."""
    found = ["The kubelet is not running."] * (not member.facts["kubelet_runs"])
    if member.host.control_plane:
        own = member.facts.get("cluster", {"error": "the host has no admin.conf"})
        if fault := own.get("error") or own["api_fault"]:
            found.append(f"The API server is not ready: {fault}")
    return found + [
        f"Its member of etcd is not well: {entry['fault']}"
        for entry in etcd["members"]
        if entry["fault"] and entry["name"] == member.identity.name
    ]


def restarts(
    minor: Minor, change: Change, members: Mapping[str, Member], overview: Mapping[str, Any]
) -> Iterator[Finding]:
    etcd, leaders = overview["etcd"], [m for m in members.values() if m.host.control_plane]
    touched = change.edits_by_host()
    own = [edit for member in leaders for edit in touched.get(member.host.name, ())]
    central = {edit.component for edit in own}
    for host in dict.fromkeys([*(m.host.name for m in leaders if central), *touched]):
        for fault in faults(members[host], etcd) if host not in change.mending else ():
            yield replace(Place().error("cluster-unhealthy", host, fault, _FIX), host=host)
    if not central:
        return
    renewing = {edit.component for edit in own if order.renews_static_pods(minor, edit)}
    seen = {member.identity.name for member in leaders}
    unseen = [
        name
        for name, node in overview["nodes"].items()
        if node["control_plane"] and name not in seen
    ]
    for name in unseen:
        message = f"The control-plane node {name} is down or not in the inventory, so no other may restart."
        yield Place().error("cluster-unhealthy", name, message, _FIX)
    strangers = [m for m in etcd["members"] if m["fault"] and m["name"] not in {*seen, *unseen}]
    for fault in filter(None, [etcd["fault"], *(f"{m['name']}: {m['fault']}" for m in strangers)]):
        yield Place().error("cluster-unhealthy", ETCD, f"etcd is not whole. {fault}", _FIX)
    if etcd["stacked"] and len(etcd["members"]) == 2 and (costly := central & {ETCD} | renewing):
        message = f"etcd needs both of its two members, and restarting {listing(sorted(costly))} can stop one."
        yield Place().error(
            "change-refused", "quorum", message, "add a third control-plane node first"
        )
    if len(leaders) == 1 and not unseen and (central & {API_SERVER, ETCD} or renewing):
        message = (
            f"{leaders[0].host.name} is the only control-plane node, so the API is away while it restarts: "
            "up to a minute. Running pods go on."
        )
        yield Place().warning(
            "outage", API_SERVER, message, "add control-plane nodes, to change them in turn"
        )


def locked(overview: Mapping[str, Any], holder_is_gone: bool) -> Iterator[Finding]:
    if (holder := dig(overview, "lock", "holder")) and not holder_is_gone:
        message = f"Another run is changing the cluster: {holder}."
        fix = f"wait for it. If it was killed, its lock expires in {overview['lock']['seconds_left']} s"
        yield Place().error("cluster-locked", "lock", message, fix)
