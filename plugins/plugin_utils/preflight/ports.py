"""The ports between new nodes and the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...module_utils.findings import ERROR, Finding
from ...module_utils.observe.ports import Target
from ..model.config import API_SERVER, KUBELET
from .layout import Layout


@dataclass(frozen=True)
class PortTrial:
    """What one host's listener and connections showed."""

    taken: Sequence[int] = ()
    blocked: Sequence[Target] = ()


def targets(layout: Layout, source: str) -> list[Target]:
    """The ports that `source` must reach, where it or the other node is new."""
    start, new = layout.nodes[source], set(layout.new)
    return [
        Target(name, node.identity.address, port, owner)
        for name, node in layout.nodes.items()
        if name != source
        and node.identity.address
        and (name in new or (source in new and node.member))
        for port, owner in node.ports.items()
        if owner == API_SERVER or start.control_plane
    ]


def findings(layout: Layout, name: str, trial: PortTrial) -> Iterator[Finding]:
    for port in trial.taken:
        message = (
            f"Another program holds port {port}, which {layout.nodes[name].ports[port]} needs."
        )
        fix = f"find it with `ss -ltnp sport = :{port}`, and stop it"
        yield Finding("host-port", ERROR, str(port), message, fix, host=name)
    for target in trial.blocked:
        message = (
            f"{name} cannot reach {target.owner} on {target.host}, at {target.address} "
            f"port {target.port}: {target.error}."
        )
        fix = f"let TCP port {target.port} through between the two"
        if target.owner == KUBELET and layout.nodes[target.host].member:
            fix += ", or start the kubelet"
        yield Finding("host-port", ERROR, str(target.port), message, fix, host=name)
