"""Waiting for kube-proxy and CoreDNS, which kubeadm upgrades with the last control-plane node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...apply.guards import Leader
from ...findings import Refusal
from ...kube import configmaps
from ...kube.client import NODES, SYSTEM, Api
from ...machine import Machine
from ...messages import Command
from ...observe import workloads
from ...observe.overview import registered

_OLD = "it is the old pod"


def _late_proxies(api: Api) -> dict[str, str]:
    """Return why each node still waits, and replace the next pod if its DaemonSet cannot."""
    if not (daemons := api.find(configmaps.DAEMON_SET)):
        return {}
    image = daemons["spec"]["template"]["spec"]["containers"][0]["image"]
    alive = {node["metadata"]["name"] for node in api.each(NODES) if registered(node).alive}
    pods = {pod["spec"]["nodeName"]: pod for pod in configmaps.proxy_pods(api)}
    late = {}
    for name in sorted(alive & pods.keys()):
        if "deletionTimestamp" in pods[name]["metadata"]:
            late[name] = "its pod is ending"
        # Admission may have put a mirror in the registry's place.
        elif pods[name]["spec"]["containers"][0]["image"].split("/")[-1] != image.split("/")[-1]:
            late[name] = _OLD
        elif not workloads.is_ready(pods[name]):
            late[name] = workloads.complaint(api, pods[name])
    if len(pods) < daemons["status"]["desiredNumberScheduled"]:
        late["a node"] = "it has no pod"
    # The pod of a silent node uses up the one that the DaemonSet may have unavailable.
    if pods.keys() - alive and set(late.values()) == {_OLD}:
        api.delete(f"{SYSTEM}/pods/{pods[min(late)]['metadata']['name']}")
    return late


@dataclass(frozen=True)
class AwaitAddons(Command[int]):
    """Gives the number of nodes that still wait for kube-proxy, if that is less than `waiting`."""

    leader: Leader
    waiting: int
    others: Sequence[workloads.Workload]

    def serve(self, machine: Machine) -> int:
        api = self.leader.locked(machine)
        if late := machine.wait_for(lambda: _late_proxies(api), self.leader.timeout):
            if len(late) < self.waiting:
                return len(late)
            lines = [f"  {name}: {why}" for name, why in sorted(late.items(), key=lambda e: e[1])]
            raise Refusal("\n".join(["kube-proxy's new pods do not come up:", *lines[:5]]))
        if unwell := machine.wait_for(
            lambda: list(workloads.unwell(api, self.others, ())), self.leader.timeout
        ):
            raise Refusal(unwell[0].finding().message)
        return 0
