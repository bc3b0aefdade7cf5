"""The part of `site` that drains and holds a node with lockstep_in_maintenance, and releases it again."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.findings import ERROR, WARNING, Finding
from ....module_utils.observe.evictions import ListEmptyVolumes
from ...cluster.health import IN_MAINTENANCE
from ...cluster.site import Site
from ...engine.hosts import Asker
from ...engine.plan import Guard, Plan, Procedure, Step
from ...model.located import listing
from ...rules.network import split_endpoint
from .steps import Hold, NoteMissedRenewal, Release

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_END = "take lockstep_in_maintenance off"


def _entering(site: Site) -> dict[str, str]:
    """Return the run's hosts that are still to be held, with their nodes' names."""
    nodes = site.overview.nodes
    return {
        host: name
        for host, name in site.away.items()
        if host in site.play.hosts and not (nodes[name].held and nodes[name].unschedulable)
    }


def returning(site: Site) -> list[str]:
    """Return the run's hosts that are still held, and no longer have the variable."""
    members = (host for host in site.layout.selected if host in site.members)
    return [host for host in members if (node := site.node_of(host)) and node.held]


def _unknown(site: Site) -> Iterator[Finding]:
    for host in site.play.away:
        if host in site.play.hosts and host not in site.away:
            message = (
                "The cluster has no node with this host's name or address, so none can be drained."
            )
            fix = f"set lockstep_node_name. If the host has not joined, {_END}, or accept {IN_MAINTENANCE}:{host}"
            yield Finding(IN_MAINTENANCE, ERROR, host, message, fix, host=host)


def _cannot_spare(site: Site, host: str, name: str) -> Iterator[Finding]:
    """A node in maintenance may be switched off at any time. One that is off already costs nothing more."""
    node = site.overview.nodes[name]
    etcd = site.overview.etcd
    if not (node.control_plane and node.alive):
        return
    staying = [own for own in etcd.members if own.name not in site.absent and not own.fault]
    if etcd.stacked and 2 * len(staying) <= len(etcd.members):
        message = (
            f"Without {listing(sorted(site.absent))}, etcd would have {len(staying)} healthy of its "
            f"{len(etcd.members)} members, and no quorum."
        )
        fix = f"first add or mend a control-plane node, or {_END}"
        yield Finding("change-refused", ERROR, "quorum", message, fix, host=host)
    endpoint = site.cluster.endpoint and split_endpoint(site.cluster.endpoint)
    if endpoint and endpoint[0] in (name, *node.addresses):
        message = f"The cluster's endpoint {site.cluster.endpoint} is on this node."
        fix = f"first move lockstep_control_plane_endpoint to an address that all API servers share, or {_END}"
        yield Finding("change-refused", ERROR, "endpoint", message, fix, host=host)


def _silent(host: str, name: str) -> Finding:
    message = (
        "The node is silent, so it is not drained. Kubernetes replaces its pods, "
        "but not those of a StatefulSet."
    )
    taint = f"{_OUT_OF_SERVICE}=nodeshutdown:NoExecute"
    fix = f"if the host is surely off, run `kubectl taint node {name} {taint}`, and take that off before it starts"
    return Finding(IN_MAINTENANCE, WARNING, f"{host}/pods", message, fix, host=host)


def holds(site: Site, out: list[Finding]) -> Iterator[Procedure]:
    out += _unknown(site)
    for host, name in _entering(site).items():
        node = site.overview.nodes[name]
        out += _cannot_spare(site, host, name)
        if not node.alive:
            out.append(_silent(host, name))
        guard = Guard.HEALTHY if node.control_plane and node.alive else Guard.LOCK
        yield Procedure([Hold(host, name, [host] if node.alive else [], guard)])


def with_drained_hosts(site: Site, hosts: Asker, plan: Plan) -> Plan:
    """Return the plan with those of the hosts to be drained that can show which volumes are empty."""
    drained = [host for step in plan.steps for host in step.drain if host in site.away]
    answers, _faults = hosts.side_by_side(
        lambda host: hosts.send(host, ListEmptyVolumes()), drained
    )
    return replace(plan, hosts={**plan.hosts, **{host: site.away[host] for host in answers}})


def release(site: Site, out: list[Finding]) -> Iterator[Step]:
    hosts = returning(site)
    for host in hosts:
        name = site.members[host].identity.name
        if any(taint["key"] == _OUT_OF_SERVICE for taint in site.overview.nodes[name].taints):
            message = "The node is still tainted as out of service, so no pod could stay on it."
            fix = f"run `kubectl taint node {name} {_OUT_OF_SERVICE}-`"
            out.append(Finding(IN_MAINTENANCE, ERROR, f"{host}/taint", message, fix, host=host))
    if hosts:
        yield Release(hosts)


def note_renewal(site: Site) -> Iterator[Step]:
    """For `certificates`: note which nodes it has passed over, and which have now caught up."""
    nodes = site.overview.nodes
    if missed := [name for name in sorted(site.absent) if not nodes[name].missed_renewal]:
        yield NoteMissedRenewal(missed, missed=True)
    present = (site.layout.nodes[host].identity.name for host in site.layout.selected)
    if renewed := [name for name in present if name in nodes and nodes[name].missed_renewal]:
        yield NoteMissedRenewal(renewed, missed=False)
