"""Pods by their node, their owner and their labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..kube.client import Api
from ..messages import Message, Object
from .overview import CORDONED
from .workloads import is_ready

# The finding about an owner that lacks pods.
UNWELL = "workload-unwell"
# A drain leaves their pods.
STAYING = ("DaemonSet", "Node")
_WITH_REPLICAS = {"apps/v1": ("ReplicaSet", "StatefulSet")}


def on_node(api: Api, node: str) -> list[Object]:
    """Those that have not ended."""
    pods = api.each("/api/v1/pods", fieldSelector=f"spec.nodeName={node}")
    return [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]


def controller(pod: Object) -> Object:
    """Empty for a pod that nothing would make again."""
    references = pod["metadata"].get("ownerReferences", ())
    return next((reference for reference in references if reference.get("controller")), {})


def subject(found: Object) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"


def to_evict(api: Api, nodes: Iterable[str]) -> list[Object]:
    there = (pod for node in nodes for pod in on_node(api, node))
    return [pod for pod in there if controller(pod).get("kind") not in STAYING]


def _tolerates(toleration: Object, taint: Object) -> bool:
    if toleration.get("effect", taint["effect"]) != taint["effect"]:
        return False
    if toleration.get("operator") == "Exists":
        return bool(toleration.get("key", taint["key"]) == taint["key"])
    return (toleration.get("key"), toleration.get("value")) == (taint["key"], taint.get("value"))


def fits(pod: Object, node: Object) -> bool:
    """False if the node's labels, taints or cordon rule the pod out. Affinity and room are not judged."""
    about = node["metadata"]
    # Lockstep takes its own cordon off before it drains another node.
    if node["spec"].get("unschedulable") and CORDONED not in about.get("annotations", {}):
        return False
    if not pod["spec"].get("nodeSelector", {}).items() <= about.get("labels", {}).items():
        return False
    tolerations = pod["spec"].get("tolerations", ())
    return all(
        any(_tolerates(toleration, taint) for toleration in tolerations)
        for taint in node["spec"].get("taints", ())
        # Kubernetes' own taints come and go with the node's conditions.
        if taint["effect"] != "PreferNoSchedule"
        and not taint["key"].startswith("node.kubernetes.io/")
    )


def selector_text(selector: Object) -> str:
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        key = term["key"]
        values = ",".join(term.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


@dataclass(frozen=True)
class Owner(Message):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    # How many of its pods were ready before the drain.
    ready: int = 0

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}"

    def read(self, api: Api) -> tuple[int | None, list[Object]]:
        """How many pods it wants, if its kind says so, and those that are ready."""
        wanted = None
        labels = ""
        if self.kind in _WITH_REPLICAS.get(self.api_version, ()):
            kinds = f"/apis/{self.api_version}/namespaces/{self.namespace}/{self.kind.lower()}s"
            if (
                not (found := api.find(f"{kinds}/{self.name}"))
                or found["metadata"]["uid"] != self.uid
            ):
                return 0, []
            wanted = found["spec"]["replicas"]
            labels = selector_text(found["spec"]["selector"])
        pods = api.each(f"/api/v1/namespaces/{self.namespace}/pods", labelSelector=labels)
        return wanted, [p for p in pods if controller(p).get("uid") == self.uid and is_ready(p)]

    def counted(self, api: Api) -> Owner:
        return replace(self, ready=len(self.read(api)[1]))


def owners(pods: list[Object]) -> list[Owner]:
    """Of the pods that a drain evicts, and that are meant to run for good."""
    found = {
        Owner(own["apiVersion"], own["kind"], pod["metadata"]["namespace"], own["name"], own["uid"])
        for pod in pods
        if (own := controller(pod))
        and own["kind"] not in STAYING
        and pod["spec"]["restartPolicy"] == "Always"
    }
    return sorted(found, key=lambda owner: owner.subject)
