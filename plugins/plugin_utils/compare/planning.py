"""From the inventory and what the nodes have to a change, or to why there will be none."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ..inventory import probes
from ..inventory.model import Cluster, Host
from ..model.config import API_SERVER, ARGS, KUBE_PROXY, KUBELET
from ..model.located import Place, listing
from ..preflight.layout import Plan
from ..run import order, safety
from . import edits, fixed, settings, shared
from .model import Change, Edit, Member
from .surveys import Requests


class Planned(NamedTuple):
    change: Change
    # What hosts must answer before there can be a change. Empty once they have.
    requests: dict[str, dict[str, Any]]


def members_of(
    plan: Plan, hosts: Mapping[str, Host], facts: Mapping[str, Any]
) -> dict[str, Member]:
    return {
        name: Member(hosts[name], node.identity, node.mode, facts[name])
        for name, node in plan.nodes.items()
        if node.member
    }


def _server(member: Member) -> str:
    """Where the API server listens now."""
    flags = settings.of_pod(API_SERVER, member.facts["files"][API_SERVER])
    address, port = (
        flags.get((ARGS, API_SERVER, name), [None])[-1]
        for name in ("advertise-address", "secure-port")
    )
    return probes.url("https", address or member.identity.address or "", port or 6443, "")


def _rejected(surveys: Mapping[str, Any]) -> list[Finding]:
    hosts: dict[str, list[str]] = {}
    for name, survey in surveys.items():
        if "error" in survey:
            hosts.setdefault(survey["error"], []).append(name)
    return [
        Place().error(
            "change-rejected",
            "kubeadm",
            f"kubeadm on {listing(names)} refuses the settings: {error}",
            "correct what it names",
        )
        for error, names in hosts.items()
    ]


def _configmaps(
    cluster: Cluster, plan: Plan, hosts: Mapping[str, Host], members: Mapping[str, Member],
    wanted: Mapping[str, str], found: Mapping[str, list[Edit]], everyone: bool,
) -> dict[str, Any]:  # fmt: skip
    leader, out = members[plan.leader], plan.findings
    changes = shared.differences(leader, wanted, members.values(), out)
    reached = {plan.nodes[name].identity.name for name in plan.selected}
    missing = [name for name in leader.facts["cluster"]["nodes"] if name not in reached]
    if missing and not everyone and configmaps.KUBELET in changes:
        kubelets = {
            name: (
                hosts[name],
                plan.nodes[name].mode,
                next((e for e in found.get(name, ()) if e.component == KUBELET), None),
            )
            for name in plan.selected
        }
        if shared.can_wait(cluster, changes[configmaps.KUBELET][1], kubelets, set(plan.new)):
            del changes[configmaps.KUBELET]
            message = f"The ConfigMap {configmaps.KUBELET} waits for a run on the whole cluster."
            out.append(
                Place().note("drift", configmaps.KUBELET, message, "run site without --limit")
            )
    if missing and changes:
        out += shared.left_out(
            (path for _texts, paths in changes.values() for path in paths), missing, everyone
        )
    return {name: texts for name, (texts, _paths) in changes.items()}


def make(
    cluster: Cluster,
    plan: Plan,
    hosts: Mapping[str, Host],
    facts: Mapping[str, Any],
    everyone: bool,
) -> Planned:
    """Adds its findings to the plan's. With `everyone`, the run has each node of the inventory."""
    members, out = members_of(plan, hosts, facts), plan.findings
    overview = members[plan.leader].facts.get("cluster", {}) if plan.leader in members else {}
    if "nodes" not in overview:
        return Planned(Change(), {})
    refused = list(fixed.of_cluster(cluster, overview["configmaps"]))
    for name, member in members.items():
        refused += [
            replace(finding, host=name) for finding in fixed.of_node(member, overview["nodes"])
        ]
    out += refused
    # No allowance makes these go away, and a kubeadm of another version would only add noise.
    if any(finding.code in ("change-refused", "host-remains") for finding in out):
        return Planned(Change(), {})
    maker, selected = Requests(cluster, members[plan.leader]), set(plan.selected)
    requests = {
        name: maker.make(m)
        for name, m in members.items()
        if name in selected or name == plan.leader
    }
    surveys = {name: members[name].facts["survey"] or {} for name in requests}
    if unanswered := {
        name: r for name, r in requests.items() if surveys[name].get("key") != r["key"]
    }:
        return Planned(Change(), unanswered)
    if rejected := _rejected(surveys):
        out += rejected
        return Planned(Change(), {})
    found = {
        name: edits.of_node(cluster, members[name], surveys[name], out)
        for name in requests
        if name in selected
    }
    change = Change(
        configmaps=_configmaps(
            cluster, plan, hosts, members, surveys[plan.leader]["shared"], found, everyone
        )
    )
    _add_proxies(change, found, members, overview)
    _add_steps(change, cluster, found, members, plan.leader)
    out += safety.restarts(cluster.version.minor, change, members, overview)
    return Planned(change, {})


def _add_proxies(
    change: Change,
    found: Mapping[str, list[Edit]],
    members: Mapping[str, Member],
    overview: Mapping[str, Any],
) -> None:
    live = overview["configmaps"][configmaps.PROXY]
    before, after = (
        shared.read(configmaps.PROXY, text)
        for text in change.configmaps.get(configmaps.PROXY, (live, live))
    )
    for name, own in found.items():
        outdated = overview["proxies"].get(members[name].identity.name)
        if outdated or (outdated is not None and configmaps.PROXY in change.configmaps):
            own.append(Edit(KUBE_PROXY, before, after))


def _add_steps(
    change: Change,
    cluster: Cluster,
    found: Mapping[str, list[Edit]],
    members: Mapping[str, Member],
    leader: str,
) -> None:
    overview = members[leader].facts["cluster"]
    nodes: Mapping[str, Any] = overview["nodes"]
    change.cordoned = [
        n
        for n in (members[name].identity.name for name in found)
        if nodes.get(n, {}).get("cordoned")
    ]
    change.mending = [
        name
        for name, own in found.items()
        if any(e.ahead for e in own) and safety.faults(members[name], overview["etcd"])
    ]
    change.control_plane = control_plane = [
        name for name in cluster.control_plane if name in members
    ]
    change.steps = order.steps(
        cluster.version.minor,
        found,
        control_plane,
        members[leader].host["batch_size"],
        change.mending,
    )
    if change:
        change.servers = {
            members[name].identity.name: _server(members[name]) for name in control_plane
        }
