"""Who is who in a run: which hosts are members, which are new, and which one leads."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ...module_utils.findings import Finding
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.inspection import Manifest
from ...module_utils.observe.membership import FOREIGN, INTERRUPTED, MEMBER
from ...module_utils.observe.overview import ApiNode, Overview
from ..inventory import nodes, probes
from ..inventory.model import Cluster, Host, Identity
from ..model.config import INIT, JOIN
from ..model.located import Place, listing
from . import confinement, host_checks, kubeconfig, manifests, resolver, runtime

Facts = Mapping[str, NodeFacts]


@dataclass(frozen=True)
class ClusterNode:
    """A host's place in the cluster."""

    identity: Identity
    mode: str
    control_plane: bool
    member: bool
    ports: Mapping[int, str]


@dataclass
class Layout:
    # The hosts of this run, and the control plane even where --limit leaves it out.
    nodes: dict[str, ClusterNode] = field(default_factory=dict)
    selected: list[str] = field(default_factory=list)
    # The control-plane host that speaks to the API for this run.
    leader: str = ""
    creating: bool = False
    # There is a cluster, and no host can read its API.
    offline: bool = False
    # Nodes that an unfinished join has left.
    stale_nodes: list[str] = field(default_factory=list)
    # Members that get their record in this run.
    adopted: list[str] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    kubeconfig: str = ""
    findings: list[Finding] = field(default_factory=list)
    # Sets this run's jobs apart from others.
    run: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def new(self) -> list[str]:
        return [] if self.offline else [n for n in self.selected if not self.nodes[n].member]

    @property
    def joining(self) -> list[str]:
        return [name for name in self.new if self.nodes[name].mode == JOIN]


def _no_second_cluster(
    cluster: Cluster, first: Host, facts: Facts, selected: Collection[str]
) -> Iterator[Finding]:
    def refusal(message: str, fix: str) -> Finding:
        return Place().error("change-refused", "init", message, fix)

    foreign = any(found.membership.state == FOREIGN for found in facts.values())
    if unseen := [name for name in cluster.control_plane if name not in facts]:
        message = (
            f"{listing(unseen)} did not answer and may hold the cluster, so no new one is made."
        )
        yield refusal(message, "make every control-plane host reachable")
    elif first.name not in selected:
        message = f"There is no cluster yet, and {first.name}, which would make it, is not part of this run."
        yield refusal(message, f"add {first.name} to --limit, without lockstep_root")
    elif first.settings.cluster_ca:
        message = "lockstep_cluster_ca names a cluster that no control-plane host is in, and no new one is made."
        yield refusal(
            message,
            "list that cluster's control-plane hosts; for a new cluster, remove the variable",
        )
    elif facts[first.name].endpoint_answers and not foreign:
        message = f"An API server already answers at {cluster.endpoint}, and it is on no host of this inventory."
        yield refusal(
            message, "list that cluster's control-plane hosts, or choose another endpoint"
        )


def outside_workers(layout: Layout, facts: Mapping[str, NodeFacts | None]) -> Iterator[Finding]:
    """Before a cluster is made: `facts` has the workers outside the run, which may be in one."""
    if unseen := [name for name, found in facts.items() if not found]:
        message = (
            f"{listing(unseen)} did not answer and may be in a cluster, so no new one is made."
        )
        fix = "make every host reachable, or leave it out of the inventory for now"
        yield Place().error("change-refused", "init", message, fix)
    if joined := [name for name, found in facts.items() if found and found.membership.has_joined]:
        message = f"{listing(joined)} is in a cluster already, so {layout.leader} does not make a second one."
        fix = "list that cluster's control-plane hosts; if it is gone, run the reset playbook"
        yield Place().error("change-refused", "init", message, fix)


def _leader(cluster: Cluster, facts: Facts) -> tuple[str, bool]:
    """The host that speaks to the API, and whether it must first make the cluster."""
    found = {name: facts[name].membership for name in cluster.control_plane if name in facts}
    if members := [name for name, has in found.items() if has.state == MEMBER]:
        return min(
            members, key=lambda n: (bool(facts[n].cluster.error), bool(facts[n].api_fault))
        ), False
    # A killed init is taken back where it ran, even if the inventory's order has changed since.
    cut_off = (
        n for n, has in found.items() if has.state == INTERRUPTED and has.record.mode == INIT
    )
    return next(cut_off, cluster.control_plane[0]), True


def _one_etcd(facts: Facts) -> Iterator[Finding]:
    """Refuse control-plane hosts that have the same CA, and no member of etcd in common."""
    members = {
        name: {member.id for member in found.cluster.etcd.members}
        for name, found in facts.items()
        if found.cluster.etcd.stacked and found.membership.state == MEMBER
    }
    first = next(iter(members.values()), set())
    if others := [name for name, ids in members.items() if ids.isdisjoint(first)]:
        message = (
            f"The etcd on {listing(others)} is another than that on "
            f"{listing(name for name in members if name not in others)}, so there are two clusters. "
            "That happens when a host that a restore has left out comes back."
        )
        fix = "run `kubeadm reset` on each host that the restore has left out, and then site"
        yield Place().error("host-remains", "etcd", message, fix)


def _registered(layout: Layout, facts: Facts, overview: Overview) -> Iterator[Finding]:
    """New nodes against those that the cluster has, which --limit or the inventory may leave out."""
    owners = {address: name for name, node in overview.nodes.items() for address in node.addresses}
    for name in layout.new:
        identity = layout.nodes[name].identity
        state = facts[name].membership.state
        owner = owners.get(identity.address or "")
        if owner == identity.name and (
            state == INTERRUPTED or not layout.nodes[name].control_plane
        ):
            layout.stale_nodes.append(identity.name)
        elif identity.name in overview.nodes:
            addresses = listing(overview.nodes[identity.name].addresses)
            message = f"The cluster already has a node {identity.name}, at {addresses}."
            fix = f"set lockstep_node_name; if that node is gone for good, first run remove_node on {identity.name}"
            yield Finding("host-name", "error", identity.name, message, fix, host=name)
        elif owner:
            message = f"The cluster's node {owner} already has the address {identity.address}."
            fix = f"set lockstep_node_address; if {owner} is gone for good, first run remove_node on it"
            yield Finding("host-address", "error", str(identity.address), message, fix, host=name)


def _etcd_can_grow(layout: Layout, overview: Overview) -> Iterator[Finding]:
    """What an unfinished join left is taken back with that join. An external member has no id."""
    cluster_nodes = (layout.nodes[name] for name in layout.joining)
    coming = {
        cluster_node.identity.name for cluster_node in cluster_nodes if cluster_node.control_plane
    }
    for member in overview.etcd.members if coming and not layout.stale_nodes else ():
        if member.fault and member.id and member.name not in coming:
            message = f"etcd takes no new member while its member {member.name} is not well: {member.fault}"
            fix = "get it running, or first take it out with remove_node"
            yield Place().error("cluster-unhealthy", member.name, message, fix)


def make(
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Facts,
    selected: Collection[str],
    any_version: bool = False,
    for_absent: bool = False,
) -> Layout:
    """`facts` has the hosts that answered; `selected` names those that this run may change.

    `hosts` has these and the whole control plane. A run `for_absent` nodes begins and ends their
    maintenance, and so needs a leader even if it has no other host.
    """
    selected = set(selected)
    layout = Layout(selected=[name for name in facts if name in selected])
    if not (layout.selected or (for_absent and facts)):
        return layout
    out = layout.findings
    layout.leader, layout.creating = _leader(cluster, facts)
    leader = facts.get(layout.leader) or facts[next(iter(layout.selected or facts))]
    if layout.creating:
        out += _no_second_cluster(cluster, hosts[layout.leader], facts, selected)
    ca, overview = (None, Overview()) if layout.creating else (leader.membership.ca, leader.cluster)
    layout.offline = bool(overview.error)
    resolvers = resolver.Resolvers(leader, [facts[n] for n in cluster.control_plane if n in facts])
    for name, found in facts.items():
        host = hosts[name]
        has = found.membership
        identity = host_checks.identify(cluster, host, found)
        member = has.state == MEMBER
        first = has.record.mode == INIT if member else layout.creating and name == layout.leader
        mode = INIT if first and host.control_plane else JOIN
        identity = replace(identity, resolver=resolvers.pinned(host, found))
        layout.nodes[name] = ClusterNode(
            identity, mode, host.control_plane, member, probes.ports(host, mode)
        )
        checks = [host_checks.history(cluster, host, found, ca)]
        if name in selected and found.is_joining:
            checks.append(host_checks.still_joining())
        # One that returns from maintenance is upgraded first.
        is_held = overview.nodes.get(identity.name, ApiNode()).held
        if not (any_version or (is_held and for_absent)):
            checks.append(host_checks.versions(cluster, host, found, name in selected))
        if name in selected:
            checks += [
                host_checks.address(host, identity, found),
                host_checks.system(cluster, host, found),
                runtime.check(cluster, host, found),
                host_checks.clock(found, leader, layout.leader),
            ]
            if member and not has.record.joined:
                layout.adopted.append(name)
        out += [replace(finding, host=name) for check in checks for finding in check]
    identities = [
        (hosts[name], cluster_node.identity) for name, cluster_node in layout.nodes.items()
    ]
    out += nodes.identities(identities, cluster.config)
    out += _one_etcd(facts)
    out += _registered(layout, facts, overview)
    out += _etcd_can_grow(layout, overview)
    any_host = hosts[next(iter(layout.selected or facts))]
    # Nodes are Ready only with a network plugin, so such a cluster has one from elsewhere.
    has_plugin = layout.offline or any(node.ready for node in overview.nodes.values())
    if any_host.has_network_plugin or not has_plugin:
        layout.manifests = manifests.load(cluster, any_host, out)
    ports = [m.flannel.port for m in layout.manifests if m.flannel and m.flannel.port]
    for name in layout.selected:
        cluster_node = layout.nodes[name]
        checks = [
            confinement.selinux(facts[name]),
            confinement.firewall(
                cluster, hosts[name], cluster_node.identity, cluster_node.ports, facts[name], ports
            ),
        ]
        out += [replace(finding, host=name) for check in checks for finding in check]
    if layout.leader in layout.nodes:
        address = layout.nodes[layout.leader].identity.address or ""
        layout.kubeconfig = kubeconfig.path_for(cluster, any_host, address)
        # A host that is in a cluster is refused by itself, and the file may well be that cluster's.
        if ca or not leader.membership.has_joined:
            out += kubeconfig.check(layout.kubeconfig, ca)
    return layout
