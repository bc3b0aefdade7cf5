"""Approve the requests for a serving certificate that the run's own kubelets have sent, or will."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...cluster import signing
from ...cluster.site import Site
from ...engine.plan import Step
from ...rolling.serving_certificates import ApproveServing


def steps(site: Site, out: list[Finding]) -> Iterator[Step]:
    layout = site.layout
    nodes = signing.nodes(site, layout.selected)
    sound, doubtful = signing.sort(site.inspection.signing_requests, nodes)
    out += doubtful
    # A cluster that is being revived cannot say yet which have expired.
    waiting = set(nodes) if layout.offline else {signing.node_of(request) for request in sound}
    names = {host: layout.nodes[host].identity.name for host in layout.selected}
    hosts = [
        h for h, name in names.items() if name in nodes and (name in waiting or h in layout.new)
    ]
    if hosts:
        yield ApproveServing(hosts, signing.nodes(site, hosts))
