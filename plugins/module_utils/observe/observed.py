"""What was read from a running cluster: plain data, with no judgement."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..messages import Message

API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
KUBELET = "kubelet"
KUBE_PROXY = "kube-proxy"
ETCD = "etcd"
CONTAINERD = "containerd"
SECURE_PORTS = {API_SERVER: 6443, CONTROLLER_MANAGER: 10257, SCHEDULER: 10259}
NOT_RUNNING = "it is not running"
# How an instance's gates are known. With none of these, they are not known.
METRICS = "metrics"
PORT_FORWARD = "port-forward"
CONFIGURATION = "configuration"


@dataclass
class Node(Message):
    name: str
    # Why it is not Ready. Empty if it is.
    trouble: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    version: str = ""
    runtime: str = ""
    cordoned: bool = False
    # Its host's name, if it is held for maintenance.
    held: str = ""


@dataclass
class Instance(Message):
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
    # Its flags: the process's where its node was asked, else its pod's. And the pod's proxy variables.
    flags: dict[str, list[str]] | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # The configuration that a kubelet or kube-proxy has loaded.
    settings: dict[str, Any] | None = None
    # An API server's counters; see `samples.admission`.
    admission: dict[str, Any] | None = None
    # Why it fails /readyz, and the PEM of the certificate that it serves.
    unready: str = ""
    certificate: str = ""
    # Only its node knows the rest. The files that it reads once, and that are newer than it is.
    newer_files: list[str] = field(default_factory=list)
    # Whether anything at all that configures a kubelet has been touched since its start.
    touched: bool = False
    # In seconds.
    age: float = 0
    # The configuration file in kube-proxy's pod.
    mounted: str | None = None


@dataclass
class Webhook(Message):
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
class EtcdPod(Message):
    node: str
    pod: str = ""
    metrics_port: int = 0
    client_port: int = 0
    # Why it could not be asked, and why it is not well.
    error: str = ""
    fault: str = ""
    size: int = 0
    quota: int = 0
    certificate: str = ""
    # Of the API's answer, if that is the error.
    status: int = 0

    @property
    def alarm(self) -> str:
        return self.fault.partition("ALARM ")[2]


@dataclass
class Observed(Message):
    server: str
    nodes: list[Node] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    webhooks: list[Webhook] = field(default_factory=list)
    # The YAML in kubeadm's ConfigMaps, by their names.
    config_maps: dict[str, str] = field(default_factory=dict)
    # Why something as a whole could not be read, by its name.
    unread: dict[str, str] = field(default_factory=dict)
    etcd: list[EtcdPod] = field(default_factory=list)
    # Only a control-plane host can list etcd's members: each with its fault, if it has one.
    etcd_members: dict[str, str] = field(default_factory=dict)
    # The nodes in maintenance, which are not among the others and are not asked: each one's host, by its name.
    held: dict[str, str] = field(default_factory=dict)
    # When the last backup was taken, or 0.
    backed_up: int = 0
    # Kubelets' requests for a serving certificate that wait: each one's user, by its name.
    signing_requests: dict[str, str] = field(default_factory=dict)
