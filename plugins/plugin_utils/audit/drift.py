"""Where a running cluster is not what the inventory says."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.membership import CONTROL_PLANE_LABEL
from ...module_utils.observe.observed import Instance, Node, Observed
from ..cluster import process, settings, values
from ..inventory.model import Host
from ..kubernetes.version import parse_version
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    GATES,
    INIT,
    JOIN,
    KUBE_PROXY,
    KUBEADM,
    KUBELET,
    Config,
)
from ..model.located import Path, Place
from . import kept
from .spots import VERSION, PlacedFinding, at

_FIX = "run site, or put the running value into the inventory"


def config_of(host: Host) -> Config:
    return host.configs[INIT if host.control_plane and INIT in host.configs else JOIN]


def pair(
    hosts: Sequence[Host], nodes: Sequence[Node], hostnames: Mapping[str, str]
) -> dict[str, Host]:
    """Each node's host: by the name that is stated or was found, else by address, else by name."""
    names = {node.name: node.name for node in nodes}
    by_address: dict[str, str] = {}
    for node in nodes:
        for address in {*node.addresses, node.name.partition(".")[0]}:
            # Machines behind NAT can all have the same address.
            by_address[address] = "" if address in by_address else node.name
    # Several hosts can be reached through one gateway.
    for address, count in Counter(host.raw.ansible_host for host in hosts).items():
        if count > 1:
            by_address.pop(address, None)
    paired: dict[str, Host] = {}
    for host in hosts:
        name = host.offline_identity.name
        guesses = [
            names.get(hostnames.get(host.name, "")),
            *map(by_address.get, (*host.offline_identity.addresses, host.raw.ansible_host)),
            names.get(name),
            by_address.get(name.partition(".")[0]),
        ]
        for guess in [names.get(name)] if host.settings.node_name else guesses:
            if guess and guess not in paired:
                paired[guess] = host
                break
    return paired


def _drift(place: Place, subject: str, message: str, node: str | None) -> Finding:
    return replace(place.error("drift", subject, message, _FIX), host=node or None)


def _node(node: Node, host: Host) -> Iterator[Finding]:
    if (CONTROL_PLANE_LABEL in node.labels) != host.control_plane:
        said = "in" if host.control_plane else "not in"
        message = f"{host.name} is {said} kube_control_plane, and its node's label says otherwise."
        yield _drift(Place(), CONTROL_PLANE_LABEL, message, node.name)
    for key, value in host.settings.node_labels.items():
        if (found := node.labels.get(key)) != value:
            message = (
                f"The label {key} is {values.shown(found)}, and the inventory wants {value!r}."
            )
            yield _drift(host.place("node_labels"), key, message, node.name)
    for taint in host.taints:
        if (written := f"{taint.key}={taint.value}:{taint.effect}") not in node.taints:
            message = f"The node lacks the taint {written}."
            yield _drift(host.place("node_taints"), taint.key, message, node.name)


def members(
    observed: Observed, hosts: Sequence[Host], paired: Mapping[str, Host]
) -> Iterator[Finding]:
    found = {host.name for host in paired.values()}
    for host in (host for host in hosts if host.name not in found):
        message = (
            "The inventory has this host, and the cluster has no node with its name or address."
        )
        fix = "run site to join it; if its node has another name, set lockstep_node_name"
        yield Finding("drift", ERROR, host.name, message, fix, host=host.name)
    with_proxy = {i.node for i in observed.instances if i.component == KUBE_PROXY}
    for node in observed.nodes:
        if node.name not in paired:
            fix = "add it to the inventory, or take it out with the remove_node playbook"
            yield Finding(
                "drift",
                WARNING,
                node.name,
                "This node is not in the inventory.",
                fix,
                host=node.name,
            )
            continue
        yield from _node(node, host := paired[node.name])
        wanted = KUBE_PROXY in config_of(host).components
        if wanted != (node.name in with_proxy) and "kube-proxy's pods" not in observed.unread:
            has, wants = ("no ", "it") if wanted else ("", "none")
            message = f"The node has {has}kube-proxy, and the inventory wants {wants}."
            yield _drift(host.place("kube_proxy"), KUBE_PROXY, message, node.name)


def instance(running: Instance, config: Config) -> Iterator[PlacedFinding]:
    component = running.component

    def spot(row: str, path: Path, has: str, wanted: str, what: str = "") -> PlacedFinding:
        message = f"{component} has {what or row} {has}, and the inventory wants it {wanted}."
        return at(
            [running], row, _drift(config.place(*path), row.lstrip("-"), message, running.node)
        )

    # The user's own patches can set any flag that the inventory leaves alone.
    patched = any(config.get(mode, "patches") for mode in (INIT, JOIN))
    for difference in process.against(running, config):
        path = difference.path
        (name, has, wanted) = kept.in_words(difference)
        found = spot(name, path, has, wanted)
        if path[0] == GATES and difference.wanted is None:
            yield found._replace(finding=replace(found.finding, file=None, line=None))
        elif path[0] == GATES:
            if difference.running != difference.wanted:
                yield found
        elif path[0] != ARGS or path[2] in config.args(component) or not patched:
            yield found
    if component == KUBELET and running.settings:
        # A zero that the inventory states is meant, unlike one in a file of kubeadm's.
        for path, value, had in values.differences(
            config.get(KUBELET, default={}), running.settings
        ):
            if value is not False and values.is_zero(value):
                yield spot(".".join(path), (KUBELET, *path), values.shown(had), values.shown(value))
    if (
        (runs := parse_version(running.version))
        and config.version
        and runs[:2] != config.version[:2]
    ):
        yield spot(
            VERSION, (CLUSTER, "kubernetesVersion"), str(runs), str(config.version), "the version"
        )


def config_maps(found: Config, wanted: Config) -> Iterator[Finding]:
    """The settings that no running component shows."""
    for name, top in (
        ("kubeadm-config", (CLUSTER,)),
        ("kubeadm-config", (GATES, KUBEADM)),
        ("kubeadm-config", (ARGS, "etcd")),
        (KUBE_PROXY, (KUBE_PROXY,)),
    ):
        if (KUBE_PROXY if name == KUBE_PROXY else API_SERVER) in found.unseen:
            continue
        for path, value, had in values.differences(wanted.get(*top, default={}), found.get(*top)):
            # kubeadm adds the port to an endpoint that has none.
            if path[0] != "kubernetesVersion" and not str(had).startswith(f"{value}:"):
                what = ".".join((*top[1:], *path))
                message = (
                    f"The ConfigMap {name} has {what} {settings.shown(path, had)}, "
                    f"and the inventory wants it {settings.shown(path, value)}."
                )
                yield _drift(wanted.place(*top, *path), what, message, None)
