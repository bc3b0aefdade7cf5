"""The plan of `site`: adopt, reconfigure or create, join, and prove it."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.objects import LabelsAndTaints
from ....module_utils.findings import Finding, errors
from ....module_utils.observe.overview import ApiNode
from ...cluster import before_restart, certificates, disruptions
from ...cluster import layout as layouts
from ...cluster import needs as comparison
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...rolling import checks, plans
from ...rolling.restarts import (
    SITE_ADVICE,
)
from ...rolling.steps import MarkNodes
from ..backup import planner as backup
from ..encryption import planner as encryption
from ..endpoint import planner as endpoint
from ..etcd import quota
from ..hardening import planner as hardening
from ..maintenance import catch_up
from ..maintenance import planner as maintenance
from ..membership import create, join
from ..network import flannel
from ..network import planner as network
from ..network.steps import ApplyNetwork
from ..settings import planner as settings
from ..settings import recover
from ..settings.steps import RemoveFiles
from ..signing import planner as signing

PLAYBOOK = "site"


def _network(site: Site) -> Iterator[Step]:
    differing = site.inspection.manifests
    if manifests := [
        m for m in site.layout.manifests if site.layout.creating or m.name in differing
    ]:
        yield ApplyNetwork(site.layout.leader, manifests, differing, site.layout.kubeconfig)


def _finish(site: Site, out: list[Finding]) -> Iterator[Step]:
    members = {name: site.as_member(name) for name in site.layout.selected}
    marking = {}
    for name, member in members.items():
        marks = LabelsAndTaints(
            member.host.settings.node_labels, [taint.as_json() for taint in member.host.taints]
        )
        known = site.overview.nodes.get(member.identity.name) if name in site.members else None
        node = known or ApiNode(taints=list(marks.taints))
        if marks.on(node) != node or (name in site.members and not known):
            marking[name] = (member.identity.name, node, marks)
    if marking:
        yield MarkNodes(marking)
    yield from signing.steps(site, out)
    yield from hardening.steps(site, site.layout.new)
    yield from flannel.steps(site, out)
    yield from backup.timers(site)
    yield from network.steps(site, maintenance.returning(site))
    # After an API server's absence, a controller manager may be in the kubelet's back-off, and a
    # scheduler that began meanwhile takes every client for anonymous until it next asks for the CA.
    yield plans.last_check(site)
    yield from maintenance.release(site, out)


def _changes(site: Site, needs: comparison.Needs, out: list[Finding]) -> Iterator[Procedure]:
    make_room, site, needs = quota.first(site, needs, out)
    yield make_room
    if not maintenance.returning(site):
        yield from maintenance.holds(site, out)
    if site.move:
        yield endpoint.begin(site.move)
    yield encryption.before(site, needs, out)
    yield from settings.procedures(site, needs, out)
    yield encryption.after(site, needs, out)
    yield Procedure([RemoveFiles(needs.dropped)] if needs.dropped else [])
    if site.move:
        yield endpoint.finish(site, needs, site.move, out)


def _procedures(site: Site, needs: comparison.Needs, out: list[Finding]) -> Iterator[Procedure]:
    yield Procedure(list(plans.adopt(site)))
    if site.layout.offline:
        yield Procedure(list(recover.steps(site, needs, out)), SITE_ADVICE)
        return
    # The health check needs the kubeconfig, and joins read the ConfigMaps.
    yield Procedure([*create.steps(site), *plans.kubeconfig(site)])
    if not site.layout.creating:
        yield from _changes(site, needs, out)
    yield Procedure(list(_network(site)))
    yield Procedure(list(join.steps(site)))
    yield Procedure(list(_finish(site, out)))
    # The pods of a node that goes may need the one that has just come back.
    if maintenance.returning(site):
        yield from maintenance.holds(site, out)


def lay_out(site: Site) -> Site:
    """Unlike the other playbooks, `site` has business with hosts that have not joined."""
    layout = layouts.make(site.cluster, site.hosts, site.facts, site.selected, for_absent=True)
    return replace(site, layout=layout)


def _surveyed(site: Site, hosts: Asker) -> Site:
    questions = comparison.outdated_surveys(site)
    answers = hosts.ask_each({h: replace(q, keep=hosts.may_keep) for h, q in questions.items()})
    return site.with_surveys(answers)


def plan(site: Site, hosts: Asker) -> Plan:
    layout = site.layout
    out = [*layout.findings, *disruptions.unreached(site)]
    if layout.leader not in layout.nodes:
        return Plan(PLAYBOOK, findings=out)
    if layout.creating:
        out += before_restart.with_inventory(site, {})
        return plans.plan(PLAYBOOK, site, _procedures(site, comparison.Needs(), out), out)
    if layout.offline and certificates.expired(site.leader.facts):
        return Plan(PLAYBOOK, findings=[*out, *plans.unusable(site)])
    if first := catch_up.plan(site, hosts):
        return replace(first, playbook=PLAYBOOK)
    for name, member in site.members.items():
        out += certificates.warnings(name, member.facts)
    out += [*lock_holder.refusals(site.overview.lock), *comparison.refusals(site)]
    # No allowance makes these go away, and a kubeadm of another version would only add noise.
    if any(finding.code in ("change-refused", "host-remains") for finding in errors(out)):
        return Plan(PLAYBOOK, findings=out)

    site = _surveyed(site, hosts)
    needs = comparison.needs(site, out)
    out += before_restart.with_inventory(site, needs.edits)
    made = plans.plan(PLAYBOOK, site, _procedures(site, needs, out), out)
    made = made.with_findings(disruptions.of_restarts(site, made.summaries, needs.edits))
    made = made.with_findings(checks.rehearse(site, hosts, needs.edits, needs.proxy))
    made = maintenance.with_drained_hosts(site, hosts, made)
    return made if layout.offline else plans.judged_as_it_is(site, made)
