"""Byte streams that stack: TCP, a proxy's tunnel, TLS, and HTTP on top of any of them.

One deadline bounds a whole exchange. A socket's own timeout would let a server that sends a
byte now and then hold us for ever.
"""

from __future__ import annotations

import base64
import contextlib
import http.client
import io
import os
import re
import socket
import ssl
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

LARGEST_ANSWER = 128_000_000
_CHUNK = 65536
FAILURES = (OSError, http.client.HTTPException, zlib.error, ValueError)
Headers = Iterable[tuple[str, str]]
_T = TypeVar("_T")


class Stream:
    """As much of a socket as http.client needs."""

    wire: Wire
    _ahead = b""

    def more(self) -> bytes:
        """Whatever comes next. Nothing at the end."""
        raise NotImplementedError

    def recv(self, size: int) -> bytes:
        data = self._ahead or self.more()
        self._ahead = data[size:]
        return data[:size]

    def peek_to(self, mark: bytes) -> bytes:
        """Everything up to and with `mark`, which is still there to be read."""
        while mark not in self._ahead:
            if len(self._ahead) > _CHUNK or not (data := self.more()):
                raise ConnectionResetError("the connection was closed")
            self._ahead += data
        return self._ahead[: self._ahead.index(mark) + len(mark)]

    def sendall(self, data: bytes) -> None:
        raise NotImplementedError

    def exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self.recv(size - len(data))):
                raise ConnectionResetError("the connection was closed")
            data += more
        return bytes(data)

    def makefile(self, _: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), _CHUNK)

    def close(self) -> None:
        """http.client calls this too early. Whoever opened the wire hangs it up."""


class _Reader(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Wire(Stream):
    def __init__(self, host: str, port: int, deadline: float) -> None:
        self.wire = self
        self.deadline = deadline
        self._socket = socket.create_connection((host, port), self._left())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def more(self) -> bytes:
        self._socket.settimeout(self._left())
        return self._socket.recv(_CHUNK)

    def sendall(self, data: bytes) -> None:
        self._socket.settimeout(self._left())
        self._socket.sendall(data)

    def hang_up(self) -> None:
        self._socket.close()


class Tls(Stream):
    def __init__(self, below: Stream, context: ssl.SSLContext, name: str) -> None:
        self.wire = below.wire
        self._below = below
        self._in = ssl.MemoryBIO()
        self._out = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, server_hostname=name)
        self._pump(self._tls.do_handshake)

    def _flush(self) -> None:
        if self._out.pending:
            self._below.sendall(self._out.read())

    def _pump(self, step: Callable[[], _T]) -> _T:
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                self._flush()
                if data := self._below.recv(_CHUNK):
                    self._in.write(data)
                else:
                    self._in.write_eof()
            else:
                self._flush()
                return result

    def more(self) -> bytes:
        try:
            return self._pump(lambda: self._tls.read(_CHUNK))
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""

    def sendall(self, data: bytes) -> None:
        self._pump(lambda: self._tls.write(data))

    @property
    def certificate(self) -> bytes:
        return self._tls.getpeercert(binary_form=True) or b""


@contextlib.contextmanager
def _nameless_file(text: str) -> Iterator[str]:
    """Yield a path from which OpenSSL can read the text once. No kill leaves the file behind."""
    # /run is in memory, and has room on a node whose disk is full.
    folder = "/run" if os.access("/run", os.W_OK) else None
    with tempfile.TemporaryFile("w+", dir=folder) as file:
        file.write(text)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def tls_context(trusted: str | None, pair: str = "") -> ssl.SSLContext:
    """Trust this PEM, or the system's authorities if it is empty, or anyone if it is None."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, a certificate in the bundle is trusted even if it is no root, and a name counts
    # only among the alternative names.
    context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000)  # Unnamed in 3.9.
    context.hostname_checks_common_name = False
    if trusted is None:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif trusted:
        context.load_verify_locations(cadata=trusted)
    else:
        context.load_default_certs()
    if pair:
        with _nameless_file(pair) as certificate, _nameless_file(pair) as key:
            context.load_cert_chain(certificate, key, password="")
    return context


def switch(stream: Stream, request: str, headers: Headers, success: int) -> Answer | None:
    """Ask that the stream carry something else from now on. Returns the answer if that is refused."""
    lines = [f"{request} HTTP/1.1", *(f"{name}: {value}" for name, value in headers), "\r\n"]
    stream.sendall("\r\n".join(lines).encode())
    # What follows the head belongs to the next protocol.
    head = stream.peek_to(b"\r\n\r\n")
    if head[9:12] == str(success).encode():
        stream.exactly(len(head))
        return None
    response = http.client.HTTPResponse(stream)  # type: ignore[arg-type]
    response.begin()
    return read_answer(response)


def _socks(stream: Stream, host: str, port: int) -> None:
    stream.sendall(b"\5\1\0")
    if stream.exactly(2) != b"\5\0":
        raise OSError("the SOCKS proxy wants a password, which is not supported")
    stream.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2, "big"))
    _, refused, _, kind = stream.exactly(4)
    if refused:
        raise OSError("the SOCKS proxy cannot reach it")
    stream.exactly(({1: 4, 4: 16}.get(kind) or stream.exactly(1)[0]) + 2)


def without_password(url: str) -> str:
    return re.sub(r"(?s)^(\w+://)?.*@", r"\1", url)


def authority(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def dial(host: str, port: int, proxy: str, deadline: float) -> Stream:
    if not proxy:
        return Wire(host, port, deadline)
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    usual = {"http": 80, "https": 443}.get(parts.scheme, 1080)
    stream: Stream = Wire(parts.hostname or "", parts.port or usual, deadline)
    try:
        if parts.scheme.startswith("socks5"):
            _socks(stream, host, port)
            return stream
        if parts.scheme == "https":
            stream = Tls(stream, tls_context(""), parts.hostname or "")
        target = authority(host, port)
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
        headers = [("Proxy-Authorization", f"Basic {login.decode()}")] if parts.username else []
        if refusal := switch(stream, f"CONNECT {target}", [("Host", target), *headers], 200):
            raise OSError(f"the proxy answers {refusal.status}")
    except BaseException:
        stream.wire.hang_up()
        raise
    return stream


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    reusable: bool


def read_answer(response: http.client.HTTPResponse) -> Answer:
    body = bytearray()
    while len(body) <= LARGEST_ANSWER and (part := response.read(_CHUNK)):
        body += part
    if response.length and len(body) <= LARGEST_ANSWER:
        raise http.client.IncompleteRead(b"", response.length)
    data = bytes(body)
    if response.headers.get("Content-Encoding") == "gzip":
        data = zlib.decompressobj(31).decompress(data, LARGEST_ANSWER + 1)
    if max(len(data), len(body)) > LARGEST_ANSWER:
        raise OSError(f"the answer is larger than {LARGEST_ANSWER // 10**6} MB")
    return Answer(response.status, response.headers, data, not response.will_close)


def ask(
    stream: Stream, method: str, path: str, headers: Headers, body: bytes | None = None
) -> http.client.HTTPResponse:
    """One request, whose headers include Host. Redirects are never followed."""
    connection = http.client.HTTPConnection("")
    connection.sock = stream
    connection.putrequest(method, path, skip_host=True, skip_accept_encoding=True)
    length = [("Content-Length", str(len(body)))] if body else []
    for name, value in (*headers, *length):
        connection.putheader(name, value)
    connection.endheaders(body)
    return connection.getresponse()


def exchange(
    stream: Stream, method: str, path: str, headers: Headers, body: bytes | None = None
) -> Answer:
    """A request with its whole answer."""
    return read_answer(ask(stream, method, path, (*headers, ("Accept-Encoding", "gzip")), body))


def url_of(scheme: str, address: str, port: object, path: str = "") -> str:
    """Where a server that binds this address is reached from its own host."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"{scheme}://{authority(address, port)}{path}"
