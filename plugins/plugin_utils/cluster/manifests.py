"""The network plugin's manifests, read on the controller before any host changes."""

import http.client
import json
import re
import urllib.request
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.findings import Finding
from ...module_utils.observe.inspection import Flannel, Manifest
from ...module_utils.observe.workloads import KINDS, Workload
from ..inventory.model import Cluster, Host
from ..model.config import dig
from ..model.located import Place
from ..rules import network
from . import charts

CODE = "network-plugin"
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


def _flannel_networks(settings: list[Any]) -> Iterator[network.Network]:
    for own in settings:
        given = filter(None, (dig(own, "Network"), dig(own, "IPv6Network")))
        yield from filter(None, map(network.as_network, given))


def _flannel_port(settings: list[Any]) -> str:
    for backend in (dig(own, "Backend") for own in settings):
        if port := _FLANNEL_PORTS.get(str(dig(backend, "Type"))):
            return f"{dig(backend, 'Port') or dig(backend, 'ListenPort') or port}/udp"
    return ""


def _flannel(objects: list[Any], settings: list[Any], namespace: str) -> Flannel | None:
    for found in objects:
        # Flags and variables alike: --iface-regex is also FLANNELD_IFACE_REGEX.
        text = str(dig(found, "spec", "template", "spec", "containers")).lower().replace("_", "-")
        if "kube-subnet-mgr" in text and (workload := next(_workloads([found], namespace), None)):
            told = re.search(r"(--|flanneld-)(iface|public-ip|kube-annotation-prefix)", text)
            return Flannel(workload, _flannel_port(settings), bool(told))
    return None


def _workloads(objects: list[Any], namespace: str) -> Iterator[Workload]:
    for found in objects:
        kind = dig(found, "kind")
        name = dig(found, "metadata", "name")
        if kind in KINDS and name and dig(found, "apiVersion") == "apps/v1":
            yield Workload(kind, dig(found, "metadata", "namespace") or namespace, name)
        elif kind == "List":
            yield from _workloads(dig(found, "items") or [], namespace)


def _against_subnets(
    cluster: Cluster, name: str, settings: list[Any], place: Place
) -> Iterator[Finding]:
    served = list(_flannel_networks(settings))
    subnets = network.subnets(cluster.config, network.POD)
    if served and not subnets:
        message = (
            f"With no pod subnet, nodes get no range of their own, and Flannel in {name} exits."
        )
        yield place.warning(CODE, name, message, f"set lockstep_pod_subnet to {served[0]}")
    for pods in subnets if served else ():
        if not any(pods.network[0] in net and pods.network[-1] in net for net in served):
            message = f"Flannel in {name} serves {served[0]}, which does not hold {pods}: its pods would exit."
            fix = "put the pod subnet into the chart's podCidr, or into net-conf.json in a copy of the manifest"
            yield place.error(CODE, name, message, fix)


def _examined(cluster: Cluster, manifest: Manifest, place: Place, out: list[Finding]) -> Manifest:
    """With the workloads among its objects. Only the shape matters here, so every scalar stays text."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    objects = [found for found in yaml.load_all(manifest.text, loader) if found]
    if not objects or not all(dig(found, "kind") for found in objects):
        raise ValueError("it is not a set of Kubernetes objects")
    settings = [
        json.loads(text) for found in objects if (text := dig(found, "data", "net-conf.json"))
    ]
    out += _against_subnets(cluster, manifest.name, settings, place)
    namespace = manifest.chart.namespace if manifest.chart else "default"
    workloads = list(_workloads(objects, namespace))
    return replace(manifest, workloads=workloads, flannel=_flannel(objects, settings, namespace))


def _of_files(cluster: Cluster, host: Host, out: list[Finding]) -> Iterator[Manifest]:
    place = host.place("network_manifests")
    for source in host.settings.network_manifests:
        name = source.rpartition("@")[2].partition("?")[0]
        try:
            if len(data := _read(source, cluster.folder)) > LARGEST:
                raise ValueError(f"it is larger than {LARGEST >> 20} MiB")
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            yield _examined(cluster, Manifest(name, text), place, out)
        except (OSError, ValueError, yaml.YAMLError, http.client.HTTPException) as error:
            fix = "correct it; a path is read on the controller, relative to the inventory's folder"
            out.append(place.error(CODE, name, f"{name} cannot be read: {error}", fix))


def _of_charts(cluster: Cluster, host: Host, out: list[Finding]) -> Iterator[Manifest]:
    """What helm renders can differ each time, as with certificates, so only the inputs are kept."""
    place = host.place("network_charts")
    for wanted in host.settings.network_charts:
        try:
            chart, text = charts.load(cluster, wanted)
            found = _examined(
                cluster, Manifest(f"chart {wanted.name}", text, chart=chart), place, out
            )
            yield replace(found, text=chart.description)
        except (OSError, ValueError, yaml.YAMLError) as error:
            fix = "correct it, until `helm template` passes on the controller"
            out.append(
                place.error(
                    CODE, wanted.name, f"The chart {wanted.name} cannot be used: {error}", fix
                )
            )


def load(cluster: Cluster, host: Host, out: list[Finding]) -> list[Manifest]:
    if not host.has_network_plugin:
        message = "There is no network plugin, so nodes stay NotReady until you apply one. site does not wait for them."
        fix = "list its manifests in lockstep_network_manifests, or its chart in lockstep_network_charts"
        out.append(host.place("network_manifests").warning(CODE, "none", message, fix))
    # A manifest may have objects of a kind that a chart brings.
    return [*_of_charts(cluster, host, out), *_of_files(cluster, host, out)]
