"""The network plugin's manifests, read on the controller before any host changes."""

import http.client
import json
import re
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.findings import Finding
from ...module_utils.observe.inspection import Flannel, Manifest
from ...module_utils.observe.workloads import KINDS, Workload
from ..inventory.model import Cluster, Host
from ..model.config import dig
from ..rules import network

LARGEST = 32 << 20
_FLANNEL_PORTS = {"vxlan": 8472, "udp": 8285, "wireguard": 51820}


def _read(source: str, folder: str) -> bytes:
    if source.startswith(("http://", "https://")):
        with urllib.request.urlopen(source, timeout=30) as response:
            return bytes(response.read(LARGEST + 1))
    path = Path(source).expanduser()
    with (Path(folder, path) if Path(folder, path).exists() or not path.exists() else path).open(
        "rb"
    ) as file:
        return file.read(LARGEST + 1)


def _flannel_settings(objects: list[Any]) -> list[Any]:
    texts = (dig(found, "data", "net-conf.json") for found in objects)
    return [json.loads(text) for text in texts if text]


def _flannel_networks(objects: list[Any]) -> Iterator[str]:
    for settings in _flannel_settings(objects):
        yield from filter(None, (dig(settings, "Network"), dig(settings, "IPv6Network")))


def _flannel_port(objects: list[Any]) -> str:
    for settings in _flannel_settings(objects):
        if port := _FLANNEL_PORTS.get(str(dig(settings, "Backend", "Type"))):
            own = dig(settings, "Backend", "Port") or dig(settings, "Backend", "ListenPort")
            return f"{own or port}/udp"
    return ""


def _flannel(objects: list[Any]) -> Flannel | None:
    for found in objects:
        # Flags and variables alike: --iface-regex is also FLANNELD_IFACE_REGEX.
        text = str(dig(found, "spec", "template", "spec", "containers")).lower().replace("_", "-")
        if "kube-subnet-mgr" in text and (workload := next(_workloads([found]), None)):
            told = re.search(r"(--|flanneld-)(iface|public-ip|kube-annotation-prefix)", text)
            return Flannel(workload, _flannel_port(objects), bool(told))
    return None


def _workloads(objects: list[Any]) -> Iterator[Workload]:
    for found in objects:
        kind, name = dig(found, "kind"), dig(found, "metadata", "name")
        if kind in KINDS and name and dig(found, "apiVersion") == "apps/v1":
            yield Workload(kind, dig(found, "metadata", "namespace") or "default", name)
        elif kind == "List":
            yield from _workloads(dig(found, "items") or [])


def load(cluster: Cluster, host: Host, out: list[Finding]) -> list[Manifest]:
    place, found = host.place("network_manifests"), []
    if not host["network_manifests"]:
        message = "There is no network plugin, so nodes stay NotReady until you apply one. site does not wait for them."
        out.append(
            place.warning(
                "network-plugin",
                "none",
                message,
                "list its manifests in lockstep_network_manifests",
            )
        )
    for source in host["network_manifests"]:
        name = source.rpartition("@")[2].partition("?")[0]
        try:
            if len(data := _read(source, cluster.folder)) > LARGEST:
                raise ValueError(f"it is larger than {LARGEST >> 20} MiB")
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            # Only the shape matters here, so every scalar stays text.
            objects = [
                o for o in yaml.load_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) if o
            ]
            if not objects or not all(dig(o, "kind") for o in objects):
                raise ValueError("it is not a set of Kubernetes objects")
            served = list(filter(None, map(network.as_network, _flannel_networks(objects))))
        except (OSError, ValueError, yaml.YAMLError, http.client.HTTPException) as error:
            fix = "correct it; a path is read on the controller, relative to the inventory's folder"
            out.append(place.error("network-plugin", name, f"{name} cannot be read: {error}", fix))
            continue
        subnets = network.subnets(cluster.config, network.POD)
        if served and not subnets:
            message = (
                f"With no pod subnet, nodes get no range of their own, and Flannel in {name} exits."
            )
            fix = f"set lockstep_pod_subnet to {served[0]}"
            out.append(place.warning("network-plugin", name, message, fix))
        for pods in subnets if served else ():
            if not any(pods.network[0] in net and pods.network[-1] in net for net in served):
                message = f"Flannel in {name} serves {served[0]}, which does not hold {pods}: its pods would exit."
                fix = "save a copy, put the pod subnet into its net-conf.json, and list that file"
                out.append(place.error("network-plugin", name, message, fix))
        found.append(Manifest(name, text, list(_workloads(objects)), _flannel(objects)))
    return found
