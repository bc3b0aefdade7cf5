"""Traffic as a pod sends it. The node's own Python enters the pod's network, so no image needs tools."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...files import Tree
from ...findings import Refusal
from ...machine import Machine
from ...messages import Question, Request
from ...observe.ports import Target, tried

_OWN_NETWORK = "/proc/self/ns/net"
DNS_PORT = 53


def _network_of(tree: Tree, uid: str) -> str:
    """A pod's cgroup has its uid, in which the driver systemd writes underscores."""
    for process in filter(str.isdigit, tree.names("/proc")):
        with contextlib.suppress(OSError):  # It may end at any moment.
            cgroups = (tree.read(f"/proc/{process}/cgroup") or "").replace("_", "-")
            network = f"/proc/{process}/ns/net"
            if uid in cgroups and tree.link(network) not in (None, tree.link(_OWN_NETWORK)):
                return network
    raise Refusal("the host shows no process of the pod")


@dataclass(frozen=True)
class InPod(Question[Any]):
    uid: str
    request: Request[Any]

    def serve(self, machine: Machine) -> Any:
        with machine.inside_network(_network_of(machine.tree, self.uid)):
            return self.request.serve(machine)


def looked_up(machine: Machine, server: Target, name: str) -> Target:
    """One question over UDP, as RFC 1035 has it, for an address of the server's own family."""
    six = ":" in server.address
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    header = os.urandom(2) + struct.pack("!5H", 0x100, 1, 0, 0, 0)
    question = header + labels + struct.pack("!BHH", 0, 28 if six else 1, 1)
    try:
        answer = machine.exchange_datagram(server.address, server.port, question, 2)
        flags, _questions, answers = struct.unpack_from("!3H", answer, 2)
    except (OSError, struct.error) as error:
        return replace(server, error=getattr(error, "strerror", None) or str(error))
    return server if answers and not flags & 0xF else replace(server, error=f"it has no {name}")


@dataclass(frozen=True)
class Reach(Question[list[Target]]):
    """Gives the targets that stay out of reach. One at DNS's port is asked for `name`."""

    targets: Sequence[Target]
    name: str
    # Routes and kube-proxy's rules take a moment to arrive.
    patience: int

    def _missed(self, machine: Machine) -> list[Target]:
        results = [
            looked_up(machine, target, self.name)
            if target.port == DNS_PORT
            else tried(machine, target)
            for target in self.targets
        ]
        return [target for target in results if target.error]

    def serve(self, machine: Machine) -> list[Target]:
        return machine.wait_for(lambda: self._missed(machine), self.patience)
