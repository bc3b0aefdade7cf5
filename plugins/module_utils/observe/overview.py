"""The whole cluster, as one control-plane node sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..findings import Refusal
from ..kube import configmaps, lock
from ..kube.admin import Admin
from ..kube.client import NODES, ApiError
from ..kube.etcd import Etcd, EtcdMember
from ..kube.urls import fetch
from ..machine import Machine
from ..messages import Message, Object
from .membership import CONTROL_PLANE_LABEL

# The labels and taints that came from the inventory, so that only those are ever taken off.
OWNED = "lockstep.kubeadm/owned"
CORDONED = "lockstep.kubeadm/cordoned"
# The owners of the pods that a drain has evicted, until they are whole again.
EVICTED = "lockstep.kubeadm/evicted"
# On a node that is being upgraded, until a run has tried the pod network from it.
UNPROVED = "lockstep.kubeadm/network-unproved"
# On a node once a run has done so.
PROVED = "lockstep.kubeadm/network-proved"
# On a node in maintenance: its host's name in the inventory, and whether `certificates` has passed it over.
HELD = "lockstep.kubeadm/in-maintenance"
MISSED_RENEWAL = "lockstep.kubeadm/missed-renewal"
FLANNEL = "flannel.alpha.coreos.com/"


@dataclass(frozen=True)
class ApiNode(Message):
    """A Node of the API."""

    addresses: Sequence[str] = ()
    control_plane: bool = False
    ready: bool = True
    alive: bool = True
    # By Lockstep.
    cordoned: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Mapping[str, str]] = ()
    owned: str = "{}"
    unproved: bool = False
    evicted: bool = False
    # Its kubelet's, when that last reported.
    version: str = ""
    # Its annotations about addresses, without their prefix.
    flannel: Mapping[str, str] = field(default_factory=dict)
    # Cordoned by anyone.
    unschedulable: bool = False
    proved: bool = False
    # Its host's name, if it is held for maintenance.
    held: str = ""
    missed_renewal: bool = False


@dataclass(frozen=True)
class EtcdState(Message):
    stacked: bool = False
    members: Sequence[EtcdMember] = ()
    fault: str = ""

    @property
    def alarms(self) -> list[str]:
        return sorted({member.alarm for member in self.members if member.alarm})


@dataclass(frozen=True)
class Overview(Message):
    # Why the rest could not be read.
    error: str = ""
    lock: lock.Lock = field(default_factory=lock.Lock)
    nodes: Mapping[str, ApiNode] = field(default_factory=dict)
    configmaps: configmaps.ConfigMaps = field(default_factory=configmaps.ConfigMaps)
    etcd: EtcdState = field(default_factory=EtcdState)


def readiness(node: Object) -> Mapping[str, str]:
    conditions = node.get("status", {}).get("conditions", [])
    return next((c for c in conditions if c["type"] == "Ready"), {"status": "Unknown"})


def registered(node: Object) -> ApiNode:
    labels, notes = (node["metadata"].get(part, {}) for part in ("labels", "annotations"))
    return ApiNode(
        [a["address"] for a in node["status"].get("addresses", []) if a["type"] == "InternalIP"],
        control_plane=CONTROL_PLANE_LABEL in labels,
        ready=readiness(node)["status"] == "True",
        alive=readiness(node)["status"] != "Unknown",
        cordoned=CORDONED in notes,
        labels=labels,
        taints=node["spec"].get("taints", []),
        owned=notes.get(OWNED, "{}"),
        unproved=UNPROVED in notes,
        proved=PROVED in notes,
        unschedulable=bool(node["spec"].get("unschedulable")),
        held=notes.get(HELD, ""),
        missed_renewal=MISSED_RENEWAL in notes,
        evicted=EVICTED in notes,
        version=node["status"].get("nodeInfo", {}).get("kubeletVersion", ""),
        flannel={
            key[len(FLANNEL) :]: text
            for key, text in notes.items()
            if key.startswith(FLANNEL) and "public-ip" in key
        },
    )


def etcd_state(machine: Machine) -> EtcdState:
    try:
        etcd = Etcd(machine)
        return EtcdState(etcd.stacked, etcd.members())
    except Refusal as error:
        return EtcdState(fault=error.cause)


def observe(machine: Machine) -> Overview:
    try:
        api = Admin(machine)
        # First, so that a run which changes anything that is read below also outdates this version.
        held = lock.observe(machine, api)
        nodes = {node["metadata"]["name"]: registered(node) for node in api.each(NODES)}
        return Overview("", held, nodes, configmaps.observe(api), etcd_state(machine))
    except Refusal as error:
        return Overview(error.cause)


def answers(machine: Machine, url: str) -> bool:
    """Whether an API server of any cluster is there. A load balancer with none behind it is not one."""
    try:
        fetch(machine, f"{url}/version", timeout=3)
    except ApiError as error:
        return error.status in (401, 403)
    return True
