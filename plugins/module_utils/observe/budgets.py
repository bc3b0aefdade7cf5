"""The disruption budgets that a drain meets, and whether each would let it through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..kube.client import Api
from ..messages import Object
from . import pods
from .workloads import is_ready

LONGHORN = "Longhorn"
CLOUD_NATIVE_PG = "CloudNativePG"
# By a label in its selector: the operators that release a budget once the pod's node is cordoned.
_RELEASED_BY = {
    ("longhorn.io/component", "instance-manager"): LONGHORN,
    ("cnpg.io/instanceRole", "primary"): CLOUD_NATIVE_PG,
}


@dataclass(frozen=True)
class Budget:
    found: Object
    # All of its pods, and those of them whose eviction it would be asked about.
    pods: Sequence[Object]
    evicted: Sequence[Object]

    @property
    def name(self) -> str:
        return pods.subject(self.found)

    @property
    def labels(self) -> Object:
        labels: Object = self.found["spec"]["selector"].get("matchLabels", {})
        return labels

    @property
    def operator(self) -> str:
        """The one that is known to release it, or nothing."""
        return next(filter(None, map(_RELEASED_BY.get, self.labels.items())), "")

    @property
    def has_owner(self) -> bool:
        return bool(self.found["metadata"].get("ownerReferences"))

    def count(self, name: str) -> int:
        return int(self.found.get("status", {}).get(name, 0))

    @property
    def allows_none_now(self) -> bool:
        needed = self.count("desiredHealthy")
        return bool(needed) and self.count("currentHealthy") <= needed


def _is_asked_about(budget: Object, pod: Object) -> bool:
    if pod["status"]["phase"] == "Pending" or "deletionTimestamp" in pod["metadata"]:
        return False
    return is_ready(pod) or budget["spec"].get("unhealthyPodEvictionPolicy") != "AlwaysAllow"


def covering(api: Api, evicted: Sequence[Object]) -> Iterator[Budget]:
    """Return the budgets of these pods."""
    names = set(map(pods.subject, evicted))
    namespaces = {pod["metadata"]["namespace"] for pod in evicted}
    for budget in api.each("/apis/policy/v1/poddisruptionbudgets"):
        namespace = budget["metadata"]["namespace"]
        # A budget with no selector covers nothing, and one with an empty selector all.
        selector = budget["spec"].get("selector")
        if selector is None or namespace not in namespaces:
            continue
        path = f"/api/v1/namespaces/{namespace}/pods"
        covered = api.list(path, labelSelector=pods.selector_text(selector))
        asked = [p for p in covered if pods.subject(p) in names and _is_asked_about(budget, p)]
        if asked:
            yield Budget(budget, covered, asked)


def _has_replica_elsewhere(api: Api, budget: Budget) -> bool:
    primary = budget.evicted[0]
    path = f"/api/v1/namespaces/{primary['metadata']['namespace']}/pods"
    cluster = budget.labels.get("cnpg.io/cluster", "")
    replicas = api.each(
        path, labelSelector=f"cnpg.io/cluster={cluster},cnpg.io/instanceRole=replica"
    )
    return any(pod["spec"].get("nodeName") != primary["spec"]["nodeName"] for pod in replicas)


def why_never_met(api: Api, budget: Budget, nodes: Sequence[Object], for_good: bool) -> str:
    """Say why a drain would wait for this budget in vain, or nothing.

    The nodes of its evicted pods are drained in turn, or `for_good` all leave.
    """
    if budget.operator == CLOUD_NATIVE_PG and not _has_replica_elsewhere(api, budget):
        return "the primary has no replica on another node"
    needed = budget.count("desiredHealthy")
    total = budget.count("expectedPods")
    if budget.operator or not needed:
        return ""
    if needed >= total:
        return f"there {'is' if total == 1 else 'are'} only {total}"
    drained = {pod["spec"]["nodeName"] for pod in budget.evicted}
    for away in [drained] if for_good else [{name} for name in sorted(drained)]:
        moving = [pod for pod in budget.evicted if pod["spec"]["nodeName"] in away]
        staying = [node for node in nodes if node["metadata"]["name"] not in away]
        if total - len(moving) < needed and not any(pods.fits(moving[0], n) for n in staying):
            return "no other node takes them"
    return ""
