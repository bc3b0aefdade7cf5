"""Finding every instance of the five components, and asking each what it runs with."""

from __future__ import annotations

import contextlib
import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..commands import parse_flags
from ..kube.client import Api, ApiError, Client, checked, path_of, reason
from ..kube.streams import FAILURES, Tls, authority, exchange, without_password
from ..kube.tunnel import forward
from . import samples
from .membership import CONTROL_PLANE_LABEL
from .observed import (
    API_SERVER,
    CONFIGURATION,
    KUBE_PROXY,
    KUBELET,
    METRICS,
    PORT_FORWARD,
    SECURE_PORTS,
    Instance,
    Node,
    Observed,
)
from .overview import HELD

SYSTEM = "kube-system"
_PODS = f"/api/v1/namespaces/{SYSTEM}/pods"
_REACHED_ON_LOOPBACK = ("", "0.0.0.0", "::", "127.0.0.1", "::1")


def read_node(item: Mapping[str, Any]) -> Node:
    status = item.get("status", {})
    ready: Mapping[str, str] = next(
        (c for c in status.get("conditions", ()) if c["type"] == "Ready"), {}
    )
    taints = item.get("spec", {}).get("taints", ())
    return Node(
        item["metadata"]["name"],
        "" if ready.get("status") == "True" else ready.get("message") or "it has not reported",
        item["metadata"].get("labels", {}),
        [f"{t['key']}={t.get('value', '')}:{t['effect']}" for t in taints],
        [entry["address"] for entry in status.get("addresses", ())],
        status.get("nodeInfo", {}).get("kubeletVersion", ""),
        status.get("nodeInfo", {}).get("containerRuntimeVersion", ""),
        cordoned=bool(item.get("spec", {}).get("unschedulable")),
        held=item["metadata"].get("annotations", {}).get(HELD, ""),
    )


def _from_pod(pod: Mapping[str, Any], component: str) -> Instance:
    containers = pod["spec"]["containers"]
    container = next((c for c in containers if c["name"] == component), containers[0])
    tag = re.search(r":(v\d[^:@/]*)(@|$)", container.get("image", ""))
    return Instance(
        pod["spec"].get("nodeName", ""),
        component,
        tag[1] if tag else "",
        pod["metadata"]["name"],
        flags=parse_flags([*container.get("command", ()), *container.get("args", ())]),
        environment={
            entry["name"]: without_password(entry.get("value", ""))
            for entry in container.get("env", ())
            if entry["name"].upper() in ("HTTPS_PROXY", "NO_PROXY")
        },
    )


def control_plane(client: Client, nodes: Sequence[Node]) -> list[Instance]:
    """They are sent our credentials, so only static pods count, and only on a node with the
    control plane's label, which a kubelet cannot give to itself."""
    labelled = {node.name for node in nodes if CONTROL_PLANE_LABEL in node.labels}
    found = {}
    for pod in client.each(_PODS, labelSelector=f"component in ({','.join(SECURE_PORTS)})"):
        if "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {}):
            instance = _from_pod(pod, pod["metadata"]["labels"]["component"])
            if instance.node not in labelled:
                instance.error = f"its node lacks the label {CONTROL_PLANE_LABEL}"
            found[instance.node, instance.component] = instance
    return [
        found.get((node, component)) or Instance(node, component, error="it has no static pod")
        for component in SECURE_PORTS
        for node in sorted(labelled | {node for node, _ in found}) or [""]
    ]


def unlisted_control_plane(error: str) -> list[Instance]:
    return [Instance("", component, error=error) for component in SECURE_PORTS]


def kube_proxies(client: Client, nodes: Sequence[Node]) -> Iterator[Instance]:
    """None where the network plugin replaces kube-proxy."""
    found: dict[str, Instance] = {}
    for pod in client.each(_PODS, labelSelector=f"k8s-app={KUBE_PROXY}"):
        instance = _from_pod(pod, KUBE_PROXY)
        if instance.node and not (
            instance.node in found and "deletionTimestamp" in pod["metadata"]
        ):
            found[instance.node] = instance
    yield from found.values()
    daemons = client.find(f"/apis/apps/v1/namespaces/{SYSTEM}/daemonsets/{KUBE_PROXY}")
    if daemons and daemons.get("status", {}).get("desiredNumberScheduled", 0) > len(found):
        selector = daemons["spec"]["template"]["spec"].get("nodeSelector", {})
        for node in nodes:
            if node.name not in found and selector.items() <= node.labels.items():
                yield Instance(node.name, KUBE_PROXY, error="it has no pod")


def take(instance: Instance, source: str, get: Callable[[str], bytes]) -> None:
    """Fill an instance in from its own /metrics and /configz, however those are reached."""
    metrics = get("/metrics")
    instance.version = samples.version(metrics) or instance.version
    if instance.component == API_SERVER:
        instance.admission = samples.admission(metrics)
    instance.gates = samples.gates(metrics)
    if not instance.gates:
        raise OSError("its metrics list no gates")
    instance.source = source
    instance.error = ""
    if instance.component in (KUBELET, KUBE_PROXY):
        with contextlib.suppress(ApiError, AttributeError, *FAILURES):
            (settings,) = json.loads(get("/configz")).values()
            instance.settings = settings if isinstance(settings, dict) else None


def _take_vitals(instance: Instance, get: Callable[[str], bytes], certificate: bytes) -> None:
    instance.certificate = ssl.DER_cert_to_PEM_cert(certificate) if certificate else ""
    try:
        get("/readyz")
    except ApiError as error:
        if error.status in (401, 403):
            raise
        instance.unready = error.brief


def _take_directly(instance: Instance, client: Client, seconds: float) -> None:
    def get(path: str) -> bytes:
        return client.raw(path, seconds)

    take(instance, METRICS, get)
    stream = client.open(time.monotonic() + seconds)
    stream.wire.hang_up()
    _take_vitals(instance, get, stream.certificate if isinstance(stream, Tls) else b"")


def proxy_metrics(config: str) -> tuple[str, int]:
    """The address and port of kube-proxy's metrics, from its configuration."""
    fields = dict(re.findall(r"""(?m)^(\w+): *["']?([^\s"']*)""", config))
    bound = fields.get("metricsBindAddress", "")
    match = re.fullmatch(r"(?:\[(.*)\]|([\d.]*)):(\d+)", bound)
    address, port = (match[1] or match[2], int(match[3])) if match else (bound, 10249)
    return address or ("::1" if ":" in fields.get("bindAddress", "") else "127.0.0.1"), port


@contextlib.contextmanager
def _noting_errors(instance: Instance, seconds: float) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        instance.error = error.brief
        instance.status = error.status
    except FAILURES as error:
        instance.error = reason(error, seconds)


def ask_kubelet(api: Api, instance: Instance, seconds: float) -> None:
    """Fill a kubelet's instance in, through the API server. What goes wrong becomes its error."""
    relay = path_of("/api/v1/nodes", instance.node, "proxy")
    with _noting_errors(instance, seconds):
        take(instance, METRICS, lambda path: api.raw(relay + path, seconds))


class ComponentReader:
    def __init__(self, client: Client, observed: Observed, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._one_api_server = sum(i.component == API_SERVER for i in observed.instances) == 1
        port = proxy_metrics(observed.config_maps.get(KUBE_PROXY, ""))[1]
        self._ports = {**SECURE_PORTS, KUBE_PROXY: port}

    def _port(self, instance: Instance) -> int:
        return int((instance.flags or {}).get("secure-port", [self._ports[instance.component]])[-1])

    def _take_forwarded(self, instance: Instance, seconds: float) -> None:
        client = self._client
        port = self._port(instance)
        with forward(client, SYSTEM, instance.pod, port, seconds) as tunnel:
            # The tunnel is verified, and ends on the component's own host.
            secure = instance.component != KUBE_PROXY
            stream = Tls(tunnel, client.tls_to_self_signed, "localhost") if secure else tunnel
            headers = (("Host", f"localhost:{port}"), *(client.access.headers if secure else ()))

            def get(path: str) -> bytes:
                return checked(exchange(stream, "GET", path, headers), path).body

            take(instance, PORT_FORWARD, get)
            if instance.component == API_SERVER and isinstance(stream, Tls):
                _take_vitals(instance, get, stream.certificate)

    def _ask_api_server(self, instance: Instance) -> None:
        # Its metrics are megabytes.
        seconds = 3 * self._seconds
        client = self._client
        bound = (instance.flags or {}).get("bind-address", [""])[-1]
        if self._one_api_server:
            _take_directly(instance, client, seconds)
        elif instance.error:
            return
        elif bound not in _REACHED_ON_LOOPBACK:
            server = f"https://{authority(bound, self._port(instance))}"
            with Client(replace(client.access, server=server, server_name=""), seconds) as direct:
                _take_directly(instance, direct, seconds)
        else:
            self._take_forwarded(instance, seconds)

    def ask(self, instance: Instance) -> None:
        """Fills the instance in. What goes wrong becomes its error."""
        with _noting_errors(instance, self._seconds):
            if instance.component == KUBELET:
                ask_kubelet(self._client, instance, self._seconds)
            elif instance.component == API_SERVER:
                self._ask_api_server(instance)
            elif not instance.error:
                self._take_forwarded(instance, self._seconds)
        if not instance.source and instance.pod and instance.component in SECURE_PORTS:
            instance.source = CONFIGURATION
