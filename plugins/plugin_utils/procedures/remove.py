"""What remove_node and reset will do, or why they will not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...module_utils.findings import Finding, Refusal
from ...module_utils.observe.membership import FRESH, INTERRUPTED, MEMBER
from ..inventory import probes
from ..inventory.model import Cluster, Host
from ..model.located import Place, listing
from ..preflight import hosts as host_checks
from ..preflight.hosts import Facts
from ..rules.network import split_endpoint


class Departure(NamedTuple):
    # Each has the `host` that it runs on, its `operation`, its `details` and a `label`.
    operations: list[dict[str, Any]]
    findings: list[Finding]
    # The controller's kubeconfig goes with the last node.
    last: bool = False


def _reset(host: Host, facts: Facts) -> dict[str, Any]:
    details = {
        "ca": facts["ca"],
        "cri_socket": host.cri_socket(),
        "etcd_folder": probes.etcd_folder(host),
    }
    return {
        "host": host.name,
        "operation": "reset",
        "details": details,
        "label": f"reset {host.name}",
    }


def _belongs(facts: Facts, ca: str | None) -> bool:
    return bool(facts["state"] == INTERRUPTED or (facts["state"] == MEMBER and facts["ca"] == ca))


def _stranger(name: str) -> Finding:
    message = "The host has files of a cluster that is not this inventory's, and is never reset for this one."
    return replace(
        Place().error("host-remains", name, message, "check that this is the host you mean"),
        host=name,
    )


def _node_name(
    cluster: Cluster, host: Host, facts: Facts | None, nodes: Mapping[str, Facts]
) -> str:
    if facts:
        return host_checks.identify(cluster, host, facts).name
    offline = host.offline_identity
    by_address = (name for name, node in nodes.items() if offline.address in node["addresses"])
    return str(host["node_name"] or next(by_address, offline.name))


def _etcd_member(name: str, overview: Facts) -> Facts | None:
    addresses = overview["nodes"].get(name, {}).get("addresses", ())
    found = (
        member
        for member in overview["etcd"]["members"] if overview["etcd"]["stacked"]
        if member["name"] == name or any(urlsplit(peer).hostname in addresses for peer in member["peers"])
    )  # fmt: skip
    return next(found, None)


def _can_spare(cluster: Cluster, names: Sequence[str], overview: Facts) -> Iterator[Finding]:
    members, endpoint = list(overview["etcd"]["members"]), split_endpoint(cluster.endpoint)[0]
    for name in names:
        node = overview["nodes"].get(name, {})
        if node.get("control_plane") and endpoint in (name, *node["addresses"]):
            message = f"{name} is the cluster's endpoint, {cluster.endpoint}: without it no node would reach the API."
            yield Place().error(
                "change-refused",
                name,
                message,
                "keep it, or give its address to a load balancer first",
            )
        if node.get("control_plane") and overview["etcd"]["fault"]:
            yield Place().error(
                "cluster-unhealthy",
                "etcd",
                f"etcd cannot be read: {overview['etcd']['fault']}",
                "get it running",
            )
        if member := _etcd_member(name, overview):
            members.remove(member)
            if 2 * sum(not m["fault"] for m in members) <= len(members):
                down = listing(m["name"] for m in members if m["fault"])
                message = f"Without {name}, etcd would have no quorum, since {down} is down."
                yield Place().error(
                    "cluster-unhealthy", name, message, f"get {down} running, or remove that first"
                )


def removal(
    cluster: Cluster,
    names: Sequence[str],
    hosts: Mapping[str, Host],
    facts: Mapping[str, Facts],
    selected: Collection[str],
    holder: str,
) -> Departure:
    """`hosts` has the control plane and the hosts among `names`; `facts`, those that answered.

    Only a `selected` host is reset.
    """
    ready = [
        h
        for h in cluster.control_plane
        if "nodes" in facts.get(h, {}).get("cluster", {}) and not facts[h]["cluster"]["api_fault"]
    ]
    if not ready:
        raise Refusal(
            "No control-plane host has a ready API server.", "get the control plane running"
        )
    nodes = facts[ready[0]]["cluster"]["nodes"]
    by_node = {
        _node_name(cluster, host, facts.get(name), nodes): name for name, host in hosts.items()
    }
    by_host = {host: node for node, host in by_node.items()}
    leaving = list(dict.fromkeys(by_host.get(name, name) for name in names))
    if not (leader := next((host for host in ready if by_host.get(host) not in leaving), None)):
        raise Refusal(
            "No ready API server would be left.",
            "add another control-plane node first, or take the cluster down with reset",
        )
    overview, own, ca = facts[leader]["cluster"], hosts[leader], facts[leader]["ca"]
    # The dead go first: each makes the quorum easier to keep.
    leaving.sort(
        key=lambda name: (
            bool(nodes.get(name, {}).get("alive"))
            and not (_etcd_member(name, overview) or {}).get("fault")
        )
    )
    plan = Departure([], list(_can_spare(cluster, leaving, overview)))
    lock = {"holder": holder, "seen": overview["lock"]["version"], "seconds": own["timeout"] + 120}
    for name in leaving:
        host, member, node = by_node.get(name, ""), _etcd_member(name, overview), nodes.get(name)
        found = facts.get(host) if host in selected else None
        if found and found["state"] != FRESH and not _belongs(found, ca):
            plan.findings.append(_stranger(host))
        details = {
            "node": name, "drain": bool(node and node["alive"]), "member": member and member["id"],
            "snapshots": own["etcd_snapshots"], "timeout": own["timeout"], "lock": lock,
        }  # fmt: skip
        central = {"host": leader, "details": details}
        resets = [_reset(hosts[host], found)] if found and _belongs(found, ca) else []
        if node or member:
            plan.operations.append(
                {**central, "operation": "leave", "label": f"take {name} out of service"}
            )
            plan.operations.extend(
                [*resets, {**central, "operation": "forget", "label": f"delete the node {name}"}]
            )
        else:
            plan.operations.extend(resets)
        plan.findings.extend(_notes(name, bool(node or member), bool(found), nodes))
    return plan


def _notes(name: str, known: bool, reached: bool, nodes: Collection[str]) -> Iterator[Finding]:
    if known and not reached:
        message = f"{name}'s host is not reached by this run, so it is not reset."
        yield Place().warning(
            "unverified", name, message, "if it is not gone for good, run `kubeadm reset` on it"
        )
    elif not (known or reached):
        message = f"The cluster has no node {name}, so there is nothing to remove. It has {listing(nodes, 20)}."
        yield Place().warning("unverified", name, message, "check the name")


def _same_address(confirmed: str, server: str) -> bool:
    host, port = split_endpoint(confirmed.removeprefix("https://").rstrip("/").lower())
    theirs = split_endpoint(server.removeprefix("https://").lower())
    return host == theirs[0] and port in ("", theirs[1])


def reset(
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Mapping[str, Facts],
    selected: Collection[str],
    confirmed: str | None,
) -> Departure:
    """`hosts` has every node of the inventory, the control plane first."""
    known = [facts[name] for name in hosts if name in facts and facts[name]["state"] == MEMBER]
    ca = known[0]["ca"] if known else None
    chosen = [
        name
        for name in hosts
        if name in selected and name in facts and facts[name]["state"] != FRESH
    ]
    if strangers := [name for name in chosen if not _belongs(facts[name], ca)]:
        return Departure([], list(map(_stranger, strangers)))
    if not chosen:
        return Departure([], [])
    first = (known or [facts[chosen[0]]])[0]
    server = (
        first["server"]
        or cluster.endpoint
        or str(host_checks.identify(cluster, hosts[chosen[0]], first).address)
    ).removeprefix("https://")
    spared = [
        name for name in hosts if name not in chosen and facts.get(name, {}).get("state") != FRESH
    ]
    if not (confirmed and _same_address(confirmed, server)):
        cause = (
            f"This would take down the cluster at {server}, and delete its data, on: {', '.join(chosen)}."
            + f" It would not reach {listing(spared)}." * bool(spared)
            + f" lockstep_confirm is {confirmed}, which is not its address." * bool(confirmed)
        )
        raise Refusal(cause, f"if that is what you want, add -e lockstep_confirm={server}")
    return Departure([_reset(hosts[name], facts[name]) for name in chosen], [], last=not spared)
