"""A running kubeadm cluster as import reads it: its ConfigMaps as files, and its nodes as hosts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.commands import parse_flags
from ...module_utils.findings import Finding, Refusal
from ...module_utils.kube import configmaps
from ...module_utils.kube.client import NODES, SYSTEM, Client
from ...module_utils.observe.membership import CONTROL_PLANE_LABEL, STATIC_PODS, fingerprint
from ...module_utils.observe.observed import Instance
from ..files.importer import Node, Running
from ..inventory.compose import CONTAINERD_SOCKET
from ..inventory.model import CONTROL_PLANE_TAINT
from ..model.config import (
    API_SERVER,
    ARGS,
    INIT,
    KINDS,
    KUBELET,
    SKIP_KUBE_PROXY,
    Config,
    dig,
    plant,
)
from ..model.located import Place, listing
from . import process, settings

Object = Mapping[str, Any]
_SOCKETS = {"cri-o": "unix:///var/run/crio/crio.sock", "docker": "unix:///var/run/cri-dockerd.sock"}


def _named(client: Client, path: str, name: str) -> Object | None:
    return next(iter(client.list(path, fieldSelector=f"metadata.name={name}")), None)


def _node(node: Object, api_server: settings.Settings) -> Node:
    name = node["metadata"]["name"]
    status = node.get("status", {})
    addresses = [a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP"]
    # A dual-stack node has one of each family.
    addresses = list({":" in address: address for address in reversed(addresses)}.values())[::-1]
    advertised = api_server.get((ARGS, API_SERVER, "advertise-address"), addresses)[:1]
    addresses = addresses if addresses[:1] == advertised else advertised
    control_plane = bool(api_server) or CONTROL_PLANE_LABEL in node["metadata"].get("labels", {})
    reserved = any(
        t["key"] == CONTROL_PLANE_TAINT.key for t in dig(node, "spec", "taints", default=())
    )
    own = {"node_name": name, "node_address": addresses[0] if len(addresses) == 1 else addresses}
    return Node(
        name, control_plane, not (control_plane and reserved), next(iter(addresses), None), own
    )


def _socket(node: Object) -> str:
    runtime = dig(node, "status", "nodeInfo", "containerRuntimeVersion", default="").partition(":")[
        0
    ]
    noted = dig(node, "metadata", "annotations", "kubeadm.alpha.kubernetes.io/cri-socket")
    socket = str(noted or _SOCKETS.get(runtime, CONTAINERD_SOCKET))
    return CONTAINERD_SOCKET if socket.endswith("/run/containerd/containerd.sock") else socket


def _hand_edits(cluster: str, pods: Mapping[tuple[str, str], list[str]]) -> Iterator[Finding]:
    config = Config()
    for path, value in settings.of_cluster(cluster).items():
        plant(config.values, path, value)
    for (node, component), words in pods.items():
        if found := process.against(Instance(node, component, flags=parse_flags(words)), config):
            lines = process.described(found)
            message = f"{component} differs from kubeadm-config (running -> inventory): {lines}."
            fix = "put what you want to keep into the inventory"
            yield replace(
                Place().warning("hand-edit", f"{node}/{component}", message, fix), host=node
            )


def _oddities(nodes: Sequence[Object], version: object) -> Iterator[Finding]:
    if behind := [
        n["metadata"]["name"]
        for n in nodes
        if dig(n, "status", "nodeInfo", "kubeletVersion") != version
    ]:
        message = f"The cluster is at {version}, but the kubelet on {listing(behind)} is not, and site would refuse."
        yield Place().warning(
            "import-differs", "kubeletVersion", message, "finish the upgrade first"
        )
    if odd := [node["metadata"]["name"] for node in nodes if _socket(node) != _socket(nodes[0])]:
        message = f"An inventory has one criSocket, but {listing(odd)} has another than {_socket(nodes[0])}."
        yield Place().warning(
            "import-differs", "criSocket", message, "move all nodes to one runtime first"
        )


def read(client: Client) -> tuple[dict[str, str], Running]:
    """The kubeadm documents, by a name for each, and the rest."""
    maps = f"{SYSTEM}/configmaps"
    texts = {
        name: dig(_named(client, maps, name), "data", key) for name, key in configmaps.KEYS.items()
    }
    if not (cluster := settings.load(texts[configmaps.CLUSTER] or "")):
        raise Refusal(
            f"{client.server} has no ConfigMap kubeadm-config, so kubeadm did not make it.",
            "check the kubeconfig and its context",
        )
    if not _named(client, "/apis/apps/v1/namespaces/kube-system/daemonsets", "kube-proxy"):
        texts[configmaps.PROXY] = None
    commands = {
        (pod["spec"]["nodeName"], component): settings.command(pod)
        for pod in client.list(f"{SYSTEM}/pods", labelSelector="tier=control-plane")
        if (component := pod["metadata"]["labels"].get("component")) in STATIC_PODS
    }
    pods = {key: settings.of_flags(key[1], words) for key, words in commands.items()}
    objects = client.list(NODES)
    nodes = [_node(node, pods.get((node["metadata"]["name"], API_SERVER), {})) for node in objects]
    if not (first := next((node for node in nodes if node.control_plane), None)):
        raise Refusal(
            f"{client.server} has no control-plane node.", "import its kubeadm files in its place"
        )
    port = int(
        pods.get((first.name, API_SERVER), {}).get((ARGS, API_SERVER, "secure-port"), [6443])[-1]
    )
    registration = {"criSocket": _socket(objects[0])}
    endpoint = {"localAPIEndpoint": {"bindPort": port}}
    init = {
        "apiVersion": cluster.get("apiVersion"),
        "kind": KINDS[INIT],
        "nodeRegistration": registration,
        **endpoint,
    }
    init |= {} if texts[configmaps.PROXY] else {"skipPhases": [SKIP_KUBE_PROXY]}
    join = (
        {"nodeRegistration": registration} if registration["criSocket"] != CONTAINERD_SOCKET else {}
    ) | ({"controlPlane": endpoint} if port != 6443 else {})
    variables: dict[str, Any] = {
        "cluster_ca": fingerprint(
            dig(_named(client, maps, "kube-root-ca.crt"), "data", "ca.crt") or client.ca
        ),
        "join_configuration": join,
    }
    if (driver := dig(settings.load(texts[configmaps.KUBELET] or ""), "cgroupDriver")) not in (
        None,
        "systemd",
    ):
        variables[f"{KUBELET}_configuration"] = {"cgroupDriver": driver}
    documents = {f"configmap/{name}": text for name, text in texts.items() if text}
    findings = [
        *_hand_edits(texts[configmaps.CLUSTER], commands),
        *_oddities(objects, cluster.get("kubernetesVersion")),
    ]
    nodes.sort(key=lambda node: not node.control_plane)
    return documents | {f"node/{first.name}": json.dumps(init)}, Running(nodes, variables, findings)
