"""A small Kubernetes client for control-plane nodes. It never uses a proxy."""

from __future__ import annotations

import base64
import calendar
import contextlib
import http.client
import json
import re
import ssl
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from ..commands import run
from ..files import Tree
from ..findings import Refusal
from ..observe.membership import ADMIN_CONF, manifest

NODES, SYSTEM = "/api/v1/nodes", "/api/v1/namespaces/kube-system"
_ADMIN_FIELDS = (
    "server",
    "certificate-authority-data",
    "client-certificate-data",
    "client-key-data",
)


class ApiError(Refusal):
    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


@contextlib.contextmanager
def answer(
    url: str, context: ssl.SSLContext | None, method: str, body: Any, timeout: float
) -> Iterator[http.client.HTTPResponse]:
    """A successful response, to be read in pieces."""
    parts = urlsplit(url)
    connection = (
        http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=context)
        if parts.scheme == "https"
        else http.client.HTTPConnection(parts.netloc, timeout=timeout)
    )
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    try:
        data = None if body is None else json.dumps(body)
        connection.request(
            method, parts.path + f"?{parts.query}" * bool(parts.query), data, {"Content-Type": kind}
        )
        response = connection.getresponse()
        if response.status >= 300:
            text = response.read().decode("utf-8", "replace")
            # A health check lists all of its parts, and marks those that fail.
            text = "; ".join(re.findall(r"(?m)^\[-\](.*)", text)) or text
            raise ApiError(f"{method} {url} gave {response.status}: {text[:500]}", response.status)
        yield response
    except (OSError, http.client.HTTPException) as error:
        raise ApiError(f"{parts.netloc} does not answer: {error}") from None
    finally:
        connection.close()


def fetch(
    url: str,
    context: ssl.SSLContext | None = None,
    method: str = "GET",
    body: Any = None,
    timeout: float = 15,
) -> str:
    with answer(url, context, method, body, timeout) as response:
        return response.read().decode("utf-8", "replace")


def fault_of(url: str, context: ssl.SSLContext | None = None) -> str:
    """Why a health check does not pass, or nothing."""
    try:
        fetch(url, context, timeout=5)
    except ApiError as error:
        return error.cause
    return ""


def trusting(ca: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=ca)
    # Python 3.13's strict mode wants extensions that kubeadm's certificates may lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def trusting_anyone() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def admin_fields() -> dict[str, str]:
    """The server and the credentials. kubectl reads a file that is not as kubeadm writes it."""
    found = re.findall(
        rf"(?m)^ +({'|'.join(_ADMIN_FIELDS)}): ([\w+/=:.\[\]-]+)$", Tree().read(ADMIN_CONF) or ""
    )
    if sorted(name for name, _value in found) == sorted(_ADMIN_FIELDS):
        return dict(found)
    view = ("config", "view", "--raw", "--flatten", "--minify", "-o", "json")
    config = json.loads(run("kubectl", "--kubeconfig", ADMIN_CONF, *view))
    parts = [(config.get(f"{kind}s") or [{}])[0].get(kind) or {} for kind in ("cluster", "user")]
    fields = {**parts[0], **parts[1]}
    if not all(map(fields.get, _ADMIN_FIELDS)):
        fix = "run `kubeadm init phase kubeconfig admin`"
        raise Refusal(f"{ADMIN_CONF} has no client certificate.", fix)
    return fields


def own_server() -> str | None:
    """The API server of this node, if it runs one."""
    text = Tree().read(manifest("kube-apiserver")) or ""
    flags = dict(re.findall(r"--(advertise-address|secure-port)=([\w.:]+)", text))
    if not (address := flags.get("advertise-address")):
        return None
    return (
        f"https://{f'[{address}]' if ':' in address else address}:{flags.get('secure-port', 6443)}"
    )


class Api:
    """The cluster, as the holder of this node's admin kubeconfig.

    While one API server restarts, a request goes to the next: this node's, `others`, the endpoint.
    """

    def __init__(self, others: Iterable[str] = ()) -> None:
        admin = admin_fields()
        self.server = admin["server"]
        self._servers = list(dict.fromkeys(filter(None, [own_server(), *others, self.server])))
        self.ca = base64.b64decode(admin["certificate-authority-data"]).decode()
        self.verified = trusting(self.ca)
        # The scheduler and the controller manager sign their own serving certificates.
        self.local = trusting_anyone()
        with tempfile.NamedTemporaryFile(dir="/run") as pair:
            for part in ("client-certificate-data", "client-key-data"):
                pair.write(base64.b64decode(admin[part]) + b"\n")
            pair.flush()
            for context in (self.verified, self.local):
                context.load_cert_chain(pair.name)

    def text(self, path: str, method: str = "GET", body: Any = None) -> str:
        faults = []
        for server in self._servers:
            try:
                text = fetch(server + path, self.verified, method, body)
            except ApiError as error:
                # A server that has just started says 403 until it has read the roles.
                if error.status not in (0, 403, 429) and error.status < 500:
                    raise
                faults.append(error)
            else:
                self._servers = [server, *(other for other in self._servers if other != server)]
                return text
        raise max(faults, key=lambda error: bool(error.status))

    def call(self, path: str, method: str = "GET", body: Any = None) -> Any:
        return json.loads(self.text(path, method, body))

    def find(self, path: str, method: str = "GET") -> Any:
        """As `call`, but None if there is no such object."""
        try:
            return self.call(path, method)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def delete(self, path: str) -> None:
        self.find(path, "DELETE")


def epoch(timestamp: str) -> float:
    """The API's times are in UTC."""
    return calendar.timegm(time.strptime(timestamp[:19], "%Y-%m-%dT%H:%M:%S"))
