"""A simulated cluster on loopback, for what no lab can hold: a thousand nodes, or nodes that hang.

It answers over real TLS, HTTP and WebSockets, with metrics of a real kubelet's size.
"""

import base64
import contextlib
import gzip
import hashlib
import http.server
import json
import re
import select
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..plugins.module_utils.kube.configmaps import BACKED_UP
from ..plugins.plugin_utils.compare.process import KUBEADMS_OWN
from ..plugins.plugin_utils.kubernetes import catalogue
from ..plugins.plugin_utils.kubernetes.version import parse_version
from ..plugins.plugin_utils.model.config import API_SERVER, CONTROL_PLANE, KUBE_PROXY, KUBELET
from . import pki

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, *_: Any) -> None:
        pass

    def answer(self, body: Any, status: int = 200, **headers: str) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content_Length": str(len(data))}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def _send(self, channel: int, data: bytes) -> None:
        size = len(data) + 1
        length = bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2)
        self.connection.sendall(b"\x82" + length + bytes([channel]) + data)

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return data

    def forward(self, port: int, connect: Callable[[], socket.socket]) -> None:
        """The kubelet's end of a port-forward."""
        key = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_GUID).encode())
        accept, self.close_connection = base64.b64encode(key.digest()).decode(), True
        self.answer(
            b"", 101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept
        )
        self.wfile.flush()
        for channel in (0, 1):
            self._send(channel, port.to_bytes(2, "little"))
        try:
            far = connect()
        except ConnectionRefusedError:
            self._send(1, b"error forwarding port: connect: connection refused")
            return
        with far:
            while True:
                if far in select.select([self.connection, far], [], [])[0]:
                    if not (data := far.recv(32768)):
                        return
                    self._send(0, data)
                else:
                    size = self._receive(2)[1] & 127
                    size = int.from_bytes(self._receive(2)) if size == 126 else size
                    mask, payload = self._receive(4), self._receive(size)
                    far.sendall(bytes(b ^ mask[i % 4] for i, b in enumerate(payload))[1:])


def handle(handler: type[Handler], plain: socket.socket, tls: ssl.SSLContext | None) -> None:
    with contextlib.suppress(OSError), tls.wrap_socket(plain, True) if tls else plain as connection:
        handler(connection, ("", 0), None)  # type: ignore[arg-type]


@contextlib.contextmanager
def serving(handler: type[Handler], tls: ssl.SSLContext) -> Iterator[int]:
    """Gives the port."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 512

        def finish_request(self, request: Any, _: Any) -> None:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handle(handler, request, tls)

    with Server(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@cache
def _metrics(component: str, version: str, gates: tuple[tuple[str, bool], ...]) -> bytes:
    parsed = parse_version(version)
    assert parsed
    on = catalogue.effective(parsed.minor, component, dict(gates))
    size = {KUBELET: 2000, API_SERVER: 30000}.get(component, 500)
    lines = [
        f'a_duration_seconds_bucket{{operation="operation-{n // 12}",le="0.{n % 12}"}} {n}'
        for n in range(size)
    ]
    lines += [f'kubernetes_build_info{{git_version="{version}",major="1"}} 1']
    lines += [f'kubernetes_feature_enabled{{name="{n}",stage=""}} {int(v)}' for n, v in on.items()]
    return gzip.compress("\n".join([*lines, ""]).encode())


@dataclass
class Cluster:
    """Nodes cp1... and w1... Settings that differ are keyed by node and component."""

    workers: int = 2
    control_planes: int = 1
    gates: dict[str, bool] = field(default_factory=lambda: {"InPlacePodVerticalScaling": True})
    version: str = "v1.32.3"
    own_gates: dict[tuple[str, str], dict[str, bool]] = field(default_factory=dict)
    own_versions: dict[tuple[str, str], str] = field(default_factory=dict)
    own_flags: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    hanging: frozenset[str] = frozenset()
    latency: float = 0
    # A pattern of paths, and the status and message that they get in place of their answer.
    refused: dict[str, tuple[int, str]] = field(default_factory=dict)
    # Whether the first request for each kubelet's metrics gets a 429.
    busy: bool = False
    backed_up: bool = True
    # Changes each node and pod before it is listed.
    tweak: Callable[[dict[str, Any]], object] = bool
    requests: Counter[str] = field(default_factory=Counter)

    @property
    def names(self) -> list[str]:
        sizes = {"cp": self.control_planes, "w": self.workers}
        return [f"{kind}{n + 1}" for kind, size in sizes.items() for n in range(size)]

    def _gates(self, node: str, component: str) -> dict[str, bool]:
        return self.own_gates.get((node, component), self.gates)

    def _version(self, node: str, component: str) -> str:
        return self.own_versions.get((node, component), self.version)

    def node(self, name: str) -> dict[str, Any]:
        role = {"node-role.kubernetes.io/control-plane": ""} if name.startswith("cp") else {}
        images = [
            {"names": [f"registry.test/app-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(50)
        ]
        info = {
            "kubeletVersion": self._version(name, KUBELET),
            "containerRuntimeVersion": "containerd://1.7.24",
        }
        status = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": info,
            "images": images,
        }
        return {
            "kind": "Node",
            "metadata": {"name": name, "labels": role},
            "spec": {},
            "status": status,
        }

    def pod(self, node: str, component: str) -> dict[str, Any]:
        flags = [
            f"--{flag}={value}" for flag, value in KUBEADMS_OWN.get(component, {}).items() if value
        ]
        flags += (
            [f"--feature-gates={_flag(self._gates(node, component))}"]
            if component != KUBE_PROXY
            else []
        )
        container = {
            "name": component,
            "image": f"registry.k8s.io/{component}:{self._version(node, component)}",
            "command": [component, *flags, *self.own_flags.get((node, component), ())],
        }
        metadata = {
            "name": f"{component}.{node}",
            "labels": {"component": component},
            "annotations": {"kubernetes.io/config.mirror": "0"},
        }
        return {
            "kind": "Pod",
            "metadata": metadata,
            "spec": {"nodeName": node, "containers": [container]},
        }

    def config_map(self, name: str) -> dict[str, Any]:
        args = {"extraArgs": [{"name": "feature-gates", "value": _flag(self.gates)}]}
        cluster = {
            **dict.fromkeys(("apiServer", "controllerManager", "scheduler"), args),
            "kubernetesVersion": self.version,
            "clusterName": "kubernetes",
            "controlPlaneEndpoint": "api.example.com:6443",
            "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/12"},
        }
        key = {"kubeadm-config": "ClusterConfiguration", "kubelet-config": "kubelet"}.get(
            name, "config.conf"
        )
        notes = {BACKED_UP: str(int(time.time()))} if self.backed_up else {}
        return {
            "metadata": {"annotations": notes},
            "data": {
                key: json.dumps(
                    cluster if name == "kubeadm-config" else {"featureGates": self.gates}
                )
            },
        }

    def component(self, handler: Handler, node: str, component: str) -> None:
        time.sleep(3600 if node in self.hanging else self.latency)
        gates = self._gates(node, component)
        if handler.path.endswith("/configz"):
            handler.answer({component: {"featureGates": gates, "cgroupDriver": "systemd"}})
        else:
            metrics = _metrics(component, self._version(node, component), tuple(gates.items()))
            handler.answer(metrics, Content_Encoding="gzip")

    def _page(
        self, query: dict[str, str], items: list[Any], make: Callable[..., dict[str, Any]]
    ) -> Any:
        end = (start := int(query.get("continue", 0))) + int(query["limit"])
        made = [make(*item) for item in items[start:end]]
        for item in made:
            self.tweak(item)
        return {"items": made, "metadata": {"continue": str(end) if end < len(items) else ""}}

    def listing(self, path: str, query: dict[str, str]) -> Any:
        if path == "/api/v1/nodes":
            return self._page(query, [(name,) for name in self.names], self.node)
        if path.endswith("/pods") and KUBE_PROXY in query["labelSelector"]:
            return self._page(query, [(name, KUBE_PROXY) for name in self.names], self.pod)
        if path.endswith("/pods"):
            leaders = self.names[: self.control_planes]
            return self._page(query, [(n, c) for n in leaders for c in CONTROL_PLANE], self.pod)
        if "/daemonsets/" in path:
            return {
                "spec": {"template": {"spec": {}}},
                "status": {"desiredNumberScheduled": len(self.names)},
            }
        return self.config_map(path.rpartition("/")[2]) if "/configmaps/" in path else {"items": []}

    def _inside(self, node: str, component: str, tls: ssl.SSLContext) -> socket.socket:
        near, far = socket.socketpair()
        handler = type("Pod", (Handler,), {"do_GET": lambda h: self.component(h, node, component)})
        arguments = handler, far, None if component == KUBE_PROXY else tls
        threading.Thread(target=handle, args=arguments, daemon=True).start()
        return near

    def api(self, handler: Handler, tls: ssl.SSLContext) -> None:
        url = urlsplit(handler.path)
        path, query = url.path, dict(parse_qsl(url.query))
        self.requests[path] += 1
        if refusal := next(
            (r for pattern, r in self.refused.items() if re.search(pattern, path)), None
        ):
            handler.answer({"message": refusal[1]}, refusal[0])
        elif self.busy and path.endswith("/proxy/metrics") and self.requests[path] == 1:
            handler.answer({}, 429, Retry_After="0")
        elif path == "/metrics":
            self.component(handler, "cp1", API_SERVER)
        elif "/proxy/" in path:
            self.component(handler, path.split("/")[4], KUBELET)
        elif path.endswith("/portforward"):
            time.sleep(self.latency)
            component, node = path.split("/")[6].split(".")
            handler.forward(int(query["ports"]), lambda: self._inside(node, component, tls))
        else:
            time.sleep(self.latency)
            handler.answer(self.listing(path, query))

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[Path]:
        """Gives a kubeconfig."""
        ca = pki.issue("CN=kubernetes")
        tls = pki.issue("CN=kube-apiserver", ca, ["127.0.0.1"]).serving()
        with serving(type("Api", (Handler,), {"do_GET": lambda h: self.api(h, tls)}), tls) as port:
            authority = {"certificate-authority-data": base64.b64encode(ca.pem.encode()).decode()}
            path = folder / "simulated.conf"
            path.write_text(
                json.dumps(kubeconfig(f"https://127.0.0.1:{port}", {"token": "t"}, **authority))
            )
            yield path


def _flag(gates: dict[str, bool]) -> str:
    return ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())


def kubeconfig(server: str, user: dict[str, Any], **cluster: Any) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "test", "user": user}],
    }
