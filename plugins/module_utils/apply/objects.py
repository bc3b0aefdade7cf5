"""What Lockstep keeps in the cluster's API: nodes' labels and taints, and the network plugin."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..findings import Refusal
from ..kube.admin import Admin
from ..kube.client import NODES, Api, ApiError
from ..machine import Machine
from ..messages import Command, Message, Question
from ..observe.inspection import Manifest
from ..observe.overview import OWNED, ApiNode, readiness, registered

Taint = Mapping[str, str]


def _taint_id(taint: Taint) -> str:
    return f"{taint['key']}:{taint['effect']}"


def _essence(taint: Taint) -> tuple[str, str]:
    return _taint_id(taint), taint.get("value", "")


@dataclass(frozen=True)
class LabelsAndTaints(Message):
    """The labels and taints that the inventory gives a node."""

    labels: Mapping[str, str]
    taints: Sequence[Taint]

    def on(self, node: ApiNode) -> ApiNode:
        """The node with these, and with those of other owners."""
        before = {"labels": [], "taints": [], **json.loads(node.owned)}
        owned = {"labels": sorted(self.labels), "taints": sorted(map(_taint_id, self.taints))}
        labels = {key: value for key, value in node.labels.items() if key not in before["labels"]}
        ours = {*before["taints"], *owned["taints"]}
        wanted = set(map(_essence, self.taints))
        taints = [t for t in node.taints if _taint_id(t) not in ours or _essence(t) in wanted]
        taints += [t for t in self.taints if _essence(t) not in map(_essence, node.taints)]
        return replace(
            node,
            labels={**labels, **self.labels},
            taints=taints,
            owned=node.owned if owned == before else json.dumps(owned),
        )


def _mark(api: Api, name: str, marks: LabelsAndTaints) -> None:
    if not (node := api.find(f"{NODES}/{name}")):
        fix = "restart its kubelet, which registers it again"
        raise Refusal(f"The cluster has no node {name}.", fix)
    before = registered(node)
    after = marks.on(before)
    metadata = {
        "labels": {**dict.fromkeys(before.labels), **after.labels},
        "annotations": {OWNED: after.owned},
        # With the version, the patch fails rather than drop a taint that was added meanwhile.
        "resourceVersion": node["metadata"]["resourceVersion"],
    }
    if after != before:
        api.write(
            "PATCH", f"{NODES}/{name}", {"metadata": metadata, "spec": {"taints": after.taints}}
        )


@dataclass(frozen=True)
class MarkNodes(Command[None]):
    marks: Mapping[str, LabelsAndTaints]

    def serve(self, machine: Machine) -> None:
        api = Admin(machine)
        for name, marks in self.marks.items():
            for tries_left in range(9, -1, -1):
                try:
                    _mark(api, name, marks)
                    break
                except ApiError as error:
                    if error.status != 409 or not tries_left:
                        raise


def _waiting_pods(api: Api, nodes: Collection[str]) -> Iterator[str]:
    for pod in api.each("/api/v1/pods"):
        if pod["spec"].get("nodeName") in nodes and pod["spec"].get("hostNetwork"):
            for kind in ("initContainerStatuses", "containerStatuses"):
                for container in pod["status"].get(kind, []):
                    if (waiting := container["state"].get("waiting", {})).get("message"):
                        yield f"pod {pod['metadata']['name']}: {waiting['reason']}: {waiting['message']}"


@dataclass(frozen=True)
class AwaitReady(Question[None]):
    nodes: Sequence[str]
    timeout: int

    def serve(self, machine: Machine) -> None:
        api = Admin(machine)

        def late() -> dict[str, str]:
            states = {node["metadata"]["name"]: readiness(node) for node in api.each(NODES)}
            return {
                name: states.get(name, {}).get("message", "no status")
                for name in self.nodes
                if states.get(name, {}).get("status") != "True"
            }

        if found := machine.wait_for(late, self.timeout):
            lines = [f"{n} is not Ready after {self.timeout} s: {why}" for n, why in found.items()]
            raise Refusal(
                "\n".join([*lines, *_waiting_pods(api, found)][:20]),
                "check the node's kubelet and the network plugin's pods, and run again",
            )


@dataclass(frozen=True)
class ApplyManifests(Command[None]):
    manifests: Sequence[Manifest]

    def serve(self, machine: Machine) -> None:
        for manifest in self.manifests:
            # A custom resource can be refused for a moment after its definition is applied.
            for _ in range(10):
                if "no matches for kind" not in (done := manifest.given_to(machine, "apply")).err:
                    break
                machine.sleep(2)
            if done.code:
                cause = f"The cluster refuses {manifest.name}: {done.text}"
                raise Refusal(cause, "correct the manifest")
