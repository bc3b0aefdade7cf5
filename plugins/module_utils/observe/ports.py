"""Whether nodes reach each other's ports, tried before anything listens on them for real.

A firewall that rejects looks like a closed port, so a short-lived listener stands in.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from ..files import Tree
from ..messages import Message, Request

# An abstract socket leaves no file. A connection to it ends the listener.
_CONTROL = "\0lockstep-port-check"


def _stop() -> None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as control:
        control.settimeout(10)
        control.connect(_CONTROL)
        control.recv(1)


def _serve(control: socket.socket, listeners: list[socket.socket], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        for ready in select.select([control, *listeners], [], [], left)[0]:
            connection = ready.accept()[0]
            if ready is control:
                for listener in (control, *listeners):
                    listener.close()
                return
            connection.close()


def _listen(ports: Sequence[int], ipv6: bool, seconds: float) -> list[int]:
    """Answer on `ports` from a process of its own."""
    _stop()
    listeners, taken = [], []
    for port in ports:
        try:
            family = socket.AF_INET6 if ipv6 else socket.AF_INET
            listeners.append(socket.create_server(("", port), family=family, dualstack_ipv6=ipv6))
        except OSError:
            taken.append(port)
    control = socket.socket(socket.AF_UNIX)
    control.bind(_CONTROL)
    control.listen()
    if os.fork() == 0:
        try:
            os.setsid()
            for descriptor in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            _serve(control, listeners, seconds)
        finally:
            os._exit(0)
    for listener in (control, *listeners):
        listener.close()
    return taken


@dataclass(frozen=True)
class Target(Message):
    host: str
    address: str
    port: int
    # The component that listens there.
    owner: str
    error: str = ""


def tried(target: Target) -> Target:
    try:
        socket.create_connection((target.address, target.port), timeout=5).close()
    except OSError as error:
        return replace(target, error=error.strerror or str(error))
    return target


@dataclass(frozen=True)
class Listen(Request[list[int]]):
    """Gives the ports that another program holds."""

    ports: Sequence[int]
    ipv6: bool
    seconds: float

    def serve(self, tree: Tree) -> list[int]:
        return _listen(self.ports, self.ipv6, self.seconds)


@dataclass(frozen=True)
class Connect(Request[list[Target]]):
    """Gives the targets that cannot be reached."""

    targets: Sequence[Target]

    def serve(self, tree: Tree) -> list[Target]:
        with ThreadPoolExecutor(64) as pool:
            return [target for target in pool.map(tried, self.targets) if target.error]


class StopListening(Request[None]):
    def serve(self, tree: Tree) -> None:
        _stop()
