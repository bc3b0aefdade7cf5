"""From the hosts to a plan: the way that every playbook takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ...module_utils.findings import WARNING, Finding, Refusal, accept, refuse_errors
from ...module_utils.job.execution import JobResult
from ...module_utils.job.journal import UNFINISHED
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.inspection import Inspect
from ..cluster import credentials, health, host_checks, lifetime, observation, ports
from ..cluster import encryption as keys
from ..cluster import signing as requests
from ..cluster.layout import outside_workers
from ..cluster.play import Play
from ..cluster.site import Site
from ..engine.hosts import Asker, Unreachable
from ..engine.plan import Plan
from ..model.located import Place, listing
from ..rolling import drain_check, plans
from .network import planner as network
from .preparation import planner as preparation
from .preparation import roles
from .table import Feature


@dataclass
class Observation:
    """The facts of the hosts that have answered, and the faults of the others."""

    facts: dict[str, NodeFacts] = field(default_factory=dict)
    faults: dict[str, Refusal] = field(default_factory=dict)
    # How the jobs have ended that an earlier run had left under way.
    finished: dict[str, JobResult] = field(default_factory=dict)


def passing_over(feature: Feature, play: Play) -> Play:
    """Return the play with those of its hosts, and of the control plane, that are in maintenance."""
    names = dict.fromkeys([*play.cluster.control_plane, *play.hosts]) if feature.passes_over else {}
    hosts = map(play.node, names)
    away = [host.name for host in hosts if host.settings.in_maintenance and host.live]
    if away and set(play.cluster.control_plane) <= set(away):
        message = "Every control-plane host is in maintenance, so none can speak to the cluster."
        fix = "take lockstep_in_maintenance off at least one"
        refuse_errors([Place().error("change-refused", "maintenance", message, fix)])
    return replace(play, away=away)


def hosts_to_observe(feature: Feature, play: Play) -> list[str]:
    """The control plane comes first. Only it knows whether there is a cluster, and what that runs with."""
    names = dict.fromkeys([*play.cluster.control_plane, *feature.concerns(play)])
    return [name for name in names if name not in play.dropped_out and name not in play.away]


def observe(
    feature: Feature,
    play: Play,
    names: Iterable[str],
    hosts: Asker,
    finish_job: Callable[[str], JobResult] | None,
) -> Observation:
    """Read these hosts. With `finish_job`, a killed run's job is ended first: the one change before a plan."""
    tries_kernel = "kernel" in feature.prepares and "kernel" not in play.skipped_tags
    in_play = set(play.hosts)
    seen = Observation()

    def facts_of(name: str) -> NodeFacts:
        host = play.node(name)
        kernel = roles.kernel_settings(host) if tries_kernel and name in in_play else None
        return observation.facts_of(play.cluster, host, hosts, kernel)

    def read(among: Iterable[str]) -> None:
        facts, faults = hosts.side_by_side(facts_of, (n for n in among if n not in seen.faults))
        seen.facts |= facts
        seen.faults |= faults

    read(name for name in names if play.node(name).live)
    # Until such a job has ended, the node's files say nothing of what it runs with.
    busy = [name for name, facts in seen.facts.items() if facts.files.job in UNFINISHED]
    if busy and finish_job:
        seen.finished, faults = hosts.side_by_side(finish_job, busy)
        seen.faults |= faults
        # What the control plane has seen of the cluster is outdated too.
        read([name for name in seen.facts if name in busy or play.node(name).control_plane])
    seen.facts = {name: facts for name, facts in seen.facts.items() if name not in seen.faults}
    return seen


def _refuse_cut_off_restore(facts: Mapping[str, NodeFacts]) -> None:
    if stopped := [name for name, own in facts.items() if own.membership.restoring]:
        message = (
            f"A restore was cut off, and has left the control plane stopped on {listing(stopped)}."
        )
        fix = "run the playbook lockstep.kubeadm.restore again. A host that was fresh can also leave the inventory"
        refuse_errors([Place().error("restore-unfinished", "cluster", message, fix)])


def site_of(feature: Feature, play: Play, seen: Observation) -> Site:
    """Return the inventory and the facts side by side, with each host's place in the cluster."""
    in_play = set(play.hosts)
    names = hosts_to_observe(feature, play)
    for name, fault in seen.faults.items():
        # A host of the play drops out, and fails the run at its end. No task would fail for the others.
        if not (isinstance(fault, Unreachable) or (feature.lay_out and name in in_play)):
            raise Refusal(f"On {name}: {fault}", findings=fault.findings)
    planes = play.cluster.control_plane
    hosts = {
        name: play.node(name)
        for name in (*planes, *names)
        if name in planes or name not in seen.faults or not feature.lay_out
    }
    facts = {name: seen.facts[name] for name in hosts if name in seen.facts}
    facts |= host_checks.adopted(play.cluster, hosts, facts)
    selected = [name for name in names if name in in_play and name not in seen.faults]
    site = Site(play, play.cluster, hosts, facts, selected)
    if not feature.lay_out:
        return site
    if not feature.ends_restore:
        _refuse_cut_off_restore(facts)
    return feature.lay_out(site)


def workers_left_out(site: Site) -> list[str]:
    """Return the workers outside the run. Before a cluster is made, they must be seen to be in none."""
    outside = (name for name in site.play.workers if name not in site.hosts)
    return [name for name in outside if site.layout.creating and site.play.node(name).live]


def _inspection(site: Site) -> Inspect | None:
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
        network.workloads(site),
        keys.question(site),
        plans.servers(site) if credentials.keys_may_change(site) else {},
        bool(requests.nodes(site, layout.selected)),
    )


def _gaps(site: Site) -> Iterator[Finding]:
    selected = set(site.selected)
    yield from map(health.passed_over, site.play.away)
    for name in (name for name in site.play.hosts if name not in site.play.away):
        if name not in selected:
            message = "The host did not answer, so the plan leaves it out."
            yield Finding("unverified", WARNING, "host", message, "make it reachable", host=name)
        elif name in site.facts and site.facts[name].files.job in UNFINISHED:
            message = "An earlier run's step is unfinished here. A real run ends it first, and then plans."
            yield Finding("unverified", WARNING, "host", message, "run site", host=name)


def _plan_for_layout(feature: Feature, site: Site, seen: Observation, hosts: Asker) -> Plan:
    """Return the feature's plan, with the checks that no planner has to remember."""
    layout = site.layout
    if feature.inspects and (question := _inspection(site)):
        site = replace(site, inspection=hosts.ask(layout.leader, question))
    plan = feature.plan(site, hosts)
    if plan.leader:
        nodes = {**site.away, **plan.hosts}
        plan = drain_check.checked(plan, site.leader.host, nodes, hosts, feature.blocked_drain)
    if plan.verification:
        plan.verification.findings.extend(network.findings(site))
    findings = list(_gaps(site))
    if layout.leader:
        place = site.play.first.place("kubernetes_version")
        findings += lifetime.check(site.cluster.version.minor, place, datetime.now(UTC).date())
    findings += ports.check(site, hosts)
    findings += outside_workers(
        layout, {name: seen.facts.get(name) for name in workers_left_out(site)}
    )
    return plan.with_findings(findings)


def plan(feature: Feature, site: Site, seen: Observation, hosts: Asker) -> Plan:
    """Return the playbook's plan, or refuse with all errors that the user has not accepted."""
    made = (
        _plan_for_layout(feature, site, seen, hosts)
        if feature.lay_out
        else feature.plan(site, hosts)
    )
    findings = accept(dict.fromkeys(made.findings), site.play.first.settings.allow)
    refuse_errors(findings)
    modules = () if made.is_preliminary else feature.prepares
    preparations = preparation.dry_runs(site, hosts, modules, feature.prepared(site))
    return replace(made, findings=findings, preparations=preparations)
