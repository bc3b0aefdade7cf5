"""Take nodes out of a running cluster, also dead ones."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from ....module_utils.apply.guards import Leader
from ....module_utils.apply.removal import RemoveMember, Wipe
from ....module_utils.findings import Finding, Refusal
from ....module_utils.kube.etcd import EtcdMember, has_quorum
from ....module_utils.kube.lock import Claim
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.observe.membership import FRESH, MEMBER
from ....module_utils.observe.overview import ApiNode, Overview
from ...cluster.host_checks import identify, node_name_of_unseen
from ...cluster.play import Play
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...inventory.model import Cluster, Host
from ...model.located import Place, listing
from ...rolling import drain_check
from ...rolling.plans import left_lock
from ...rolling.steps import snapshot
from ...rules.network import split_endpoint
from . import reset
from .steps import DeleteNodes, DrainForGood, LeaveEtcd, Reset

PLAYBOOK = "remove_node"


def _node_name(
    cluster: Cluster, host: Host, facts: NodeFacts | None, nodes: Mapping[str, ApiNode]
) -> str:
    if facts:
        return identify(cluster, host, facts).name
    return node_name_of_unseen(host, nodes)


def _etcd_member(name: str, overview: Overview) -> EtcdMember | None:
    addresses = overview.nodes[name].addresses if name in overview.nodes else ()
    for member in overview.etcd.members if overview.etcd.stacked else ():
        if member.name == name or any(
            urlsplit(peer).hostname in addresses for peer in member.peers
        ):
            return member
    return None


def _is_well(name: str, overview: Overview) -> bool:
    member = _etcd_member(name, overview)
    return name in overview.nodes and overview.nodes[name].alive and not (member and member.fault)


def _can_spare(cluster: Cluster, names: Sequence[str], overview: Overview) -> Iterator[Finding]:
    members = list(overview.etcd.members)
    endpoint = split_endpoint(cluster.endpoint)[0]
    for name in names:
        node = overview.nodes.get(name) or ApiNode()
        if node.control_plane and endpoint in (name, *node.addresses):
            message = f"{name} is the cluster's endpoint, {cluster.endpoint}: without it no node would reach the API."
            yield Place().error(
                "change-refused",
                name,
                message,
                "keep it, or give its address to a load balancer first",
            )
        if node.control_plane and overview.etcd.fault:
            message = f"etcd cannot be read: {overview.etcd.fault}"
            yield Place().error("cluster-unhealthy", "etcd", message, "get it running")
        if member := _etcd_member(name, overview):
            members.remove(member)
            if not has_quorum(members):
                down = listing(other.name for other in members if other.fault)
                message = f"Without {name}, etcd would have no quorum, since {down} is down."
                yield Place().error(
                    "cluster-unhealthy", name, message, f"get {down} running, or remove that first"
                )


def _notes(name: str, known: bool, reached: bool, nodes: Collection[str]) -> Iterator[Finding]:
    if known and not reached:
        message = f"{name}'s host is not reached by this run, so it is not reset."
        yield Place().warning(
            "unverified", name, message, "if it is not gone for good, run `kubeadm reset` on it"
        )
    elif not (known or reached):
        message = f"The cluster has no node {name}, so there is nothing to remove. It has {listing(nodes, 20)}."
        yield Place().warning("unverified", name, message, "check the name")


def _procedures(
    name: str, host: str, wipe: Wipe | None, leader: Host, overview: Overview
) -> Iterator[Procedure]:
    node = overview.nodes.get(name)
    member = _etcd_member(name, overview)
    leaving: list[Step] = []
    if node and node.alive:
        leaving.append(DrainForGood(host, name))
    if member:
        leaving += snapshot(leader)
        leaving.append(LeaveEtcd(host, RemoveMember(name, member.id or "")))
    yield Procedure(leaving)
    # From here on there is no way back, and the next run goes on.
    if wipe:
        yield Procedure([Reset({host: wipe})])
    if node:
        yield Procedure([DeleteNodes(host, [name])])


def concerned(play: Play) -> list[str]:
    """Return the workers that are to go. A node's name may not be its host's, and then any may be."""
    names = play.first.settings.remove
    if not names:
        raise Refusal("No node is named.", "add -e lockstep_remove=NAME[,NAME]")
    in_play = set(play.hosts)
    workers = [name for name in play.workers if name in in_play]
    if set(names) <= {*workers, *play.cluster.control_plane}:
        return [name for name in workers if name in names]
    return workers


def plan(site: Site, asker: Asker) -> Plan:
    """Only a host of the play is reset."""
    cluster = site.cluster
    hosts = site.hosts
    facts = site.facts
    names = site.play.first.settings.remove
    answered = {host: facts[host] for host in cluster.control_plane if host in facts}
    ready = [
        h
        for h, f in answered.items()
        if f.membership.state == MEMBER and not (f.cluster.error or f.api_fault)
    ]
    if not ready:
        raise Refusal(
            "No control-plane host has a ready API server.", "get the control plane running"
        )
    nodes = facts[ready[0]].cluster.nodes
    by_host = {
        name: _node_name(cluster, host, facts.get(name), nodes) for name, host in hosts.items()
    }
    by_node = {node: host for host, node in by_host.items()}
    leaving = list(dict.fromkeys(by_host.get(name, name) for name in names))
    if not (leader := next((host for host in ready if by_host[host] not in leaving), None)):
        fix = "add another control-plane node first, or take the cluster down with reset"
        raise Refusal("No ready API server would be left.", fix)
    overview = facts[leader].cluster
    own = hosts[leader]
    # The dead go first: each makes the quorum easier to keep.
    leaving.sort(key=lambda name: _is_well(name, overview))
    findings = [*_can_spare(cluster, leaving, overview), *lock_holder.refusals(overview.lock)]
    procedures = list[Procedure]()
    reached = {leader: by_host[leader]}
    for name in leaving:
        host = by_node.get(name, name)
        wipe = None
        found = facts.get(host) if host in site.play.hosts and host in hosts else None
        if found and found.membership.state != FRESH:
            if reset.belongs(found, facts[leader].membership.ca):
                reached[host] = name
                wipe = reset.wipe(hosts[host], found)
            else:
                findings.append(reset.stranger(host, found))
        procedures += (p for p in _procedures(name, host, wipe, own, overview) if p.steps)
        known = name in overview.nodes or bool(_etcd_member(name, overview))
        findings += _notes(name, known, bool(found), nodes)
    procedures += list(left_lock(overview, procedures))
    claim = Claim(lock_holder.name(), overview.lock.version, 2 * own.settings.timeout + 120)
    made = Plan(
        PLAYBOOK,
        procedures,
        findings,
        leader,
        Leader(by_host[leader], {}, claim, own.settings.timeout, allowed=own.settings.allow),
        reached,
    )
    drained = {step.host: step.node for step in made.steps if isinstance(step, DrainForGood)}
    return drain_check.checked(made, own, drained, asker, for_good=True)
