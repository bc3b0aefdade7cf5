"""Traffic as a pod sends it. The node's own Python enters the pod's network, so no image needs tools."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..commands import wait_for
from ..files import Tree
from ..findings import Refusal
from ..messages import Request
from .ports import Target, tried

_OWN_NETWORK = "/proc/self/ns/net"
_CLONE_NEWNET = 0x40000000
DNS_PORT = 53


def _network_of(tree: Tree, uid: str) -> str:
    """A pod's cgroup has its uid, in which the driver systemd writes underscores."""
    for process in filter(str.isdigit, tree.names("/proc")):
        with contextlib.suppress(OSError):  # It may end at any moment.
            cgroups = (tree.read(f"/proc/{process}/cgroup") or "").replace("_", "-")
            network = f"/proc/{process}/ns/net"
            if uid in cgroups and os.readlink(network) != os.readlink(_OWN_NETWORK):
                return network
    raise Refusal("the host shows no process of the pod")


def _enter(network: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(network, _CLONE_NEWNET):
        raise Refusal(f"the pod's network cannot be entered: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def _inside(network: str) -> Iterator[None]:
    with open(_OWN_NETWORK) as own, open(network) as pods:
        _enter(pods.fileno())
        try:
            yield
        finally:
            _enter(own.fileno())


@dataclass(frozen=True)
class InPod(Request[Any]):
    uid: str
    request: Request[Any]

    def serve(self, tree: Tree) -> Any:
        with _inside(_network_of(tree, self.uid)):
            return self.request.serve(tree)


def looked_up(server: Target, name: str) -> Target:
    """One question over UDP, as RFC 1035 has it, for an address of the server's own family."""
    six = ":" in server.address
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    header = os.urandom(2) + struct.pack("!5H", 0x100, 1, 0, 0, 0)
    try:
        with socket.socket(socket.AF_INET6 if six else socket.AF_INET, socket.SOCK_DGRAM) as wire:
            wire.settimeout(2)
            wire.connect((server.address, server.port))
            wire.send(header + labels + struct.pack("!BHH", 0, 28 if six else 1, 1))
            flags, _questions, answers = struct.unpack_from("!3H", wire.recv(4096), 2)
    except (OSError, struct.error) as error:
        return replace(server, error=getattr(error, "strerror", None) or str(error))
    return server if answers and not flags & 0xF else replace(server, error=f"it has no {name}")


@dataclass(frozen=True)
class Reach(Request[list[Target]]):
    """Gives the targets that stay out of reach. One at DNS's port is asked for `name`."""

    targets: Sequence[Target]
    name: str
    # Routes and kube-proxy's rules take a moment to arrive.
    patience: int

    def _missed(self) -> list[Target]:
        results = [
            looked_up(target, self.name) if target.port == DNS_PORT else tried(target)
            for target in self.targets
        ]
        return [target for target in results if target.error]

    def serve(self, tree: Tree) -> list[Target]:
        return wait_for(self._missed, self.patience)
