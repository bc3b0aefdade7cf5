"""The ports between new nodes and the others."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, Finding
from ...module_utils.observe.membership import FRESH
from ...module_utils.observe.ports import Connect, Listen, StopListening, Target
from ..engine.hosts import Asker
from ..model.config import API_SERVER, KUBELET
from .layout import Layout
from .site import Site


def _targets(layout: Layout, source: str) -> list[Target]:
    """The ports that `source` must reach, where it or the other node is new."""
    start = layout.nodes[source]
    new = set(layout.new)
    return [
        Target(name, node.identity.address, port, owner)
        for name, node in layout.nodes.items()
        if name != source
        and node.identity.address
        and (name in new or (source in new and node.member))
        for port, owner in node.ports.items()
        if owner == API_SERVER or start.control_plane
    ]


def _taken(layout: Layout, host: str, port: int) -> Finding:
    message = f"Another program holds port {port}, which {layout.nodes[host].ports[port]} needs."
    fix = f"find it with `ss -ltnp sport = :{port}`, and stop it"
    return Finding("host-port", ERROR, str(port), message, fix, host=host)


def _blocked(layout: Layout, host: str, target: Target) -> Finding:
    message = (
        f"{host} cannot reach {target.owner} on {target.host}, at {target.address} "
        f"port {target.port}: {target.error}."
    )
    fix = f"let TCP port {target.port} through between the two"
    if target.owner == KUBELET and layout.nodes[target.host].member:
        fix += ", or start the kubelet"
    return Finding("host-port", ERROR, str(target.port), message, fix, host=host)


def _listener(layout: Layout, host: str) -> Listen:
    node = layout.nodes[host]
    return Listen(
        list(node.ports), ":" in (node.identity.address or ""), 300 + 5 * len(layout.nodes)
    )


def check(site: Site, hosts: Asker) -> Iterator[Finding]:
    """Have each new node listen on its ports, and each node connect to those that it needs."""
    layout = site.layout
    if not layout.new:
        return
    targets = {host: _targets(layout, host) for host in layout.nodes}
    try:
        taken = hosts.ask_each({host: _listener(layout, host) for host in layout.new})
        blocked = hosts.ask_each({host: Connect(own) for host, own in targets.items() if own})
    finally:
        # A listener that cannot be reached ends by itself.
        hosts.side_by_side(lambda host: hosts.send(host, StopListening()), layout.new)
    for host in layout.nodes:
        # An unfinished attempt or another cluster holds its own ports, and is reported as that.
        if site.facts[host].membership.state == FRESH:
            yield from (_taken(layout, host, port) for port in taken.get(host, ()))
        yield from (_blocked(layout, host, target) for target in blocked.get(host, ()))
