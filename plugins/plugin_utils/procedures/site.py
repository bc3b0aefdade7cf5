"""The plan of `site`: adopt, reconfigure or create, join, and prove it."""

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.apply.objects import Marks
from ...module_utils.findings import Finding, errors
from ...module_utils.observe.inspection import Inspect
from ...module_utils.observe.overview import Registered
from ..compare import before_restart, credentials, disruptions
from ..compare import cluster as comparison
from ..compare import encryption as keys
from ..compare import signing as requests
from ..compare.site import Site
from ..preflight import certificates
from ..run import holder
from ..run.plan import Plan, Procedure, Step
from ..steps import cluster, jobs
from ..steps.shipped import RemoveFiles
from . import (
    backup,
    create,
    drafting,
    encryption,
    endpoint,
    etcd_quota,
    flannel,
    hardening,
    join,
    pod_network,
    reconfigure,
    recover,
    signing,
)
from .drafting import Draft

PLAYBOOK = "site"


def inspection(site: Site) -> Inspect | None:
    """What the leader is asked, if there is an API to ask."""
    layout = site.layout
    if layout.creating or layout.offline or not layout.leader:
        return None
    members = [layout.nodes[name].identity.name for name in layout.selected if name in site.members]
    manifests = [
        replace(m, chart=m.chart and replace(m.chart, archive="", values=""))
        for m in layout.manifests
    ]
    return Inspect(
        members,
        manifests,
        pod_network.workloads(site),
        keys.question(site),
        drafting.servers(site) if credentials.keys_may_change(site) else {},
        bool(requests.nodes(site, layout.selected)),
    )


def _network(site: Site) -> Iterator[Step]:
    differing = site.inspection.manifests
    if manifests := [
        m for m in site.layout.manifests if site.layout.creating or m.name in differing
    ]:
        yield cluster.ApplyNetwork(site.layout.leader, manifests, differing, site.layout.kubeconfig)


def _finish(site: Site, out: list[Finding]) -> Iterator[Step]:
    members, marking = {name: site.as_member(name) for name in site.layout.selected}, {}
    for name, member in members.items():
        marks = Marks(member.host["node_labels"], [taint.as_json() for taint in member.host.taints])
        known = site.overview.nodes.get(member.identity.name) if name in site.members else None
        node = known or Registered(taints=list(marks.taints))
        if marks.on(node) != node or (name in site.members and not known):
            marking[name] = (member.identity.name, node, marks)
    if marking:
        yield cluster.MarkNodes(marking)
    yield from signing.steps(site, out)
    yield from hardening.steps(site, site.layout.new)
    yield from flannel.steps(site, out)
    yield from backup.timers(site)
    yield from pod_network.steps(site)
    # After an API server's absence, a controller manager may be in the kubelet's back-off, and a
    # scheduler that began meanwhile takes every client for anonymous until it next asks for the CA.
    yield drafting.last_check(site)


def _changes(site: Site, needs: comparison.Needs, out: list[Finding]) -> Iterator[Procedure]:
    make_room, site, needs = etcd_quota.first(site, needs, out)
    yield make_room
    if site.move:
        yield endpoint.begin(site.move)
    yield encryption.before(site, needs, out)
    yield from reconfigure.procedures(site, needs, out)
    yield encryption.after(site, needs, out)
    yield Procedure([RemoveFiles(needs.dropped)] if needs.dropped else [])
    if site.move:
        yield endpoint.finish(site, needs, site.move, out)


def _procedures(site: Site, needs: comparison.Needs, out: list[Finding]) -> Iterator[Procedure]:
    yield Procedure(list(drafting.adopt(site)))
    if site.layout.offline:
        yield Procedure(list(recover.steps(site, needs, out)), reconfigure.ADVICE)
        return
    # The health check needs the kubeconfig, and joins read the ConfigMaps.
    yield Procedure([*create.steps(site), *drafting.kubeconfig(site)])
    if not site.layout.creating:
        yield from _changes(site, needs, out)
    yield Procedure(list(_network(site)))
    yield Procedure(list(join.steps(site)))
    yield Procedure(list(_finish(site, out)))


def plan(site: Site, needs: comparison.Needs, out: list[Finding]) -> Plan:
    return drafting.plan(PLAYBOOK, site, _procedures(site, needs, out), out)


def draft(site: Site) -> Draft:
    layout, out = site.layout, list(site.layout.findings)
    out += disruptions.unreached(site)
    if layout.creating or layout.leader not in layout.nodes:
        if usable := layout.leader in layout.nodes:
            out += before_restart.with_inventory(site, {})
        return Draft(
            plan(site, comparison.Needs(), out) if usable else Plan(PLAYBOOK, findings=out)
        )
    if layout.offline and certificates.expired(site.leader.facts):
        return Draft(Plan(PLAYBOOK, findings=[*out, *drafting.unusable(site)]))
    for name, member in site.members.items():
        out += certificates.warnings(name, member.facts)
    out += [*holder.refusals(site.overview.lock), *comparison.refusals(site)]
    # No allowance makes these go away, and a kubeadm of another version would only add noise.
    if any(finding.code in ("change-refused", "host-remains") for finding in errors(out)):
        return Draft(Plan(PLAYBOOK, findings=out))
    if surveys := comparison.questions(site):
        return Draft(Plan(PLAYBOOK, findings=out), surveys)
    needs = comparison.needs(site, out)
    out += before_restart.with_inventory(site, needs.edits)
    rehearsals = {
        name: jobs.rehearsal(site.members[name], edits, needs.proxy)
        for name, edits in needs.edits.items()
        if edits
    }
    made = plan(site, needs, out)
    out += disruptions.of_restarts(site, made.summaries, needs.edits)
    made = replace(made, findings=out)
    if layout.offline:
        return Draft(made, rehearsals=rehearsals)
    return Draft(made, rehearsals=rehearsals, verification=drafting.verification(site, made))
