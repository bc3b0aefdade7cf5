"""What only a node knows of its processes: their real arguments, their age, their files and their token."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils.files import digest
from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe import tokens
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.host import NodeAudit
from ...module_utils.observe.observed import Observed
from ..cluster import named, signing
from ..cluster.reading import Reading
from ..inventory.model import Host
from ..model.config import CONTROL_PLANE, KUBE_PROXY, KUBELET
from ..model.located import listing


def merge(observed: Observed, nodes: Mapping[str, NodeFacts]) -> Iterator[Finding]:
    """A process's own arguments take the place of its pod's, which can lag behind or lie."""
    for instance in observed.instances:
        facts = nodes.get(instance.node)
        own = facts.processes.get(instance.component) if facts else None
        if own and own.flags is not None and instance.component in CONTROL_PLANE:
            instance.flags = own.flags
    for node, inside in nodes.items():
        for component, process in inside.processes.items():
            # kube-proxy's file is also renewed by a change that was taken back.
            if process.newer_files and component != KUBE_PROXY:
                message = f"{component} is older than {listing(process.newer_files)}, which it reads only as it starts."
                fix = "run site, which restarts it if the file is as the inventory says"
                yield Finding("restart-pending", WARNING, component, message, fix, host=node)


def refused_tokens(nodes: Mapping[str, NodeAudit]) -> Iterator[Finding]:
    for node, audit in nodes.items():
        if audit.token_refused:
            message = "The API refuses kube-proxy's token, so the node no longer learns of changes to Services."
            yield replace(tokens.refusal(KUBE_PROXY, message), host=node)


def _reading(host: Host, inside: NodeFacts) -> Reading:
    """A component that is down counts with the inventory's flags."""
    config = next(iter(host.configs.values()))
    flags = {}
    for component in (*(CONTROL_PLANE if host.control_plane else ()), KUBELET):
        process = inside.processes.get(component)
        flags[component] = (process and process.flags) or config.args(component)
    return Reading(flags, inside.named)


def _shipped(host: Host, inside: NodeFacts) -> Iterator[Finding]:
    for path, text in host.shipped.items():
        if (has := inside.named.shipped.get(path)) != digest(text):
            message = (
                "The node has other content than the inventory."
                if has
                else "The node lacks this file."
            )
            yield Finding("drift", ERROR, path, message, "run site", path)
        elif path in inside.named.loose:
            yield Finding(
                "file-permissions", ERROR, path, "This must have mode 600.", "run site", path
            )


def files(hosts: Mapping[str, Host], nodes: Mapping[str, NodeFacts]) -> Iterator[Finding]:
    """Both are by node."""
    readings = {node: _reading(hosts[node], inside) for node, inside in nodes.items()}
    for node, view in readings.items():
        yield from named.of_node(node, view)
        yield from (replace(finding, host=node) for finding in _shipped(hosts[node], nodes[node]))
    yield from named.between_nodes(readings)


def signing_requests(observed: Observed) -> Iterator[Finding]:
    names: dict[str, list[str]] = {}
    for name, user in observed.signing_requests.items():
        names.setdefault(user, []).append(name)
    known = {f"system:node:{node.name}": node.name for node in observed.nodes}
    for user, own in names.items():
        message = f"{user} waits for a kubelet's serving certificate: {listing(own, 3)}."
        fix = (
            "run site, which approves it if its names are the node's"
            if user in known
            else "deny it"
        )
        yield Finding(
            signing.CODE, WARNING, known.get(user, user), message, fix, host=known.get(user)
        )
