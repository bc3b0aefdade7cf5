"""The plan of `site`: adopt, reconfigure or create, join, and prove it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...module_utils.apply.guards import Leader
from ...module_utils.apply.objects import Marks
from ...module_utils.files import digest
from ...module_utils.findings import Finding, errors
from ...module_utils.kube.configmaps import PROXY
from ...module_utils.kube.lock import Claim
from ...module_utils.kube.streams import url_of
from ...module_utils.observe.inspection import Inspect
from ...module_utils.observe.overview import Registered
from ...module_utils.observe.survey import Generate
from ...module_utils.serving import Rehearse
from ..compare import cluster as comparison
from ..compare import settings
from ..compare.model import Member
from ..compare.site import Site
from ..inventory.model import Cluster
from ..model.config import API_SERVER, ARGS
from ..preflight.layout import Layout
from ..rules.network import split_endpoint
from ..run import holder
from ..run.health_check import HealthCheck
from ..run.plan import Plan, Procedure, Step
from ..run.state import Verification
from ..steps import cluster, jobs, membership
from ..steps.kubeconfig import FetchKubeconfig
from ..steps.verify import Verify, judge
from . import create, join, pod_network, reconfigure, recover

PLAYBOOK = "site"


@dataclass(frozen=True)
class Draft:
    """A plan, or the questions that hosts must answer before there can be one."""

    plan: Plan
    surveys: Mapping[str, Generate] = field(default_factory=dict)
    rehearsals: Mapping[str, Rehearse] = field(default_factory=dict)
    # The last check on the facts as they are, if no step is to restart or join anything.
    verification: Verification | None = None


def inspection(site: Site) -> Inspect | None:
    """What the leader is asked, if there is an API to ask."""
    layout = site.layout
    if layout.creating or layout.offline or not layout.leader:
        return None
    members = [layout.nodes[name].identity.name for name in layout.selected if name in site.members]
    return Inspect(members, layout.manifests, pod_network.workloads(site))


def endpoint(cluster: Cluster, layout: Layout) -> str:
    leader, (address, port) = layout.nodes[layout.leader], split_endpoint(cluster.endpoint)
    own = next(own for own, owner in leader.ports.items() if owner == API_SERVER)
    return url_of("https", address or leader.identity.address or "", port or own)


def _server(member: Member) -> str:
    """Where the API server listens now."""
    flags = settings.of_pod(API_SERVER, member.facts.files.texts.get(API_SERVER, ""))
    address, port = (
        flags.get((ARGS, API_SERVER, name), [None])[-1]
        for name in ("advertise-address", "secure-port")
    )
    return url_of("https", address or member.identity.address or "", port or 6443)


def _adopt(site: Site) -> Iterator[Step]:
    found = {name: site.facts[name].membership for name in site.layout.adopted}
    if found:
        yield membership.Adopt(
            {name: replace(has.record, joined=True, ca=has.ca) for name, has in found.items()}
        )


def _kubeconfig(site: Site) -> Iterator[Step]:
    path = Path(site.layout.kubeconfig)
    private = path.is_file() and path.stat().st_mode & 0o777 == 0o600
    current = (
        private and digest(path.read_text(errors="surrogateescape")) == site.leader.facts.kubeconfig
    )
    if site.layout.creating or not current:
        yield FetchKubeconfig(site.layout.leader, str(path))


def _network(site: Site) -> Iterator[Step]:
    differing = site.inspection.manifests
    if manifests := [
        m for m in site.layout.manifests if site.layout.creating or m.name in differing
    ]:
        yield cluster.ApplyNetwork(site.layout.leader, manifests, differing)


def _finish(site: Site) -> Iterator[Step]:
    layout, timeout = site.layout, site.leader.host["timeout"]
    members, marking = {name: site.as_member(name) for name in layout.selected}, {}
    for name, member in members.items():
        marks = Marks(member.host["node_labels"], [taint.as_json() for taint in member.host.taints])
        known = site.overview.nodes.get(member.identity.name) if name in site.members else None
        node = known or Registered(taints=list(marks.taints))
        if marks.on(node) != node or (name in site.members and not known):
            marking[name] = (member.identity.name, node, marks)
    if marking:
        yield cluster.MarkNodes(marking)
    yield from pod_network.steps(site)
    # After an API server's absence, a controller manager may be in the kubelet's back-off, and a
    # scheduler that began meanwhile takes every client for anonymous until it next asks for the CA.
    yield Verify(members, timeout)


def _procedures(site: Site, needs: comparison.Needs, out: list[Finding]) -> Iterator[Procedure]:
    yield Procedure(list(_adopt(site)))
    if site.layout.offline:
        yield Procedure(list(recover.steps(site, needs, out)), reconfigure.ADVICE)
        return
    # The health check needs the kubeconfig, and joins read the ConfigMaps.
    yield Procedure([*create.steps(site), *_kubeconfig(site)])
    if not site.layout.creating:
        yield from reconfigure.procedures(site, needs, out)
    yield Procedure(list(_network(site)))
    yield Procedure(list(join.steps(site)))
    yield Procedure(list(_finish(site)))


def plan(site: Site, needs: comparison.Needs, out: list[Finding]) -> Plan:
    layout, own = site.layout, site.leader.host
    procedures = [procedure for procedure in _procedures(site, needs, out) if procedure.steps]
    servers = {
        site.members[name].identity.name: _server(site.members[name]) for name in site.control_plane
    }
    # A job waits for its components, and then for those that exit with the API server.
    longest_job = 2 * own["timeout"] + own["settle_seconds"]
    claim = Claim(holder.name(), site.overview.lock.version, longest_job + 60)
    command = own["health_check"]
    return Plan(
        PLAYBOOK,
        procedures,
        out,
        layout.leader,
        Leader(site.leader.identity.name, servers, claim, own["timeout"]),
        {name: layout.nodes[name].identity.name for name in (layout.leader, *layout.selected)},
        HealthCheck(command, layout.kubeconfig, own["settle_seconds"], own["timeout"])
        if command
        else None,
    )


def draft(site: Site) -> Draft:
    layout, out = site.layout, list(site.layout.findings)
    if layout.creating or layout.leader not in layout.nodes:
        usable = layout.leader in layout.nodes
        return Draft(
            plan(site, comparison.Needs(), out) if usable else Plan(PLAYBOOK, findings=out)
        )
    out += [*holder.refusals(site.overview.lock), *comparison.refusals(site)]
    # No allowance makes these go away, and a kubeadm of another version would only add noise.
    if any(finding.code in ("change-refused", "host-remains") for finding in errors(out)):
        return Draft(Plan(PLAYBOOK, findings=out))
    if surveys := comparison.questions(site):
        return Draft(Plan(PLAYBOOK, findings=out), surveys)
    needs = comparison.needs(site, out)
    proxy = (
        needs.configmaps[PROXY].after
        if PROXY in needs.configmaps
        else site.overview.configmaps.texts.get(PROXY)
    )
    rehearsals = {
        name: jobs.rehearsal(site.members[name], edits, proxy)
        for name, edits in needs.edits.items()
        if edits
    }
    made = plan(site, needs, out)
    if layout.offline or any(summary.major for summary in made.summaries):
        return Draft(made, rehearsals=rehearsals)
    members = [site.members[name] for name in layout.selected]
    verification = judge(members, site.overview)
    verification.findings.extend(pod_network.findings(site))
    return Draft(made, verification=verification)
