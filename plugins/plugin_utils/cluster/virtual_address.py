"""The files of haproxy and keepalived, for clusters that have no load balancer."""

from collections.abc import Collection, Mapping

from ...module_utils.apply.balancer import CONFIGS, UNITS
from ...module_utils.findings import Refusal
from ...module_utils.kube.streams import authority
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.overview import ApiNode
from ..inventory.model import Cluster, Host
from ..model.config import API_SERVER
from ..render.templating import fill
from ..rules.network import Address, as_address, split_endpoint
from .layout import Layout


def _servers(layout: Layout, registered: Mapping[str, ApiNode], port: int) -> list[tuple[str, str]]:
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


def still_served(facts: NodeFacts, former: Collection[str]) -> list[tuple[Address, str]]:
    """The addresses and ports among these URLs that the host's own balancer has."""
    texts = {name: facts.balancer.files.get(path, "") for name, path in CONFIGS.items()}
    found = (split_endpoint(url.removeprefix("https://")) for url in former)
    return [
        (address, port)
        for text, port in found
        if (address := as_address(text))
        and f" {address}/" in texts["keepalived"]
        and f":{port}\n" in texts["haproxy"]
    ]


def files(
    cluster: Cluster,
    host: Host,
    layout: Layout,
    facts: NodeFacts,
    registered: Mapping[str, ApiNode],
    former: Collection[str] = (),
) -> dict[str, str]:
    """The `former` endpoints go on working, until every node has moved."""
    kept = still_served(facts, former)
    text, port = split_endpoint(cluster.endpoint)
    node = layout.nodes[host.name]
    address = as_address(text)
    if not (host.settings.virtual_address and host.control_plane and address):
        return dict(facts.balancer.files) if kept else {}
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
            ports=list(dict.fromkeys([port, *(old for _address, old in kept)])),
            servers=_servers(layout, registered, own),
        ),
        CONFIGS["keepalived"]: fill(
            "keepalived.conf",
            addresses=[
                f"{a}/{a.max_prefixlen}"
                for a in dict.fromkeys([address, *(old for old, _port in kept)])
            ],
            interface=interface,
            router=host.settings.virtual_router_id or address.packed[-1] or 255,
        ),
        **{
            path: fill(f"lockstep-{name}.service", config=CONFIGS[name])
            for name, path in UNITS.items()
        },
    }
