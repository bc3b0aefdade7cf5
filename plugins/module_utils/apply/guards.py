"""What a control-plane node does for the whole cluster, before and after each node's step.

A fault is a finding whose subject is the node at fault, so that the controller knows whom to roll back.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..commands import wait_for
from ..findings import ERROR, Finding, Refusal
from ..kube import configmaps, lock
from ..kube.admin import NODES, Api, ApiError, epoch, fault_of
from ..kube.etcd import Etcd
from ..observe import metrics
from ..outcome import Outcome
from . import drain
from .objects import readiness

Details = Mapping[str, Any]
Faults = list[tuple[str, str]]


def _control_plane(api: Api, details: Details) -> Faults:
    """Every API server must be ready and etcd whole, but on the nodes that this run is to mend."""
    found = [
        (name, f"The API server on {name} is not ready: {fault}")
        for name, url in details["servers"].items()
        if name not in details["excused"] and (fault := fault_of(f"{url}/readyz", api.verified))
    ]
    try:
        members = [
            m for m in Etcd().members() if m["fault"] and m["name"] not in details["excused"]
        ]
    except Refusal as error:
        return [*found, (details["leader"], f"etcd on {details['leader']}: {error.cause}")]
    return found + [
        (m["name"], f"etcd's member {m['name']} is not well: {m['fault']}") for m in members
    ]


def _kubelet(api: Api, name: str, wanted: Details) -> str:
    try:
        state = readiness(api.call(f"{NODES}/{name}"))
        # Both times are from that node's clock. Until this one moves, the status is the old kubelet's.
        if epoch(state.get("lastHeartbeatTime") or "1970-01-01T00:00:00") < int(wanted["since"]):
            return "has not reported to the API since its restart"
        if wanted["ready"] and state["status"] != "True":
            return f"is not Ready: {state.get('message')}"
        shown = metrics.parse_gates(api.text(f"{NODES}/{name}/proxy/metrics"))
    except ApiError as error:
        return f"cannot be asked: {error.cause}"
    return metrics.disagreement(shown, wanted["gates"])


def _insist(faults: Callable[[], Faults], seconds: float) -> None:
    if found := wait_for(faults, seconds):
        findings = [
            Finding("cluster-unhealthy", ERROR, name, message, "") for name, message in found
        ]
        raise Refusal("\n".join(message for _name, message in found), findings=findings)


def _guard(api: Api, details: Details, seconds: float) -> None:
    if details["control_plane"]:
        _insist(lambda: _control_plane(api, details), seconds)
    lock.take(api, details["lock"])


def begin(api: Api, details: Details, outcome: Outcome) -> None:
    lock.take(api, details["lock"])
    if details["snapshots"]:
        outcome.data["snapshot"] = path = Etcd().snapshot(details["snapshots"])
        outcome.will(f"save a snapshot of etcd as {path}")


def prepare(api: Api, details: Details, outcome: Outcome) -> None:
    _guard(api, details, min(details["timeout"], 30))
    if details["drain"] and outcome.will(f"drain {', '.join(details['drain'])}"):
        drain.drain(api, details["drain"], details["timeout"])
        _guard(api, details, 0)
    if details["proxies"] and outcome.will(
        f"replace kube-proxy on {', '.join(details['proxies'])}"
    ):
        configmaps.write_proxy(api, details["proxy_config"])
        configmaps.replace_proxies(api, details["proxies"], details["timeout"])


def confirm(api: Api, details: Details, _outcome: Outcome) -> None:
    def kubelets() -> Faults:
        faults = {name: _kubelet(api, name, wanted) for name, wanted in details["kubelets"].items()}
        return [(name, f"The kubelet on {name} {fault}") for name, fault in faults.items() if fault]

    _guard(api, details, details["timeout"])
    _insist(kubelets, details["timeout"])
    drain.uncordon(api, details["drain"])


def end(api: Api, details: Details, outcome: Outcome) -> None:
    """The ConfigMaps that joins and upgrades read change last, when every node has shown that it can run so."""
    _guard(api, details, min(details["timeout"], 30))
    for name, text in details["configmaps"].items():
        outcome.will(f"update the ConfigMap {name}")
        if name == configmaps.PROXY:
            configmaps.write_proxy(api, text)
        else:
            configmaps.write(api, name, text)
    if details["drain"] and outcome.will(f"uncordon {', '.join(details['drain'])}"):
        drain.uncordon(api, details["drain"])
    lock.release(api, details["lock"])


def abort(api: Api, details: Details, outcome: Outcome) -> None:
    if lock.observe(api)["last"] != details["lock"]["holder"]:
        return
    try:
        if details["proxy_config"] and outcome.will("restore the ConfigMap kube-proxy"):
            configmaps.write_proxy(api, details["proxy_config"], details["untouched"])
            configmaps.replace_proxies(api, details["proxies"], details["timeout"])
        drain.uncordon(api, details["drain"])
    finally:
        lock.release(api, details["lock"])
