"""Flannel takes an address of the default route's interface, unless its Node names one.

That may be the same on every machine behind NAT, or the virtual address, which moves.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from ....module_utils.features.network.flannel import ANNOUNCED, AddressFlannel, differs
from ....module_utils.findings import Finding
from ....module_utils.observe.inspection import Flannel
from ....module_utils.observe.overview import FLANNEL, ApiNode
from ...cluster.site import Site
from ...engine.plan import Step
from ...model.located import Place, listing
from ...rules.network import split_endpoint
from . import steps as network_steps

_FOUR, _SIX = ANNOUNCED


def _annotations(addresses: tuple[str, ...]) -> dict[str, str]:
    return {_SIX if ":" in address else _FOUR: address for address in addresses}


def _announced(node: ApiNode) -> list[str]:
    return [node.flannel[key] for key in ANNOUNCED.values() if key in node.flannel]


def _is_chosen(node: ApiNode) -> bool:
    return any(key in ANNOUNCED or key.endswith("-overwrite") for key in node.flannel)


def _cannot_work(site: Site) -> set[str]:
    counts = Counter(a for node in site.overview.nodes.values() for a in _announced(node))
    found = {address for address, count in counts.items() if count > 1}
    if site.leader.host.settings.virtual_address:
        found.add(split_endpoint(site.cluster.endpoint)[0])
    return found


def _elsewhere(nodes: Mapping[str, ApiNode], broken: set[str]) -> list[str]:
    """The nodes on which Flannel works with another address, as far as is known."""
    return [
        name
        for name, node in nodes.items()
        if not (_is_chosen(node) or node.unproved or broken & set(_announced(node)))
        and _announced(node)
        and differs(node.flannel, _annotations(tuple(node.addresses)))
    ]


def _left_alone(flannel: Flannel, nodes: list[str]) -> Finding:
    message = (
        f"Flannel does not use the node's address on {listing(nodes)}. Moving it would cut "
        "off their pods for a moment, so it stays, and new nodes get no address for it."
    )
    fix = (
        f"run `kubectl annotate node NAME {FLANNEL}{_FOUR}=ADDRESS` for each, with the address that "
        f"it is to use, and restart the DaemonSet {flannel.workload.subject}"
    )
    return Place().warning("network-plugin", "flannel-address", message, fix)


def steps(site: Site, out: list[Finding]) -> Iterator[Step]:
    layout = site.layout
    flannel = next((m.flannel for m in layout.manifests if m.flannel), None)
    if not flannel or flannel.told:
        return
    broken = _cannot_work(site)
    wanted = {}
    if elsewhere := _elsewhere(site.overview.nodes, broken):
        out.append(_left_alone(flannel, elsewhere))
    for host in layout.selected:
        node = (site.node_of(host) if host in site.members else None) or ApiNode()
        own = _annotations(layout.nodes[host].identity.addresses)
        named = {key: node.flannel[key] for key in ANNOUNCED if key in node.flannel}
        # With an address that the host lacks, as after a restore onto another, Flannel exits.
        lost = not set(named.values()) <= set(site.facts[host].addresses)
        is_broken = bool(broken & set(_announced(node)))
        free = not _is_chosen(node) and (is_broken or not elsewhere)
        # A run may have ended between the annotation and the restart.
        if lost or free or (is_broken and named == own and differs(node.flannel, own)):
            wanted[host] = own
    if wanted:
        nodes = {layout.nodes[host].identity.name: own for host, own in wanted.items()}
        request = AddressFlannel(flannel.workload, nodes, site.leader.host.settings.timeout)
        yield network_steps.AddressFlannel(list(wanted), request)
