"""From the inventory and the hosts' facts to what `site` will do, or to why it will not."""

import secrets
import string
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.observe.membership import FOREIGN, INTERRUPTED, KUBELET_CONF, MEMBER
from ..inventory import nodes, probes
from ..inventory.model import Cluster, Host, Identity
from ..model.config import API_SERVER, INIT, JOIN, KUBELET, dig
from ..model.located import Place, listing
from . import hosts as host_checks
from . import kubeconfig, manifests
from .hosts import Facts


def _token() -> str:
    letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    return f"{letters[:6]}.{letters[6:]}"


@dataclass(frozen=True)
class Node:
    identity: Identity
    mode: str
    control_plane: bool
    member: bool
    ports: Mapping[int, str]


@dataclass
class Plan:
    # The hosts of this run, and the control plane even where --limit leaves it out.
    nodes: dict[str, Node] = field(default_factory=dict)
    selected: list[str] = field(default_factory=list)
    # The control-plane host that speaks to the API for this run.
    leader: str = ""
    creating: bool = False
    stale_nodes: list[str] = field(default_factory=list)
    # Hosts that something else joined to this cluster, and that get their record in this run.
    adopted: list[str] = field(default_factory=list)
    # The run's name in the cluster's lock, and the lock's version when the cluster was read.
    holder: str = ""
    lock_version: str | None = None
    manifests: list[dict[str, str]] = field(default_factory=list)
    kubeconfig: str = ""
    findings: list[Finding] = field(default_factory=list)
    run: str = field(default_factory=lambda: secrets.token_hex(8))
    token: str = field(default_factory=_token, repr=False)
    certificate_key: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    @property
    def new(self) -> list[str]:
        return [name for name in self.selected if not self.nodes[name].member]

    @property
    def joining(self) -> list[str]:
        return [name for name in self.new if self.nodes[name].mode == JOIN]

    def claim(self, seconds: int) -> dict[str, Any]:
        return {"holder": self.holder, "seen": self.lock_version, "seconds": seconds}

    def targets(self, source: str) -> list[dict[str, Any]]:
        """The ports that `source` must reach, where it or the other node is new."""
        start, new = self.nodes[source], set(self.new)
        return [
            {"host": name, "address": node.identity.address, "port": port, "owner": owner}
            for name, node in self.nodes.items()
            if name != source
            and node.identity.address
            and (name in new or (source in new and node.member))
            for port, owner in node.ports.items()
            if owner == API_SERVER or start.control_plane
        ]


def _no_second_cluster(
    cluster: Cluster, first: Host, facts: Mapping[str, Facts], selected: Collection[str]
) -> Iterator[Finding]:
    def refusal(message: str, fix: str) -> Finding:
        return Place().error("change-refused", "init", message, fix)

    foreign = any(found["state"] == FOREIGN for found in facts.values())
    if unseen := [name for name in cluster.control_plane if name not in facts]:
        message = (
            f"{listing(unseen)} did not answer and may hold the cluster, so no new one is made."
        )
        yield refusal(message, "make every control-plane host reachable")
    elif first.name not in selected:
        message = f"There is no cluster yet, and {first.name}, which would make it, is not part of this run."
        yield refusal(message, f"add {first.name} to --limit, without lockstep_root")
    elif first["cluster_ca"]:
        message = "lockstep_cluster_ca names a cluster that no control-plane host is in, and no new one is made."
        yield refusal(
            message,
            "list that cluster's control-plane hosts; for a new cluster, remove the variable",
        )
    elif facts[first.name].get("endpoint_answers") and not foreign:
        message = f"An API server already answers at {cluster.endpoint}, and it is on no host of this inventory."
        yield refusal(
            message, "list that cluster's control-plane hosts, or choose another endpoint"
        )


def witnesses(plan: Plan, facts: Mapping[str, Facts | None]) -> Iterator[Finding]:
    """Before a cluster is made: `facts` has the workers outside the run, which may be in one."""
    if unseen := [name for name, found in facts.items() if not found]:
        message = (
            f"{listing(unseen)} did not answer and may be in a cluster, so no new one is made."
        )
        fix = "make every host reachable, or leave it out of the inventory for now"
        yield Place().error("change-refused", "init", message, fix)
    if joined := [n for n, found in facts.items() if found and KUBELET_CONF in found["remains"]]:
        message = f"{listing(joined)} is in a cluster already, so {plan.leader} does not make a second one."
        fix = "list that cluster's control-plane hosts; if it is gone, run the reset playbook"
        yield Place().error("change-refused", "init", message, fix)


def _leader(cluster: Cluster, facts: Mapping[str, Facts], out: list[Finding]) -> tuple[str, bool]:
    """The host that speaks to the API, and whether it must first make the cluster."""
    states = {name: facts[name]["state"] for name in cluster.control_plane if name in facts}
    views = {
        name: facts[name].get("cluster", {"error": "it has no admin.conf"})
        for name, state in states.items()
        if state == MEMBER
    }
    if not views:
        # A killed init is taken back where it ran, even if the inventory's order has changed since.
        cut_off = (
            n for n, s in states.items() if s == INTERRUPTED and facts[n]["record"]["mode"] == INIT
        )
        return next(cut_off, cluster.control_plane[0]), True
    leader = min(
        views, key=lambda name: ("error" in views[name], bool(views[name].get("api_fault")))
    )
    if fault := views[leader].get("error"):
        message = f"The cluster's API cannot be read from {leader}: {fault}"
        fix = "get the control plane running, and run again"
        out.append(Place().error("cluster-unhealthy", API_SERVER, message, fix))
    return leader, False


def _registered(plan: Plan, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    """New nodes against those that the cluster has, which --limit or the inventory may leave out."""
    registered = facts.get(plan.leader, {}).get("cluster", {}).get("nodes", {})
    owners = {a: name for name, node in registered.items() for a in node["addresses"]}
    for name in plan.new:
        identity = plan.nodes[name].identity
        owner = owners.get(identity.address)
        if owner == identity.name and (
            facts[name]["state"] == INTERRUPTED or not plan.nodes[name].control_plane
        ):
            plan.stale_nodes.append(identity.name)
        elif identity.name in registered:
            addresses = listing(registered[identity.name]["addresses"])
            message = f"The cluster already has a node {identity.name}, at {addresses}."
            fix = f"set lockstep_node_name; if that node is gone for good, first run remove_node on {identity.name}"
            yield Finding("host-name", "error", identity.name, message, fix, host=name)
        elif owner:
            message = f"The cluster's node {owner} already has the address {identity.address}."
            fix = f"set lockstep_node_address; if {owner} is gone for good, first run remove_node on it"
            yield Finding("host-address", "error", str(identity.address), message, fix, host=name)


def _etcd_can_grow(plan: Plan, leader: Facts) -> Iterator[Finding]:
    """What an unfinished join left is taken back with that join. An external member has no id."""
    coming = {
        plan.nodes[name].identity.name for name in plan.joining if plan.nodes[name].control_plane
    }
    members = (
        dig(leader, "cluster", "etcd", "members", default=())
        if coming and not plan.stale_nodes
        else ()
    )
    for member in (m for m in members if m["fault"] and m["id"] and m["name"] not in coming):
        message = f"etcd takes no new member while its member {member['name']} is not well: {member['fault']}"
        fix = "get it running, or first take it out with remove_node"
        yield Place().error("cluster-unhealthy", member["name"], message, fix)


def make(
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Mapping[str, Facts],
    selected: Collection[str],
) -> Plan:
    """`facts` has the hosts that answered; `selected` names those that this run may change.

    `hosts` has these and the whole control plane.
    """
    plan = Plan(selected=[name for name in facts if name in selected])
    if not plan.selected:
        return plan
    out = plan.findings
    plan.leader, plan.creating = _leader(cluster, facts, out)
    leader = facts.get(plan.leader) or facts[plan.selected[0]]
    if plan.creating:
        out += _no_second_cluster(cluster, hosts[plan.leader], facts, selected)
    ca = None if plan.creating else leader["ca"]
    plan.lock_version = dig(leader, "cluster", "lock", "version")
    plan.adopted = [
        n for n in plan.selected if facts[n]["state"] == MEMBER and "ca" not in facts[n]["record"]
    ]
    for name, found in facts.items():
        host, member = hosts[name], found["state"] == MEMBER
        identity = host_checks.identify(cluster, host, found)
        first = found["record"]["mode"] == INIT if member else plan.creating and name == plan.leader
        mode = INIT if first and host.control_plane else JOIN
        plan.nodes[name] = Node(
            identity, mode, host.control_plane, member, probes.ports(host, mode)
        )
        checks = [host_checks.history(cluster, host, found, ca)]
        if name in selected:
            checks += [
                host_checks.address(host, identity, found),
                host_checks.system(cluster, host, found),
                host_checks.container_runtime(cluster, host, found),
                host_checks.clock(found, leader, plan.leader),
            ]
        out += [replace(finding, host=name) for check in checks for finding in check]
    out += nodes.identities(
        [(hosts[name], node.identity) for name, node in plan.nodes.items()], cluster.config
    )
    out += _registered(plan, facts)
    out += _etcd_can_grow(plan, leader)
    any_host = hosts[plan.selected[0]]
    # Nodes are Ready only with a network plugin, so such a cluster has one from elsewhere.
    if any_host["network_manifests"] or not any(
        n["ready"] for n in dig(leader, "cluster", "nodes", default={}).values()
    ):
        plan.manifests = manifests.load(cluster, any_host, out)
    if plan.leader in plan.nodes:
        plan.kubeconfig = kubeconfig.path_for(
            cluster, any_host, plan.nodes[plan.leader].identity.address or ""
        )
        out += kubeconfig.check(plan.kubeconfig, ca)
    return plan


def port_findings(
    plan: Plan, name: str, taken: Collection[int], blocked: Collection[Mapping[str, Any]]
) -> Iterator[Finding]:
    """host-port, from what one host's listener and connections showed."""
    for port in taken:
        message = f"Another program holds port {port}, which {plan.nodes[name].ports[port]} needs."
        yield Finding(
            "host-port",
            "error",
            str(port),
            message,
            f"find it with `ss -ltnp sport = :{port}`, and stop it",
            host=name,
        )
    for target in blocked:
        message = (
            f"{name} cannot reach {target['owner']} on {target['host']}, at {target['address']} "
            f"port {target['port']}: {target['error']}."
        )
        fix = (
            f"let TCP port {target['port']} through between the two"
            + ", or start the kubelet"
            * (target["owner"] == KUBELET and plan.nodes[target["host"]].member)
        )
        yield Finding("host-port", "error", str(target["port"]), message, fix, host=name)
