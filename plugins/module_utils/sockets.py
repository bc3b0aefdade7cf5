"""What a real machine does on the network, apart from speaking to an API. A fault is an OSError."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import socket
import ssl
import time
from collections.abc import Iterator, Sequence

from .findings import Refusal
from .kube.streams import tls_context

# An abstract socket leaves no file. A connection to it ends the listener.
_CONTROL = "\0lockstep-port-check"
_OWN_NETWORK = "/proc/self/ns/net"
_CLONE_NEWNET = 0x40000000


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def source_address(destination: str) -> str:
    """Connecting a datagram socket asks the routing table, and sends nothing."""
    with socket.socket(_family(destination), socket.SOCK_DGRAM) as probe:
        probe.connect((destination, 9))
        return str(probe.getsockname()[0]).partition("%")[0]


def exchange_datagram(address: str, port: int, question: bytes, seconds: float) -> bytes:
    with socket.socket(_family(address), socket.SOCK_DGRAM) as wire:
        wire.settimeout(seconds)
        wire.connect((address, port))
        wire.send(question)
        return wire.recv(4096)


def served_certificate(address: str, port: int, pair: str, seconds: float) -> str:
    with (
        socket.create_connection((address, port), seconds) as plain,
        tls_context(None, pair).wrap_socket(plain) as secure,
    ):
        return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"")


def stop_listening() -> None:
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
    """Answer on `ports` from a process of its own, and return those that are taken."""
    stop_listening()
    listeners = []
    taken = []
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


def _enter(network: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(network, _CLONE_NEWNET):
        raise Refusal(f"the pod's network cannot be entered: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def inside(network: str) -> Iterator[None]:
    """Move this thread into a network namespace, which is given by its path."""
    with open(_OWN_NETWORK) as own, open(network) as pods:
        _enter(pods.fileno())
        try:
            yield
        finally:
            _enter(own.fileno())
