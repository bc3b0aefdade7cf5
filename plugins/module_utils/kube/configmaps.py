"""kubeadm's three ConfigMaps, and which kube-proxy pods are older than theirs.

kube-proxy reads its configuration once. So the patch that changes it also lists the pods of that
moment, and any later run knows which of them are still to be replaced.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..commands import wait_for
from ..findings import Refusal
from .admin import SYSTEM, Api

CLUSTER, KUBELET, PROXY = "kubeadm-config", "kubelet-config", "kube-proxy"
KEYS = {CLUSTER: "ClusterConfiguration", KUBELET: "kubelet", PROXY: "config.conf"}
_OUTDATED = "lockstep.kubeadm/outdated-pods"
_DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"


def _pods(api: Api) -> list[dict[str, Any]]:
    return list(api.call(f"{SYSTEM}/pods?labelSelector=k8s-app%3Dkube-proxy")["items"])


def _mark(pod: dict[str, Any]) -> str:
    """Short, since an annotation must hold one for each of 5,000 nodes."""
    return str(pod["metadata"]["uid"][:13])


def _outdated(found: dict[str, Any] | None) -> list[str]:
    return str((found or {}).get("metadata", {}).get("annotations", {}).get(_OUTDATED, "")).split()


def observe(api: Api) -> dict[str, Any]:
    """The `configmaps`' texts, and in `proxies` whether each node's kube-proxy is outdated."""
    found = {name: api.find(f"{SYSTEM}/configmaps/{name}") for name in KEYS}
    texts = {name: (found[name] or {}).get("data", {}).get(key) for name, key in KEYS.items()}
    if not api.find(_DAEMON_SET):
        return {"configmaps": {**texts, PROXY: None}, "proxies": {}}
    outdated = set(_outdated(found[PROXY]))
    proxies = {
        p["spec"]["nodeName"]: _mark(p) in outdated for p in _pods(api) if "nodeName" in p["spec"]
    }
    return {"configmaps": texts, "proxies": proxies}


def write(api: Api, name: str, text: str) -> None:
    api.call(f"{SYSTEM}/configmaps/{name}", "PATCH", {"data": {KEYS[name]: text}})


def write_proxy(api: Api, text: str, current: Collection[str] = ()) -> None:
    """`current` names the nodes whose kube-proxy runs with `text` already."""
    path = f"{SYSTEM}/configmaps/{PROXY}"
    if api.call(path)["data"][KEYS[PROXY]] != text:
        marks = [_mark(pod) for pod in _pods(api) if pod["spec"].get("nodeName") not in current]
        annotations = {_OUTDATED: " ".join(marks) or None}
        api.call(
            path, "PATCH", {"metadata": {"annotations": annotations}, "data": {KEYS[PROXY]: text}}
        )


def replace_proxies(api: Api, nodes: Collection[str], timeout: float) -> None:
    """Returns when the old pods have ended, so any kube-proxy on those nodes is a new one."""

    def there() -> dict[str, str]:
        found = [pod for pod in _pods(api) if pod["spec"].get("nodeName") in nodes]
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in found}

    old = there()
    for name in old:
        api.delete(f"{SYSTEM}/pods/{name}")
    if late := wait_for(lambda: [old[name] for name in there() if name in old], timeout):
        raise Refusal(
            f"The old kube-proxy on {', '.join(late)} does not end.", "check that kubelet"
        )
