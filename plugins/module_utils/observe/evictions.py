"""What the eviction of a pod would cost: work that nothing does again, and data that goes with it."""

from __future__ import annotations

import glob
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..files import Tree
from ..kube.client import Api
from ..machine import Machine
from ..messages import Message, Object, Question
from . import pods
from .installed import kubelet_root
from .observed import KUBELET

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# Longhorn and CloudNativePG make these pods again, and keep none of the user's data in them.
_OPERATORS_LABELS = ("longhorn.io/component", "cnpg.io/instanceRole")
# Of a container that SIGKILL or SIGTERM has ended.
_EXIT_CODES = (137, 143)
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


@dataclass(frozen=True)
class Eviction(Message):
    """A pod that a drain would evict."""

    node: str
    pod: str
    uid: str
    # What a user calls the pod's workload, such as Deployment and default/web.
    kind: str
    workload: str
    # Why it would not come back, if it would not.
    loss: str = ""
    # Its volumes that are deleted with it. Only its node knows whether they hold anything.
    volumes: Sequence[str] = ()
    # It runs to completion, so waiting can help.
    finishes: bool = False


def _job(api: Api, pod: Object) -> Object | None:
    owner = pods.controller(pod)
    if (owner.get("apiVersion"), owner.get("kind")) != ("batch/v1", "Job"):
        return None
    namespace = pod["metadata"]["namespace"]
    return api.find(f"/apis/batch/v1/namespaces/{namespace}/jobs/{owner['name']}")


def _workload(pod: Object, job: Object | None) -> tuple[str, str]:
    """Return the kind and the name that stay the same when the pod is replaced."""
    about = pod["metadata"]
    owner = (job and pods.controller(job)) or pods.controller(pod)
    if not owner:
        return "Pod", about["name"]
    revision = about.get("labels", {}).get("pod-template-hash")
    if owner["kind"] == "ReplicaSet" and revision:
        return "Deployment", owner["name"].removesuffix(f"-{revision}")
    return owner["kind"], owner["name"]


def _policy_action(job: Object) -> str:
    """Return what the Job's failure policy does about a pod that was evicted."""
    for rule in job["spec"].get("podFailurePolicy", {}).get("rules", ()):
        if any(own["type"] == "DisruptionTarget" for own in rule.get("onPodConditions") or ()):
            return str(rule["action"])
        codes = rule.get("onExitCodes")
        if codes and rule["action"] != "Ignore":
            is_listed = codes["operator"] == "In"
            if any((code in codes["values"]) == is_listed for code in _EXIT_CODES):
                return str(rule["action"])
    return "Count"


def _fails_the_job(job: Object, pod: Object, evicted: int) -> bool:
    """`evicted` is how many of the Job's pods the drains would take."""
    action = _policy_action(job)
    if action != "Count":
        return action != "Ignore"
    spec = job["spec"]
    if "backoffLimitPerIndex" in spec:
        failures = pod["metadata"].get("annotations", {}).get(_INDEX_FAILURES, "0")
        if not failures.isdecimal() or int(failures) >= spec["backoffLimitPerIndex"]:
            return True
    return bool(job.get("status", {}).get("failed", 0) + evicted > spec["backoffLimit"])


def _lost_work(pod: Object, job: Object | None, evicted: int) -> str:
    owner = pods.controller(pod)
    if not owner:
        return "has no controller, so nothing would make it again"
    if job:
        fails = _fails_the_job(job, pod, evicted)
        return "belongs to a Job that an eviction would fail for good" if fails else ""
    if pod["spec"]["restartPolicy"] != "Always":
        return f"runs once, and its {owner['kind']} is not known to run it again"
    return ""


def _claims_on_the_node(api: Api, pod: Object) -> Iterator[str]:
    namespace = pod["metadata"]["namespace"]
    for volume in pod["spec"].get("volumes", ()):
        if name := volume.get("persistentVolumeClaim", {}).get("claimName"):
            claim = api.find(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
            bound = claim and claim["spec"].get("volumeName")
            found = api.find(f"/api/v1/persistentvolumes/{bound}") if bound else None
            if found and {"local", "hostPath"} & found["spec"].keys():
                yield name


def _deleted_volumes(pod: Object) -> Iterator[str]:
    listed = pod["metadata"].get("annotations", {}).get(_SAFE_VOLUMES, "")
    safe = [name.strip() for name in listed.split(",")]
    for volume in pod["spec"].get("volumes", ()):
        on_disk = "emptyDir" in volume and not volume["emptyDir"].get("medium")
        if (on_disk or "ephemeral" in volume) and volume["name"] not in safe:
            yield volume["name"]


def _needs_no_question(pod: Object) -> bool:
    about = pod["metadata"]
    by_an_operator = any(label in about.get("labels", {}) for label in _OPERATORS_LABELS)
    is_safe = about.get("annotations", {}).get(SAFE_TO_EVICT) == "true"
    return is_safe or "deletionTimestamp" in about or bool(by_an_operator and pods.controller(pod))


def _objection(pod: Object) -> str:
    annotations = pod["metadata"].get("annotations", {})
    for name, value in ((SAFE_TO_EVICT, "false"), (_DO_NOT_DISRUPT, "true")):
        if annotations.get(name) == value:
            return f'asks not to be evicted, with {name}: "{value}"'
    return ""


def of_pods(api: Api, evicted: Sequence[Object], for_good: bool) -> Iterator[Eviction]:
    """With `for_good`, their nodes leave the cluster, and so do the volumes on those."""
    per_owner = Counter(pods.controller(pod).get("uid") for pod in evicted)
    for pod in evicted:
        about = pod["metadata"]
        job = _job(api, pod)
        kind, name = _workload(pod, job)
        loss = ""
        volumes = []
        if not _needs_no_question(pod):
            siblings = per_owner[pods.controller(pod).get("uid")]
            loss = _lost_work(pod, job, siblings) or _objection(pod)
            volumes = list(_deleted_volumes(pod))
        if for_good and (claim := next(_claims_on_the_node(api, pod), None)):
            loss = f"has the claim {claim}, whose data is on that node alone"
        yield Eviction(
            node=pod["spec"]["nodeName"],
            pod=about["name"],
            uid=about["uid"],
            kind=kind,
            workload=f"{about['namespace']}/{name}",
            loss=loss,
            volumes=volumes,
            finishes=pod["spec"]["restartPolicy"] != "Always" and bool(pods.controller(pod)),
        )


def _holds_nothing(tree: Tree, folder: str) -> bool:
    """Folders, sockets and pipes are no data. What cannot be read may be."""
    waiting = [folder]
    try:
        while waiting:
            parent = waiting.pop()
            for name in tree.names(parent):
                mode = tree.status(f"{parent}/{name}", follow=False).st_mode
                if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
                    return False
                if stat.S_ISDIR(mode):
                    waiting.append(f"{parent}/{name}")
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class ListEmptyVolumes(Question[list[str]]):
    """The node's emptyDir volumes that hold no file, each as POD-UID/NAME.

    The kubelet's statistics would not do: they are up to two minutes old.
    """

    def serve(self, machine: Machine) -> list[str]:
        words = [word for process in machine.processes(KUBELET) for word in process.argv[1:]]
        root = glob.escape(kubelet_root(words))
        folders = machine.tree.glob(f"{root}/pods/*/volumes/kubernetes.io~empty-dir/*")
        empty = [folder.split("/") for folder in folders if _holds_nothing(machine.tree, folder)]
        return [f"{parts[-4]}/{parts[-1]}" for parts in empty]
