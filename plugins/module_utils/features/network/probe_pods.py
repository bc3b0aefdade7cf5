"""Pods to try the network from. They run the pause image, which every node has even with no registry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...kube.admin import Admin
from ...kube.client import NODES, SYSTEM, Api, ApiError
from ...machine import Machine
from ...messages import Command, Message, Object
from ...observe import containerd
from ...observe.evictions import SAFE_TO_EVICT
from ...observe.overview import PROVED, UNPROVED
from ...observe.workloads import complaint, is_ready

_LABEL = "lockstep.kubeadm/probe"
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
# So that those of a killed run end by themselves.
LIFE = 3600


@dataclass(frozen=True)
class ProbePod(Message):
    node: str
    uid: str = ""
    addresses: Sequence[str] = ()
    fault: str = ""
    # The fault says nothing about the network: the pod was refused, or has no image.
    excused: bool = False


@dataclass(frozen=True)
class Probes(Message):
    pods: Sequence[ProbePod] = field(default_factory=list)
    # The addresses of the API's Service and of the DNS Service, if there is one.
    service: str = ""
    dns: str | None = None


def _pod(node: str, image: str) -> Object:
    """It passes the Pod Security level `restricted`."""
    container = {
        "name": "pause",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "runAsUser": 65535,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "metadata": {
            "generateName": "lockstep-probe-",
            "labels": {_LABEL: "network"},
            # So that one which a killed run has left stops no drain.
            "annotations": {SAFE_TO_EVICT: "true"},
        },
        "spec": {
            "nodeName": node,
            "containers": [container],
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": False,
            "activeDeadlineSeconds": LIFE,
            "terminationGracePeriodSeconds": 0,
        },
    }


def _pods(api: Api, nodes: Sequence[str]) -> list[Object]:
    found = api.each(f"{SYSTEM}/pods", labelSelector=_LABEL)
    return [pod for pod in found if pod["spec"]["nodeName"] in nodes]


def _delete(api: Api, nodes: Sequence[str]) -> None:
    for pod in _pods(api, nodes):
        api.delete(f"{SYSTEM}/pods/{pod['metadata']['name']}")


def _cannot_run(pod: Object) -> bool:
    states = (container["state"] for container in pod["status"].get("containerStatuses", ()))
    no_image = any(state.get("waiting", {}).get("reason") in _NO_IMAGE for state in states)
    return no_image or pod["status"]["phase"] == "Failed"


def _is_decided(pod: Object) -> bool:
    return bool(is_ready(pod) and pod["status"].get("podIPs")) or _cannot_run(pod)


def _read(api: Api, pod: Object) -> ProbePod:
    addresses = [entry["ip"] for entry in pod["status"].get("podIPs", ())]
    fault = "" if is_ready(pod) and addresses else complaint(api, pod)
    return ProbePod(
        pod["spec"]["nodeName"], pod["metadata"]["uid"], addresses, fault, _cannot_run(pod)
    )


def _mark(api: Api, nodes: Sequence[str], proved: bool) -> None:
    notes = {PROVED: "true", UNPROVED: None} if proved else {PROVED: None, UNPROVED: "true"}
    for node in nodes:
        api.write("PATCH", f"{NODES}/{node}", {"metadata": {"annotations": notes}})


@dataclass(frozen=True)
class FlagUnproved(Command[None]):
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> None:
        _mark(Admin(machine), self.nodes, proved=False)


@dataclass(frozen=True)
class StartProbes(Command[Probes]):
    """Gives a pod for each node."""

    nodes: Sequence[str]
    version: str
    image_repository: str
    timeout: int

    def serve(self, machine: Machine) -> Probes:
        api = Admin(machine)
        image = containerd.pause_image(machine, self.version, self.image_repository) or ""
        _delete(api, self.nodes)
        found = {node: ProbePod(node, fault="it was deleted", excused=True) for node in self.nodes}
        for node in self.nodes:
            try:
                api.write("POST", f"{SYSTEM}/pods", _pod(node, image))
            except ApiError as error:
                found[node] = ProbePod(node, fault=error.brief, excused=True)
        machine.wait_for(lambda: not all(map(_is_decided, _pods(api, self.nodes))), self.timeout)
        for pod in _pods(api, self.nodes):
            found[pod["spec"]["nodeName"]] = _read(api, pod)
        service = api.get("/api/v1/namespaces/default/services/kubernetes")
        dns = api.find(f"{SYSTEM}/services/kube-dns")
        return Probes(
            list(found.values()),
            service["spec"]["clusterIP"],
            dns["spec"]["clusterIP"] if dns else None,
        )


@dataclass(frozen=True)
class EndProbes(Command[None]):
    nodes: Sequence[str]
    # Those that the next run need not try again.
    settled: Sequence[str]

    def serve(self, machine: Machine) -> None:
        _delete(api := Admin(machine), self.nodes)
        _mark(api, self.settled, proved=True)
