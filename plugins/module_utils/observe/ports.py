"""Whether nodes reach each other's ports, tried before anything listens on them for real.

A firewall that rejects looks like a closed port, so a short-lived listener stands in.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..outcome import Outcome

# An abstract socket leaves no file. A connection to it ends the listener.
_CONTROL = "\0lockstep-port-check"


def stop() -> None:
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


def listen(ports: Sequence[int], ipv6: bool, seconds: float) -> list[int]:
    """Answer on `ports` from a process of its own. Returns those that another program holds."""
    stop()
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


def _fault(target: Mapping[str, Any]) -> dict[str, Any] | None:
    try:
        socket.create_connection((target["address"], target["port"]), timeout=5).close()
    except OSError as error:
        return {**target, "error": error.strerror or str(error)}
    return None


def check(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    if wanted["step"] == "listen":
        outcome.data["taken"] = listen(wanted["ports"], wanted["ipv6"], wanted["seconds"])
    elif wanted["step"] == "connect":
        with ThreadPoolExecutor(64) as pool:
            outcome.data["blocked"] = list(filter(None, pool.map(_fault, wanted["targets"])))
    else:
        stop()
