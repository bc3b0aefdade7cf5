"""From the inventory and the hosts' facts to what `site` will do, or to why it will not."""

import secrets
import string
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils.cluster.membership import INTERRUPTED, MEMBER
from ...module_utils.findings import Finding
from ..config import API_SERVER, INIT, JOIN, KUBELET
from ..inventory import nodes
from ..inventory.model import Cluster, Host, Identity
from ..located import Place, listing
from . import hosts as host_checks
from . import kubeconfig, manifests, probes, record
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
    shared_kubelet: Mapping[str, Any] = field(default_factory=dict)
    manifests: list[dict[str, str]] = field(default_factory=list)
    kubeconfig: str = ""
    findings: list[Finding] = field(default_factory=list)
    token: str = field(default_factory=_token, repr=False)
    certificate_key: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    @property
    def new(self) -> list[str]:
        return [name for name in self.selected if not self.nodes[name].member]

    @property
    def joining(self) -> list[str]:
        return [name for name in self.new if self.nodes[name].mode == JOIN]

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


def _leader(
    cluster: Cluster, facts: Mapping[str, Facts], selected: Collection[str], out: list[Finding]
) -> tuple[str, bool]:
    """The host that speaks to the API, and whether it must first make the cluster."""
    members = [
        name for name in cluster.control_plane if name in facts and facts[name]["state"] == MEMBER
    ]
    faults = {
        name: facts[name].get("cluster", {"error": "it has no admin.conf"}).get("error")
        for name in members
    }
    if members:
        if all(faults.values()):
            message = f"The cluster's API cannot be read from {members[0]}: {faults[members[0]]}"
            out.append(
                Place().error(
                    "unverified",
                    API_SERVER,
                    message,
                    "get the control plane running, and run again",
                )
            )
        return min(members, key=lambda name: bool(faults[name])), False
    first = cluster.control_plane[0]
    if unseen := [name for name in cluster.control_plane if name not in facts]:
        message = (
            f"{listing(unseen)} did not answer and may hold the cluster, so no new one is made."
        )
        out.append(
            Place().error(
                "change-refused", "init", message, "make every control-plane host reachable"
            )
        )
    elif first not in selected:
        message = (
            f"There is no cluster yet, and {first}, which would make it, is not part of this run."
        )
        out.append(
            Place().error(
                "change-refused", "init", message, f"add {first} to --limit, without lockstep_root"
            )
        )
    return first, True


def _registered(plan: Plan, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    """New nodes against those that the cluster has, which --limit or the inventory may leave out."""
    registered = facts.get(plan.leader, {}).get("cluster", {}).get("nodes", {})
    owners = {address: name for name, addresses in registered.items() for address in addresses}
    for name in plan.new:
        identity = plan.nodes[name].identity
        owner = owners.get(identity.address)
        if owner == identity.name and (
            facts[name]["state"] == INTERRUPTED or not plan.nodes[name].control_plane
        ):
            plan.stale_nodes.append(identity.name)
        elif identity.name in registered:
            message = f"The cluster already has a node {identity.name}, at {listing(registered[identity.name])}."
            fix = "set lockstep_node_name; if that node is gone for good, delete it and any etcd member of it first"
            yield Finding("host-name", "error", identity.name, message, fix, host=name)
        elif owner:
            message = f"The cluster's node {owner} already has the address {identity.address}."
            fix = f"set lockstep_node_address; if {owner} is gone for good, `kubectl delete node {owner}`"
            yield Finding("host-address", "error", str(identity.address), message, fix, host=name)


def make(
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Mapping[str, Facts],
    selected: Collection[str],
) -> Plan:
    """`facts` has the hosts that answered; `selected` names those that this run may change."""
    plan = Plan(selected=[name for name in facts if name in selected])
    if not plan.selected:
        return plan
    out = plan.findings
    plan.leader, plan.creating = _leader(cluster, facts, selected, out)
    leader = facts.get(plan.leader) or facts[plan.selected[0]]
    ca = None if plan.creating else leader["ca"]
    plan.shared_kubelet = cluster.kubelet if plan.creating else leader["record"]["shared_kubelet"]
    members = []
    for name, found in facts.items():
        host, member = hosts[name], found["state"] == MEMBER
        identity = host_checks.identify(cluster, host, found)
        first = found["record"]["mode"] == INIT if member else plan.creating and name == plan.leader
        mode = INIT if first and host.control_plane else JOIN
        plan.nodes[name] = Node(
            identity, mode, host.control_plane, member, probes.ports(host, mode)
        )
        if member and found["ca"] == ca:
            members.append((host, identity, found["record"]))
        checks = [host_checks.history(cluster, host, found, ca)]
        if name in selected:
            checks += [
                host_checks.address(host, identity, found),
                host_checks.system(cluster, host, found),
                host_checks.container_runtime(cluster, host, found),
                host_checks.clock(found, leader, plan.leader),
                record.inherited(cluster, host, plan.shared_kubelet) if not member else iter(()),
            ]
        out += [replace(finding, host=name) for check in checks for finding in check]
    out += record.changes(members)
    out += nodes.identities(
        [(hosts[name], node.identity) for name, node in plan.nodes.items()], cluster.config
    )
    out += _registered(plan, facts)
    any_host = hosts[plan.selected[0]]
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
