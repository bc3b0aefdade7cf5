"""The files of haproxy and keepalived, for clusters that have no load balancer."""

from collections.abc import Mapping

from ...module_utils.apply.balancer import CONFIGS, UNITS
from ...module_utils.findings import Refusal
from ...module_utils.kube.streams import authority
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.overview import Registered
from ..inventory.model import Cluster, Host
from ..model.config import API_SERVER
from ..render.templating import fill
from ..rules.network import as_address, split_endpoint
from .layout import Layout


def _servers(
    layout: Layout, registered: Mapping[str, Registered], port: int
) -> list[tuple[str, str]]:
    """A node that is down today stays a server, until it is removed from the cluster."""
    found = {
        name: (node.addresses[0], port)
        for name, node in registered.items()
        if node.control_plane and node.addresses
    }
    for node in layout.nodes.values():
        for own in (own for own, owner in node.ports.items() if owner == API_SERVER):
            found[node.identity.name] = (node.identity.address or "", own)
    return [(name, authority(*found[name])) for name in sorted(found)]


def files(
    cluster: Cluster,
    host: Host,
    layout: Layout,
    facts: NodeFacts,
    registered: Mapping[str, Registered],
) -> dict[str, str]:
    text, port = split_endpoint(cluster.endpoint)
    node, address = layout.nodes[host.name], as_address(text)
    if not (host["virtual_address"] and host.control_plane and address):
        return {}
    if not (interface := facts.interfaces.get(node.identity.address or "")):
        raise Refusal(
            f"No interface is known to have {node.identity.address}.",
            "install iproute2 on the host",
        )
    own = next(own for own, owner in node.ports.items() if owner == API_SERVER)
    return {
        CONFIGS["haproxy"]: fill(
            "haproxy.cfg",
            ipv6=address.version == 6,
            port=port,
            servers=_servers(layout, registered, own),
        ),
        CONFIGS["keepalived"]: fill(
            "keepalived.conf",
            address=f"{address}/{address.max_prefixlen}",
            interface=interface,
            router=host["virtual_router_id"] or address.packed[-1] or 255,
        ),
        **{
            path: fill(f"lockstep-{name}.service", config=CONFIGS[name])
            for name, path in UNITS.items()
        },
    }
