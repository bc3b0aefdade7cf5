"""kubeadm's three ConfigMaps, and which kube-proxy pods are older than theirs.

kube-proxy reads its configuration once. So the patch that changes it also lists the pods of that
moment, and any later run knows which of them are still to be replaced.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..files import digest
from ..messages import Message, Object
from .client import SYSTEM, Api

CLUSTER = "kubeadm-config"
KUBELET = "kubelet-config"
PROXY = "kube-proxy"
KEYS = {CLUSTER: "ClusterConfiguration", KUBELET: "kubelet", PROXY: "config.conf"}
DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
_OUTDATED = "lockstep.kubeadm/outdated-pods"
_WRITTEN = "lockstep.kubeadm/written"
# On kubeadm-config: the URLs of an unfinished move of the endpoint, and the time of the last backup.
ENDPOINTS = "lockstep.kubeadm/endpoints"
BACKED_UP = "lockstep.kubeadm/backed-up"


@dataclass(frozen=True)
class ConfigMaps(Message):
    # kube-proxy's is None if the cluster runs none.
    texts: Mapping[str, str | None] = field(default_factory=dict)
    # The nodes whose kube-proxy is older than Lockstep's last write.
    outdated_proxies: Collection[str] = ()
    # Nobody has changed kube-proxy's text since, so there are no others.
    list_is_whole: bool = False
    endpoints: Collection[str] = ()


def proxy_pods(api: Api) -> list[Object]:
    pods = api.each(f"{SYSTEM}/pods", labelSelector="k8s-app=kube-proxy")
    return [pod for pod in pods if "nodeName" in pod["spec"]]


def _mark(pod: Object) -> str:
    """Short, since an annotation must hold one for each of 5,000 nodes."""
    return str(pod["metadata"]["uid"][:13])


def notes_of(configmap: Object) -> Mapping[str, str]:
    found: Mapping[str, str] = configmap.get("metadata", {}).get("annotations", {})
    return found


def annotate(api: Api, name: str, text: str | None) -> None:
    api.write(
        "PATCH", f"{SYSTEM}/configmaps/{CLUSTER}", {"metadata": {"annotations": {name: text}}}
    )


def observe(api: Api) -> ConfigMaps:
    found = {name: api.find(f"{SYSTEM}/configmaps/{name}") or {} for name in KEYS}
    texts = {name: found[name].get("data", {}).get(key) for name, key in KEYS.items()}
    endpoints = notes_of(found[CLUSTER]).get(ENDPOINTS, "").split()
    if not api.find(DAEMON_SET):
        return ConfigMaps({**texts, PROXY: None}, endpoints=endpoints)
    notes = notes_of(found[PROXY])
    marks = set(notes.get(_OUTDATED, "").split())
    pods = proxy_pods(api) if marks else []
    outdated = [pod["spec"]["nodeName"] for pod in pods if _mark(pod) in marks]
    return ConfigMaps(texts, outdated, notes.get(_WRITTEN) == digest(texts[PROXY] or ""), endpoints)


def write(api: Api, name: str, text: str, current: Collection[str] | None = ()) -> None:
    """`current` names the nodes whose kube-proxy runs with `text` already. None stands for all."""
    path = f"{SYSTEM}/configmaps/{name}"
    annotations = {}
    if api.get(path).get("data", {}).get(KEYS[name]) == text:
        return
    if name == PROXY:
        pods = [] if current is None else proxy_pods(api)
        marks = [_mark(pod) for pod in pods if pod["spec"]["nodeName"] not in (current or ())]
        annotations = {_OUTDATED: " ".join(marks) or None, _WRITTEN: digest(text)}
    api.write("PATCH", path, {"metadata": {"annotations": annotations}, "data": {KEYS[name]: text}})
