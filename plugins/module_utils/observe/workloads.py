"""Whether the network plugin's workloads and CoreDNS run. A node is Ready long before that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..findings import ERROR, WARNING, Finding
from ..kube.admin import Admin
from ..kube.client import Api
from ..machine import Machine
from ..messages import Message, Object, Question
from .overview import readiness

CODE = "pod-network"
KINDS = ("DaemonSet", "Deployment")


@dataclass(frozen=True)
class Workload(Message):
    kind: str
    namespace: str
    name: str

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/apis/apps/v1/namespaces/{self.namespace}/{self.kind.lower()}s/{self.name}"


@dataclass(frozen=True)
class Unwell(Message):
    workload: Workload
    reason: str
    # No node takes its pods yet, as before a cloud's controller has been installed.
    unplaced: bool = False

    def finding(self) -> Finding:
        own = self.workload
        return Finding(
            CODE,
            WARNING if self.unplaced else ERROR,
            own.subject,
            f"The {own.kind} {own.subject} does not run: {self.reason}",
            f"see `kubectl -n {own.namespace} describe {own.kind.lower()} {own.name}` and its pods' logs",
        )


COREDNS = Workload("Deployment", "kube-system", "coredns")


def is_ready(pod: Object) -> bool:
    return readiness(pod)["status"] == "True" and "deletionTimestamp" not in pod["metadata"]


def complaint(api: Api, pod: Object) -> str:
    """What keeps a pod from being ready. A sandbox that fails shows only in the events."""
    status = pod["status"]
    about = pod["metadata"]
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    for container in containers:
        if (waiting := container["state"].get("waiting", {})).get("message"):
            return f"{waiting['reason']}: {waiting['message']}"
    events = api.list(
        f"/api/v1/namespaces/{about['namespace']}/events",
        fieldSelector=f"involvedObject.uid={about['uid']},type=Warning",
    )
    last = events[-1] if events else status
    return str(last.get("message") or f"it is {status['phase']}, and not ready")


def _described(api: Api, pod: Object) -> str:
    node = pod["spec"].get("nodeName", "no node")
    return f"its pod {pod['metadata']['name']} on {node}: {complaint(api, pod)}"


def _pods(api: Api, workload: Workload, found: Object) -> list[Object]:
    labels = found["spec"]["selector"].get("matchLabels", {})
    pods = api.each(
        f"/api/v1/namespaces/{workload.namespace}/pods",
        labelSelector=",".join(f"{key}={value}" for key, value in labels.items()),
    )
    return [pod for pod in pods if pod["metadata"]["name"].startswith(workload.name[:40])]


def _of_daemon_set(
    api: Api, workload: Workload, found: Object, nodes: Collection[str]
) -> Unwell | None:
    for pod in _pods(api, workload, found):
        if pod["spec"].get("nodeName") in nodes and not is_ready(pod):
            return Unwell(workload, _described(api, pod))
    status = found["status"]
    if (missing := status["desiredNumberScheduled"] - status["currentNumberScheduled"]) > 0:
        return Unwell(workload, f"{missing} of its pods have not been made")
    return None


def _of_deployment(api: Api, workload: Workload, found: Object) -> Unwell | None:
    """One pod is enough: a small cluster may have no room for more."""
    pods = _pods(api, workload, found)
    if not found["spec"]["replicas"] or any(map(is_ready, pods)):
        return None
    if not pods:
        return Unwell(workload, "its pods have not been made")
    placed = [pod for pod in pods if pod["spec"].get("nodeName")]
    return Unwell(workload, _described(api, (placed or pods)[0]), unplaced=not placed)


def unwell(api: Api, workloads: Sequence[Workload], nodes: Collection[str]) -> Iterator[Unwell]:
    """Of a DaemonSet, only the pods on `nodes` count."""
    for workload in workloads:
        if not (found := api.find(workload.path)):
            continue
        if found["status"].get("observedGeneration", 0) < found["metadata"]["generation"]:
            yield Unwell(workload, "the controller manager has not acted on it")
        elif workload.kind == "DaemonSet":
            yield from filter(None, [_of_daemon_set(api, workload, found, nodes)])
        else:
            yield from filter(None, [_of_deployment(api, workload, found)])


@dataclass(frozen=True)
class AwaitWorkloads(Question[list[Unwell]]):
    workloads: Sequence[Workload]
    nodes: Sequence[str]
    timeout: int

    def serve(self, machine: Machine) -> list[Unwell]:
        api = Admin(machine)
        nodes = set(self.nodes)
        return machine.wait_for(lambda: list(unwell(api, self.workloads, nodes)), self.timeout)
