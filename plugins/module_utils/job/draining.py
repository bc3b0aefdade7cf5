"""Ending an API server that has shut down but for its watches."""

from __future__ import annotations

import signal

from ..commands import parse_flags
from ..machine import Machine
from ..processes import Process

_API_SERVER = "kube-apiserver"
# How long the requests that are under way get, once the port has closed.
_LAST_REQUESTS = 5
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _needs_its_time(flags: dict[str, list[str]]) -> bool:
    """Whether it still has audit events to deliver, or was told to end its watches slowly."""
    slow = ("audit-webhook-config-file", "shutdown-watch-termination-grace-period")
    return any(name in flags for name in slow) or "batch" in flags.get("audit-log-mode", ())


class DrainingApiServer:
    """Make one before anything stops the node's API server, and call `end_if_drained` while waiting.

    An API server that is told to stop leaves its Service, waits for its shutdown delay, and closes its
    port. It then waits for its watches. Those never end, so after 30 s the kubelet kills it.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._closed_at: float | None = None
        # One that is just starting has a closed port too.
        self._server = next(filter(self._may_be_ended, machine.processes(_API_SERVER)), None)

    def _may_be_ended(self, server: Process) -> bool:
        flags = parse_flags(server.argv[1:])
        return not _needs_its_time(flags) and not self._port_is_closed(server)

    def _port_is_closed(self, server: Process) -> bool:
        flags = parse_flags(server.argv[1:])
        address = flags.get("bind-address", ["0.0.0.0"])[-1]
        port = flags.get("secure-port", ["6443"])[-1]
        try:
            self._machine.connect(_LOOPBACK.get(address, address), int(port), 1)
        except (OSError, ValueError) as error:
            # A timeout says nothing.
            return isinstance(error, ConnectionRefusedError)
        return False

    def end_if_drained(self) -> None:
        machine = self._machine
        server = self._server
        if not server or server.identity not in (
            p.identity for p in machine.processes(_API_SERVER)
        ):
            return
        if not self._port_is_closed(server):
            self._closed_at = None
        elif self._closed_at is None:
            self._closed_at = machine.monotonic()
        elif machine.monotonic() - self._closed_at >= _LAST_REQUESTS:
            machine.signal(server, signal.SIGKILL)
