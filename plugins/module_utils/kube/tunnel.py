"""A port-forward: a stream to a port on a pod's own loopback, inside a WebSocket.

Each message begins with a channel: 0 carries the data and 1 an error. The first two bytes on
either channel repeat the port.
"""

from __future__ import annotations

import base64
import contextlib
import os
import time
from collections.abc import Iterator

from .client import Client, checked, path_of, wait_for_turn
from .streams import LARGEST_ANSWER, Stream, switch

_BINARY = 2
_CLOSE = 8
_PING = 9
_PONG = 10


class NotForwarded(OSError):
    """The node was reached, and says that it cannot connect to the port."""


class _Forward(Stream):
    def __init__(self, below: Stream) -> None:
        self.wire = below.wire
        self._below = below
        self._channel = 0
        self._skip = [2, 2]

    def _send(self, kind: int, payload: bytes) -> None:
        size = len(payload)
        mask = os.urandom(4)
        length = bytes([128 | size]) if size < 126 else b"\xfe" + size.to_bytes(2, "big")
        masked = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload))
        self._below.sendall(bytes([128 | kind]) + length + mask + masked)

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), 32768):
            self._send(_BINARY, b"\0" + data[start : start + 32768])

    def _frame(self) -> tuple[int, bytes]:
        first, size = self._below.exactly(2)
        if size >= 126:
            size = int.from_bytes(self._below.exactly(2 if size == 126 else 8), "big")
        if size > LARGEST_ANSWER:
            raise OSError("the port-forward sends nonsense")
        return first & 15, self._below.exactly(size)

    def more(self) -> bytes:
        while True:
            kind, payload = self._frame()
            if kind == _CLOSE:
                return b""
            if kind == _PING:
                self._send(_PONG, payload[:125])
            elif kind <= _BINARY and payload:
                if kind:
                    self._channel = min(payload[0], 1)
                    payload = payload[1:]
                skip = self._skip[self._channel]
                self._skip[self._channel] = max(skip - len(payload), 0)
                payload = payload[skip:]
                if self._channel and payload:
                    text = payload.decode("utf-8", "replace")
                    raise NotForwarded("connection refused" if "refused" in text else text[-300:])
                if payload:
                    return payload


@contextlib.contextmanager
def forward(
    client: Client, namespace: str, pod: str, port: int, seconds: float
) -> Iterator[Stream]:
    """All that is done with the stream must fit into `seconds`."""
    deadline = time.monotonic() + seconds
    path = path_of("/api/v1/namespaces", namespace, "pods", pod, "portforward")
    headers = (
        *client.headers,
        ("Connection", "Upgrade"),
        ("Upgrade", "websocket"),
        ("Sec-WebSocket-Version", "13"),
        ("Sec-WebSocket-Key", base64.b64encode(os.urandom(16)).decode()),
        ("Sec-WebSocket-Protocol", "v4.channel.k8s.io"),
    )
    while True:
        stream = client.open(deadline)
        try:
            if not (
                refusal := switch(stream, f"GET {client.prefix}{path}?ports={port}", headers, 101)
            ):
                yield _Forward(stream)
                return
        finally:
            stream.wire.hang_up()
        if not wait_for_turn(refusal, deadline):
            checked(refusal, "the port-forward")
            raise OSError("something before the API server does not pass WebSockets on")
