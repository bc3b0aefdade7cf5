"""The simulated cluster's API on the loopback, for the audit: real TLS, port-forwards and metrics of a real size."""

import contextlib
import functools
import gzip
import json
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import wire
from ansible_collections.lockstep.kubeadm.tools import pki

from . import api
from .cluster import Cluster
from .host import API, KUBELET, KUBELET_CONFIG, KUBELET_FLAGS, STATIC_PODS, documents
from .kubeadm_files import dump, encoded
from .procedures import GATE

_LINES_OF_METRICS = {KUBELET: 2000, API: 30000}
_PLAIN_PORTS = (2381, 10249)
_IMAGES = [{"names": [f"registry.test/app-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(50)]


def _join_like(model, name):
    """Far quicker than `site`, and the same to all that reads only the API."""
    host = model.world.add(name)
    host.packages = dict(model.packages)
    for path in (KUBELET_CONFIG, KUBELET_FLAGS, *model.files.below("/var/lib/kubelet/pki")[1:]):
        host.files.put(path, model.files.text(path).replace(model.address, host.address))
    for path in ("/etc/kubernetes/kubelet.conf", "/etc/kubernetes/pki/ca.crt"):
        host.files.put(path, model.files.text(path))
    host.start_unit("containerd")
    host.start_unit(KUBELET)


@functools.cache
def _made(control_planes, gates):
    names = [f"cp{number + 1}" for number in range(control_planes)]
    cluster = Cluster.of_fresh_hosts([*names, "w1"], feature_gates=dict.fromkeys(gates, True))
    cluster.succeed("site")
    cluster.succeed("backup")
    return cluster


def healthy(workers=2, control_planes=1, gates=(GATE,)):
    """Return a cluster with those gates on, which has been backed up."""
    cluster = _made(control_planes, gates).copy()
    for number in range(2, workers + 1):
        _join_like(cluster.world.hosts["w1"], f"w{number}")
        cluster.hosts.append(f"w{number}")
    cluster.world.rest()
    return cluster


def change_by_hand(cluster, name, component, gates=None, version=None, flags=()):
    """One process runs with other settings than its fellows."""
    process = cluster.world.hosts[name].processes[component]
    process.version = version or process.version
    process.argv = [*process.argv, *flags]
    if gates is not None and process.config:
        process.config = dump(documents(process.config)[0] | {"featureGates": gates})
    elif gates is not None:
        listed = ",".join(f"{gate}={json.dumps(on)}" for gate, on in gates.items())
        others = [word for word in process.argv if not word.startswith("--feature-gates=")]
        process.argv = [*others, f"--feature-gates={listed}"]
    cluster.world.stir()
    cluster.world.rest()


def _mirror_pod(host, component):
    process = host.processes[component]
    image = f"registry.k8s.io/{component}:v{process.version}"
    container = {"name": component, "image": image, "command": process.argv}
    return {
        "metadata": {
            "namespace": "kube-system",
            "name": f"{component}-{host.name}",
            "labels": {"component": component},
            "annotations": {"kubernetes.io/config.mirror": "0"},
        },
        "spec": {"nodeName": host.name, "containers": [container]},
    }


@functools.cache
def _padded(component, metrics):
    lines = (
        f'a_duration_seconds_bucket{{operation="operation-{n // 12}",le="0.{n % 12}"}} {n}\n'
        for n in range(_LINES_OF_METRICS.get(component, 500))
    )
    return gzip.compress("".join(lines).encode() + metrics)


@dataclass
class Loopback:
    """Serves a cluster that is at rest, with the faults of a network."""

    cluster: Cluster
    # The nodes whose components never answer.
    hanging: frozenset = frozenset()
    latency: float = 0
    # A pattern of paths or pods, and the status and message that they get in place of their answer.
    refused: dict = field(default_factory=dict)
    # Whether the first request for each kubelet's metrics gets a 429.
    busy: bool = False
    # Changes each item of a list before it is sent.
    tweak: Callable = bool
    requests: Counter = field(default_factory=Counter)

    def _of_component(self, handler, name, component, path):
        time.sleep(3600 if name in self.hanging else self.latency)
        world = self.cluster.world
        status, body = world.answer(world.hosts[name], component, "GET", path, {})
        if path == "/metrics":
            handler.answer(_padded(component, body), Content_Encoding="gzip")
        else:
            handler.answer(body, status)

    def _forward(self, handler, pod, port, tls):
        name = pod["spec"]["nodeName"]
        component = pod["spec"]["containers"][0]["name"]
        outer = self

        class HostProcesses(wire.Handler):
            def do_GET(self):
                outer._of_component(self, name, component, self.path)

        def connect():
            near, far = socket.socketpair()
            arguments = (HostProcesses, far, None if port in _PLAIN_PORTS else tls)
            threading.Thread(target=wire.handle, args=arguments, daemon=True).start()
            return near

        handler.forward(port, connect)

    def _of_api(self, handler):
        world = self.cluster.world
        status, body = world.answer(world.hosts["cp1"], API, "GET", handler.path, {})
        body = json.loads(json.dumps(body))
        for item in body.get("items", ()):
            if "nodeInfo" in item["status"]:
                item["status"]["images"] = _IMAGES
            self.tweak(item)
        handler.answer(body, status)

    def _answer(self, handler, tls):
        url = urlsplit(handler.path)
        path = url.path
        self.requests[path] += 1
        pods = self.cluster.world.store_of(self.cluster.world.hosts["cp1"]).all("pods")
        forwarded = re.fullmatch(r".*/pods/(.*)/portforward", path)
        pod = forwarded and pods[f"kube-system/{forwarded[1]}"]
        asked = f"/{pod['spec']['nodeName']}{path}" if pod else path
        refusals = [own for pattern, own in self.refused.items() if re.search(pattern, asked)]
        if refusals:
            status, message = refusals[0]
            handler.answer({"message": message}, status)
        elif self.busy and path.endswith("/proxy/metrics") and self.requests[path] == 1:
            handler.answer({}, 429, Retry_After="0")
        elif path == "/metrics":
            self._of_component(handler, "cp1", API, path)
        elif relayed := re.fullmatch(r"/api/v1/nodes/(.*)/proxy(/.*)", path):
            self._of_component(handler, relayed[1], KUBELET, relayed[2])
        elif pod:
            time.sleep(self.latency)
            self._forward(handler, pod, int(dict(parse_qsl(url.query))["ports"]), tls)
        else:
            time.sleep(self.latency)
            self._of_api(handler)

    @classmethod
    def of(cls, workers=2, control_planes=1, by_hand=None, **faults):
        """`by_hand` has the options of `change_by_hand`, by node and component."""
        cluster = healthy(workers, control_planes)
        for (name, component), changes in (by_hand or {}).items():
            change_by_hand(cluster, name, component, **changes)
        return cls(cluster, **faults)

    @contextlib.contextmanager
    def running(self, folder):
        """Gives a kubeconfig."""
        # Only the audit reads mirror pods, and they would slow the sweep down.
        for host in self.cluster.serving:
            for component in STATIC_PODS:
                api.save(self.cluster.store, "pods", _mirror_pod(host, component))
        ca = pki.issue("CN=kubernetes")
        tls = pki.issue("CN=kube-apiserver", ca, ["127.0.0.1"]).serving()
        outer = self

        class Api(wire.Handler):
            def do_GET(self):
                outer._answer(self, tls)

        with wire.serving(Api, tls) as port:
            authority = {"certificate-authority-data": encoded(ca.pem)}
            path = folder / "simulated.conf"
            server = f"https://127.0.0.1:{port}"
            path.write_text(json.dumps(wire.kubeconfig(server, {"token": "t"}, **authority)))
            yield path
