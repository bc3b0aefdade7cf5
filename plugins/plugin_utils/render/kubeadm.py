"""A host's kubeadm file and patch. The command line and Ansible both get them from here."""

import copy
from typing import Any, NamedTuple

from ..inventory import kubelets
from ..inventory.model import Cluster, Host, Identity
from ..kubernetes.version import V1BETA3
from ..model.config import (
    ARGS_FIELDS,
    CLUSTER,
    CONTROL_PLANE,
    GATES_FIELDS,
    INIT,
    JOIN,
    KUBE_PROXY,
    KUBELET,
    Config,
    dig,
    plant,
)
from ..model.flags import ISSUER, OTHER_ISSUER
from ..rules.gates import word
from .templating import fill

CONFIG_FILE = "/etc/kubernetes/kubeadm.yaml"
PATCH_FOLDER = "/etc/kubernetes/patches"
PATCH_NAME = "kubeletconfiguration-lockstep+merge.yaml"
RESOLVER = "resolvConf"
# Where each document describes the node's own control plane.
_OWN_PLANE = {INIT: (), JOIN: ("controlPlane",)}


class Rendered(NamedTuple):
    config: str
    patch: str | None
    patch_folder: str

    def files(self) -> dict[str, str | None]:
        """Each path on the node with its text, or with None where no file must be."""
        return {CONFIG_FILE: self.config, f"{self.patch_folder}/{PATCH_NAME}": self.patch}


def flags(config: Config, component: str) -> dict[str, list[str]]:
    """A component's flags. The control plane gets its gates as exactly one of them."""
    found = config.args(component)
    if component in CONTROL_PLANE and (gates := config.gates(component)):
        found["feature-gates"] = [",".join(f"{name}={word(gates[name])}" for name in sorted(gates))]
    return found


def _extra_args(given: dict[str, list[str]], api: str) -> Any:
    first, *others = given.get(ISSUER, [""])
    if others and (api == V1BETA3 or first > min(others)):
        given = {**given, ISSUER: [first], OTHER_ISSUER: others}
    if api == V1BETA3:
        return {flag: values[-1] for flag, values in given.items()}
    return [{"name": flag, "value": value} for flag in sorted(given) for value in given[flag]]


def _document(
    config: Config, section: str, api: str, kubelet_flags: dict[str, list[str]]
) -> dict[str, Any]:
    document: dict[str, Any] = copy.deepcopy(config.get(section, default={}))
    for path, component in ARGS_FIELDS.items():
        given = kubelet_flags if component == KUBELET else flags(config, component)
        if path[0] == section and given:
            plant(document, path[1:], _extra_args(given, api))
    for path, component in GATES_FIELDS.items():
        if path[0] == section and config.gates(component):
            plant(document, path[1:], config.gates(component))
    return document


def kubelet_patch(cluster: Cluster, config: Config) -> dict[str, Any]:
    """Where a node's kubelet differs from the cluster's. A join ignores a local KubeletConfiguration."""
    return kubelets.patch(cluster.kubelet, kubelets.document(config))


def _node_patch(cluster: Cluster, config: Config, identity: Identity) -> dict[str, Any]:
    own = {} if identity.resolver is None else {RESOLVER: identity.resolver}
    return own | kubelet_patch(cluster, config)


def documents(
    cluster: Cluster, host: Host, identity: Identity, mode: str
) -> dict[str, dict[str, Any]]:
    """The documents of a host's file, by section, without their headings."""
    config = host.configs[mode]
    api = cluster.version.kubeadm_api
    node_ip = {"node-ip": [",".join(identity.addresses)]} if identity.addresses else {}
    node = _document(config, mode, api, config.args(KUBELET) | node_ip)
    if identity.name:
        plant(node, ("nodeRegistration", "name"), identity.name)
    if host.control_plane or host.taints:
        plant(node, ("nodeRegistration", "taints"), [taint.as_json() for taint in host.taints])
    if mode == JOIN and not host.control_plane:
        node.pop("controlPlane", None)
    elif identity.address:
        plant(node, (*_OWN_PLANE[mode], "localAPIEndpoint", "advertiseAddress"), identity.address)
    elif mode == JOIN:
        node.setdefault("controlPlane", {})
    if _node_patch(cluster, config, identity) and not dig(node, "patches", "directory"):
        plant(node, ("patches", "directory"), PATCH_FOLDER)
    if mode == JOIN:
        return {JOIN: node}
    found = {
        INIT: node,
        CLUSTER: _document(config, CLUSTER, api, {}),
        KUBELET: dict(cluster.kubelet),
    }
    if KUBE_PROXY in config.components:
        found[KUBE_PROXY] = _document(config, KUBE_PROXY, api, {})
    return found


def offline(cluster: Cluster, host: Host) -> Rendered:
    """A host's files as the inventory alone decides them."""
    return render(cluster, host, host.offline_identity, cluster.offline_mode(host))


def render(
    cluster: Cluster, host: Host, identity: Identity, mode: str, certificate_key: str = ""
) -> Rendered:
    """`certificate_key` is only for the passing copies that a control-plane join needs."""
    found = documents(cluster, host, identity, mode)
    if certificate_key:
        plant(found[mode], (*_OWN_PLANE[mode], "certificateKey"), certificate_key)
    api = cluster.version.kubeadm_api
    text = "---\n".join(
        fill(f"{name}.yaml", api=api, document=body) for name, body in found.items()
    )
    patch = _node_patch(cluster, host.configs[mode], identity)
    folder = str(dig(found[mode], "patches", "directory", default=PATCH_FOLDER))
    return Rendered(text, fill("kubelet-patch.yaml", document=patch) if patch else None, folder)
