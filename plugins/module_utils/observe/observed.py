"""What was read from a running cluster: plain data, with no judgement."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import dataclass, field
from typing import Any

API_SERVER, CONTROLLER_MANAGER = "kube-apiserver", "kube-controller-manager"
SCHEDULER, KUBELET, KUBE_PROXY = "kube-scheduler", "kubelet", "kube-proxy"
# How an instance's gates are known. With none of these, they are not known.
METRICS, PORT_FORWARD, CONFIGURATION = "metrics", "port-forward", "configuration"


@dataclass
class Node:
    name: str
    # Why it is not Ready. Empty if it is.
    trouble: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    version: str = ""
    runtime: str = ""


@dataclass
class Instance:
    """One component on one node."""

    node: str
    component: str
    version: str = ""
    pod: str = ""
    source: str = ""
    error: str = ""
    # The HTTP status behind the error, if there is one.
    status: int = 0
    # From its metrics.
    gates: dict[str, bool] = field(default_factory=dict)
    # A static pod's flags and proxy variables.
    flags: dict[str, list[str]] | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # The configuration that a kubelet or kube-proxy has loaded.
    settings: dict[str, Any] | None = None
    # An API server's counters; see `samples.admission`.
    admission: dict[str, Any] | None = None


@dataclass
class Webhook:
    kind: str
    configuration: str
    spec: dict[str, Any]
    # Why its Service or endpoints could not be read.
    error: str = ""
    service: dict[str, Any] | None = None
    # The Service's endpoints, and how many of them are ready.
    endpoints: int = 0
    ready: int = 0
    # For each server that was tried, the result of `webhooks.shake_hands`.
    backends: list[dict[str, str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.spec["name"])


@dataclass
class Observed:
    server: str
    nodes: list[Node] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    webhooks: list[Webhook] = field(default_factory=list)
    # The YAML in kubeadm's ConfigMaps, by their names.
    config_maps: dict[str, str] = field(default_factory=dict)
    # Why something as a whole could not be read, by its name.
    unread: dict[str, str] = field(default_factory=dict)

    def pack(self) -> str:
        """Small, and nothing that Ansible could take for a template."""
        return base64.b64encode(zlib.compress(json.dumps(self, default=vars).encode())).decode()

    @classmethod
    def unpack(cls, packed: str) -> Observed:
        data = json.loads(zlib.decompress(base64.b64decode(packed)))
        for name, kind in (("nodes", Node), ("instances", Instance), ("webhooks", Webhook)):
            data[name] = [kind(**item) for item in data[name]]
        return cls(**data)
