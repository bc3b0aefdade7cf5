"""The plan of `upgrade`: refuse what would fail, fetch, and then take one version after the other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....module_utils.apply.supplies import DownloadOrder, FindPackagesAndImages
from ....module_utils.features.upgrade.usage import ReadUsage
from ....module_utils.findings import WARNING, Finding
from ....module_utils.job.journal import MIXED, STUCK
from ....module_utils.observe.survey import GenerateFiles
from ...cluster import disruptions
from ...cluster.model import Edit
from ...cluster.site import Site
from ...cluster.surveys import Surveys
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...model.config import KUBELET
from ...rolling import checks, plans, safety
from ...rolling.controller_kubeconfig import FetchKubeconfig
from ...rolling.last_check import Verify
from ...rolling.roll import finish_earlier_drains, uncordon
from ..backup import planner as backup
from ..hardening import planner as hardening
from ..network import planner as network
from . import hops, node_jobs, refusals, staged, steps
from .route import Route

PLAYBOOK = "upgrade"
_ADVICE = "mend the cause, and run upgrade again. Until then the cluster works with the versions that it has"


def _pending(route: Route) -> list[str]:
    """The hosts of the run that lack a version."""
    lacking = {host for hop in route.hops for host in (*hop.planes, *hop.kubelets)}
    return [host for host in route.site.layout.selected if host in lacking]


def _surveys(route: Route) -> dict[str, GenerateFiles]:
    """Each host's present kubeadm shows what was edited by hand."""
    found = {}
    surveys = dict[object, Surveys]()
    for host in dict.fromkeys([route.site.layout.leader, *_pending(route)]):
        version = route.installed(host, "kubeadm") or route.configured
        site = route.stage(version)[0]
        if version not in surveys:
            surveys[version] = Surveys(site)
        found[host] = surveys[version].of(site.members[host])
    return found


def _down(route: Route) -> list[str]:
    """Nodes that an earlier run's rollback could not bring back. Going forward may."""
    site = route.site
    return [
        host
        for host in _pending(route)
        if site.facts[host].files.job in (STUCK, MIXED) and safety.faults(site, site.members[host])
    ]


def _refusals(route: Route) -> Iterator[Finding]:
    site = route.site
    edits = dict[str, list[Edit]]()
    for hop in route.hops:
        for host, own in hops.plane_edits(route, hop).items():
            edits.setdefault(host, []).extend(own)
        for host in hop.kubelets:
            edits.setdefault(host, []).append(Edit(KUBELET, {}, {}))
    yield from lock_holder.refusals(site.overview.lock)
    yield from route.refusals()
    yield from refusals.of_inventory(route)
    yield from staged.refusals(route)
    yield from refusals.of_nodes(route)
    yield from safety.refusals(site, edits, _down(route))
    if set(edits) <= set(site.layout.selected):
        yield from refusals.of_cluster(route)
    for host in _pending(route):
        yield from refusals.of_host(route, host)


def _orders(route: Route) -> Mapping[str, DownloadOrder]:
    found = {host: node_jobs.order(route, host) for host in _pending(route)}
    return {
        host: order if route.supplies[host].way_back else replace(order, previous=())
        for host, order in found.items()
    }


def _last_check(site: Site) -> Step:
    """Without what the earlier kubeadm made of the inventory."""
    members = {
        host: member._replace(
            facts=replace(member.facts, files=replace(member.facts.files, survey=None))
        )
        for host, member in site.members.items()
        if host in site.layout.selected
    }
    return Verify(members, site.leader.host.settings.timeout, str(site.cluster.version))


def _procedures(route: Route) -> Iterator[Procedure]:
    site = route.site
    down = _down(route)
    pending = _pending(route)
    yield Procedure([*plans.adopt(site), *plans.kubeconfig(site)])
    yield Procedure(list(finish_earlier_drains(site, down, wait=True)))
    yield Procedure([steps.Fetch(_orders(route))] if pending else [])
    planes = any(hop.planes for hop in route.hops)
    yield Procedure(list(backup.upgrade_snapshot(site)) if planes else [])
    yield Procedure(list(network.flag(site, pending)))
    for hop in route.hops:
        own = list(hops.of_hop(route, hop, down))
        if own and isinstance(own[-1], steps.AskForBinaries):
            yield from (Procedure(own[:-1], _ADVICE), Procedure(own[-1:]))
            return
        yield Procedure(own, _ADVICE)
        if mended := [host for host in down if host in hop.kubelets]:
            yield Procedure(list(uncordon(site, mended)))
            down = [host for host in down if host not in mended]
    yield Procedure(list(hops.of_proxy(route)), _ADVICE)
    # kubeadm has renewed the certificate in it.
    yield Procedure([FetchKubeconfig(site.layout.leader, site.layout.kubeconfig)] if planes else [])
    yield Procedure(list(hardening.steps(site, pending)))
    yield Procedure([steps.DropFetched(pending), *network.steps(site, pending), _last_check(site)])


def _binaries(plan_steps: Sequence[Step]) -> Iterator[Finding]:
    """An error if nothing can be done without them."""
    busy = any(isinstance(step, steps.UpgradeBatch) for step in plan_steps)
    for step in plan_steps:
        if isinstance(step, steps.AskForBinaries):
            yield replace(step.finding, severity=WARNING) if busy else step.finding


def _route(site: Site, hosts: Asker) -> Route:
    """Return the route, with all that the hosts must be asked about it."""
    route = Route(site.with_surveys(hosts.ask_each(_surveys(Route(site)))))
    searches = {
        host: FindPackagesAndImages(node_jobs.order(route, host), keep=hosts.may_keep)
        for host in _pending(route)
    }
    route.supplies = hosts.ask_each(searches)
    route.usage = hosts.ask(site.layout.leader, ReadUsage(plans.servers(site)))
    return route


def plan(site: Site, hosts: Asker) -> Plan:
    out = list(site.layout.findings)
    if unusable := list(plans.unusable(site)):
        return Plan(PLAYBOOK, findings=[*out, *unusable])
    route = _route(site, hosts)
    site = route.site
    out += _refusals(route)
    if any(finding.code == "change-refused" for finding in out):
        return Plan(PLAYBOOK, findings=[*out, *disruptions.unreached(site)])
    made = plans.plan(PLAYBOOK, site, _procedures(route), out)
    made = plans.judged_as_it_is(site, made.with_findings(_binaries(made.steps)), str(route.target))
    return checks.of_present_files(site, hosts, made)
