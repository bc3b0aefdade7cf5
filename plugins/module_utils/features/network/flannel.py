"""Telling Flannel each node's address. It reads the annotation only when it starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...kube.admin import Admin
from ...kube.client import NODES, Api
from ...machine import Machine
from ...messages import Command
from ...observe.overview import FLANNEL, registered
from ...observe.workloads import Workload

# What it is to use, and what it has told the other nodes.
ANNOUNCED = {"node-public-ip": "public-ip", "node-public-ipv6": "public-ipv6"}


def differs(notes: Mapping[str, str], addresses: Mapping[str, str]) -> bool:
    """Also where it has announced nothing yet: it may have read the Node before the annotation."""
    announced = {key: notes[ANNOUNCED[key]] for key in addresses if ANNOUNCED[key] in notes}
    return not announced or any(addresses[key] != own for key, own in announced.items())


@dataclass(frozen=True)
class AddressFlannel(Command[None]):
    workload: Workload
    # The annotations of each node, without their prefix.
    nodes: Mapping[str, Mapping[str, str]]
    timeout: int

    def _pods(self, api: Api, node: str) -> dict[str, str]:
        """Their paths, by uid."""
        path = f"/api/v1/namespaces/{self.workload.namespace}/pods"
        pods = (pod["metadata"] for pod in api.each(path, fieldSelector=f"spec.nodeName={node}"))
        return {
            pod["uid"]: f"{path}/{pod['name']}"
            for pod in pods
            if self.workload.name in (owner["name"] for owner in pod.get("ownerReferences", ()))
        }

    def serve(self, machine: Machine) -> None:
        api = Admin(machine)
        ended = {}
        for name, addresses in self.nodes.items():
            notes = {FLANNEL + key: address for key, address in addresses.items()}
            node = api.write("PATCH", f"{NODES}/{name}", {"metadata": {"annotations": notes}})
            if differs(registered(node).flannel, addresses):
                ended[name] = self._pods(api, name)
                for path in ended[name].values():
                    api.delete(path)
        # Or the next step would take the old pod for the new one.
        machine.wait_for(
            lambda: any(old.keys() & self._pods(api, n) for n, old in ended.items()), self.timeout
        )
