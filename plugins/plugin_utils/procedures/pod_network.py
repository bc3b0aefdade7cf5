"""The end of `site` for a cluster whose network plugin the inventory names: does it work?"""

from collections.abc import Iterator

from ...module_utils.apply.probe_pods import StartProbes
from ...module_utils.findings import Finding
from ...module_utils.observe.workloads import CODE, COREDNS, AwaitWorkloads, Workload
from ..compare.site import Site
from ..model.config import CLUSTER
from ..render.containerd import image_repository
from ..run.plan import Step
from ..steps import cluster, pod_network


def _is_checked(site: Site) -> bool:
    return bool(site.layout.manifests) and CODE not in site.leader.host["allow"]


def workloads(site: Site) -> list[Workload]:
    """One whose finding is accepted is not waited for."""
    found = [*(own for manifest in site.layout.manifests for own in manifest.workloads), COREDNS]
    allowed = site.leader.host["allow"]
    return [w for w in found if _is_checked(site) and f"{CODE}:{w.subject}" not in allowed]


def _flagged(site: Site) -> list[str]:
    layout, known = site.layout, site.overview.nodes
    nodes = {host: known.get(layout.nodes[host].identity.name) for host in layout.selected}
    return [host for host, node in nodes.items() if node and node.unproved]


def findings(site: Site) -> Iterator[Finding]:
    """As the cluster is before the run."""
    if _is_checked(site):
        yield from (found.finding() for found in site.inspection.workloads)
        yield from map(pod_network.unproved, _flagged(site))


def steps(site: Site) -> Iterator[Step]:
    layout, own = site.layout, site.leader.host
    names = {host: seat.identity.name for host, seat in layout.nodes.items()}
    nodes = [names[host] for host in layout.selected]
    if _is_checked(site) and layout.new:
        yield pod_network.FlagUnproved([names[host] for host in layout.new])
    if layout.manifests:
        yield cluster.AwaitReady(nodes, own["timeout"])
    if not _is_checked(site):
        return
    yield pod_network.AwaitWorkloads(AwaitWorkloads(workloads(site), nodes, own["timeout"]))
    if hosts := list(dict.fromkeys([*layout.new, *_flagged(site)])):
        start = StartProbes(
            [names[host] for host in dict.fromkeys([layout.leader, *hosts])],
            str(site.cluster.version),
            image_repository(site.cluster),
            own["timeout"],
        )
        domain = site.cluster.config.get(
            CLUSTER, "networking", "dnsDomain", default="cluster.local"
        )
        name = f"kubernetes.default.svc.{domain.rstrip('.')}"
        yield pod_network.ProveTraffic(hosts, start, name, own["allow"])
