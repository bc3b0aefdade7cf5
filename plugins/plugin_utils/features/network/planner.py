"""The end of `site` and `upgrade` for a cluster whose network plugin the inventory names: does it work?"""

from collections.abc import Iterable, Iterator, Sequence

from ....module_utils.features.network.probe_pods import StartProbes
from ....module_utils.findings import Finding
from ....module_utils.observe.workloads import CODE, COREDNS, AwaitWorkloads, Workload
from ...cluster.site import Site
from ...engine.plan import Step
from ...model.config import CLUSTER
from ...render.containerd import image_repository
from ...rolling.steps import AwaitReady
from . import steps as network_steps


def _is_checked(site: Site) -> bool:
    return bool(site.layout.manifests) and CODE not in site.leader.host.settings.allow


def workloads(site: Site) -> list[Workload]:
    """One whose finding is accepted is not waited for."""
    found = [*(own for manifest in site.layout.manifests for own in manifest.workloads), COREDNS]
    allowed = site.leader.host.settings.allow
    return [w for w in found if _is_checked(site) and f"{CODE}:{w.subject}" not in allowed]


def _is_unproved(site: Site, host: str) -> bool:
    node = site.node_of(host)
    if not node:
        return False
    record = site.facts[host].membership.record
    return node.unproved or (record.needs_network_proof and not record.adopted and not node.proved)


def _flagged(site: Site) -> list[str]:
    return [host for host in site.layout.selected if _is_unproved(site, host)]


def findings(site: Site) -> Iterator[Finding]:
    """As the cluster is before the run."""
    if _is_checked(site):
        yield from (found.finding() for found in site.inspection.workloads)
        yield from map(network_steps.unproved, _flagged(site))


def _nodes(site: Site, hosts: Iterable[str]) -> list[str]:
    return [site.layout.nodes[host].identity.name for host in dict.fromkeys(hosts)]


def flag(site: Site, hosts: Sequence[str]) -> Iterator[Step]:
    if _is_checked(site) and hosts:
        yield network_steps.FlagUnproved(_nodes(site, hosts))


def prove(site: Site, hosts: Sequence[str], stops: bool = False) -> Iterator[Step]:
    if not (_is_checked(site) and hosts):
        return
    own = site.leader.host
    start = StartProbes(
        _nodes(site, [site.layout.leader, *hosts]),
        str(site.cluster.version),
        image_repository(site.cluster),
        own.settings.timeout,
    )
    domain = site.cluster.config.get(CLUSTER, "networking", "dnsDomain", default="cluster.local")
    name = f"kubernetes.default.svc.{domain.rstrip('.')}"
    yield network_steps.ProveTraffic(hosts, start, name, own.settings.allow, stops)


def steps(site: Site, changed: Sequence[str] = ()) -> Iterator[Step]:
    layout = site.layout
    timeout = site.leader.host.settings.timeout
    nodes = _nodes(site, layout.selected)
    if layout.manifests:
        yield AwaitReady(nodes, timeout)
    if _is_checked(site):
        yield network_steps.AwaitWorkloads(AwaitWorkloads(workloads(site), nodes, timeout))
    yield from prove(site, list(dict.fromkeys([*layout.new, *changed, *_flagged(site)])))
