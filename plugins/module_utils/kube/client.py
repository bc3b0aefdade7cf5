"""An API server, a component or etcd, from the controller or a node. Safe to share between threads."""

from __future__ import annotations

import builtins
import contextlib
import json
import random
import re
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from ..findings import Refusal
from .streams import (
    FAILURES,
    Answer,
    Stream,
    Tls,
    ask,
    dial,
    exchange,
    read_answer,
    tls_context,
    without_password,
)

SECONDS = 30.0
PAGE = 250
NODES = "/api/v1/nodes"
SYSTEM = "/api/v1/namespaces/kube-system"
_FIXES = {
    401: "renew the kubeconfig's certificate or token",
    403: "grant the role that `lockstep audit --rbac` prints",
}


class ApiError(Refusal):
    """`status` is the HTTP status, or 0 where there was no answer. `brief` leaves the request out."""

    def __init__(self, cause: str, fix: str = "", status: int = 0, brief: str = "") -> None:
        super().__init__(cause, fix or _FIXES.get(status, ""))
        self.status = status
        self.brief = (brief or cause).rstrip(".")


def path_of(base: str, *names: str) -> str:
    """A name from the cluster or from a file stays one part of the path."""
    return "/".join([base, *(quote(name, safe=":") for name in names)])


def reason(error: BaseException, seconds: float) -> str:
    if isinstance(error, (TimeoutError, socket.timeout)):
        return f"no answer in {seconds:g} s"
    known = (getattr(error, name, None) for name in ("verify_message", "reason", "strerror"))
    return str(next(filter(None, known), error) or type(error).__name__).rstrip(".")


def checked(answer: Answer, what: str) -> Answer:
    if 200 <= answer.status < 300:
        return answer
    text = answer.body[:100_000].decode("utf-8", "replace")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        text = str(json.loads(text)["message"])
    # A health check lists all of its parts, and marks those that fail.
    text = "; ".join(re.findall(r"(?m)^\[-\](.*)", text)) or text
    brief = " ".join(text.split())[:1000] or f"status {answer.status}"
    raise ApiError(f"{what} gave {answer.status}: {brief}", status=answer.status, brief=brief)


def wait_for_turn(answer: Answer, deadline: float) -> bool:
    """After "too many requests", sleep as long as asked, if the time limit allows."""
    asked = answer.headers.get("Retry-After", "")
    pause = (int(asked) if asked.isdecimal() else 1) + random.uniform(0, 0.3)
    if again := answer.status == 429 and time.monotonic() + pause < deadline:
        time.sleep(pause)
    return again


@dataclass(frozen=True)
class Access:
    server: str
    # PEM. Empty for the system's authorities, None to verify nothing.
    ca: str | None = ""
    # The client certificate and its key, in PEM.
    pair: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    server_name: str = ""
    proxy: str = field(default="", repr=False)
    namespace: str = "default"

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.server)
        return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


class Api:
    """Kubernetes' verbs, however the requests travel."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.server = access.server
        self.ca = access.ca or ""

    def _send(self, method: str, path: str, body: bytes | None, timeout: float | None) -> Answer:
        raise NotImplementedError

    def _object(self, answer: Answer, path: str) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(answer.body), dict):
                return found
        raise ApiError(
            f"{self.server}{path} does not answer as Kubernetes does.",
            "check the kubeconfig's server",
        )

    def raw(self, path: str, timeout: float | None = None) -> bytes:
        return self._send("GET", path, None, timeout).body

    def get(self, path: str, timeout: float | None = None) -> dict[str, Any]:
        return self._object(self._send("GET", path, None, timeout), path)

    def find(self, path: str) -> dict[str, Any] | None:
        """The object, or None if there is none."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def write(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """A PATCH is a merge patch."""
        data = None if body is None else json.dumps(body).encode()
        return self._object(self._send(method, path, data, None), path)

    def dry_run(self, path: str, body: object) -> dict[str, Any]:
        """What the server would store for a new object."""
        return self.write("POST", f"{path}?dryRun=All", body)

    def delete(self, path: str) -> None:
        """An object that is gone already is no fault."""
        try:
            self.write("DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise

    def each(self, path: str, **query: str) -> Iterator[dict[str, Any]]:
        """A collection's items, with one page in memory at a time."""
        query.setdefault("limit", str(PAGE))
        while True:
            page = self.get(f"{path}{'&' if '?' in path else '?'}{urlencode(query)}")
            yield from page.get("items") or ()
            if not (token := (page.get("metadata") or {}).get("continue")):
                return
            query["continue"] = token

    def list(self, path: str, **query: str) -> builtins.list[dict[str, Any]]:
        return list(self.each(path, **query))


class Client(Api):
    """The connections to one server."""

    def __init__(self, access: Access, timeout: float = SECONDS) -> None:
        super().__init__(access)
        self.timeout = timeout
        self._url = urlsplit(access.server)
        self.tls = tls_context(access.ca, access.pair)
        self.headers = (
            ("Host", self._url.netloc),
            ("User-Agent", "lockstep"),
            # As with kubectl, a token never travels in the clear.
            *(access.headers if self._url.scheme == "https" else ()),
        )
        self.prefix = self._url.path
        self._idle: deque[Stream] = deque()

    @cached_property
    def tls_to_self_signed(self) -> ssl.SSLContext:
        """For the scheduler and the controller manager, which sign their own certificates."""
        return tls_context(None, self.access.pair)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().wire.hang_up()

    def open(self, deadline: float) -> Stream:
        """A new connection, which the caller hangs up."""
        stream = dial(*self.access.address, self.access.proxy, deadline)
        name = self.access.server_name or self.access.address[0]
        try:
            return Tls(stream, self.tls, name) if self._url.scheme == "https" else stream
        except BaseException:
            stream.wire.hang_up()
            raise

    def _once(self, method: str, path: str, body: bytes | None, deadline: float) -> Answer:
        idle = None
        with contextlib.suppress(IndexError):
            idle = self._idle.pop()
        stream = idle or self.open(deadline)
        stream.wire.deadline = deadline
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = (*self.headers, ("Content-Type", kind)) if body else self.headers
        try:
            answer = exchange(stream, method, self.prefix + path, headers, body)
        except BaseException as error:
            stream.wire.hang_up()
            # The server may have closed a connection that lay idle.
            if idle and isinstance(error, ConnectionError):
                return self._once(method, path, body, deadline)
            raise
        if answer.reusable:
            self._idle.append(stream)
        else:
            stream.wire.hang_up()
        return answer

    def _send(self, method: str, path: str, body: bytes | None, timeout: float | None) -> Answer:
        seconds = timeout or self.timeout
        deadline = time.monotonic() + seconds
        what = f"{method} {path.partition('?')[0]}"
        try:
            while wait_for_turn(answer := self._once(method, path, body, deadline), deadline):
                pass
        except ssl.SSLCertVerificationError as error:
            raise ApiError(
                f"The certificate of {self.server} is not trusted: {reason(error, seconds)}.",
                "use this cluster's own kubeconfig, with an address that its certificate names",
            ) from None
        except FAILURES as error:
            proxy = without_password(self.access.proxy)
            through = f" through {proxy}" if proxy else ""
            raise ApiError(
                f"{what} at {self.server}{through} failed: {reason(error, seconds)}",
                "check that the API server runs, and that this machine reaches it",
                brief=reason(error, seconds),
            ) from None
        return checked(answer, what)

    def lines(self, path: str) -> Iterator[bytes]:
        """The answer to an empty POST, of any size. Each line has the whole time limit."""
        try:
            stream = self.open(time.monotonic() + self.timeout)
            try:
                response = ask(stream, "POST", path, self.headers, b"{}")
                if response.status != 200:
                    checked(read_answer(response), f"POST {path}")
                for line in response:
                    yield line
                    stream.wire.deadline = time.monotonic() + self.timeout
            finally:
                stream.wire.hang_up()
        except FAILURES as error:
            raise ApiError(
                f"{self.server}{path} broke off: {reason(error, self.timeout)}"
            ) from None
