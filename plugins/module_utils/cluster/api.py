"""A small Kubernetes client for control-plane nodes. It never uses a proxy."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
import tempfile
from typing import Any
from urllib.parse import urlsplit

from ..commands import run
from ..findings import Refusal
from .membership import ADMIN_CONF


class ApiError(Refusal):
    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


def fetch(
    url: str,
    context: ssl.SSLContext | None = None,
    method: str = "GET",
    body: Any = None,
    timeout: float = 15,
) -> str:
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
        text = response.read().decode("utf-8", "replace")
    except (OSError, http.client.HTTPException) as error:
        raise ApiError(f"{parts.netloc} does not answer: {error}") from None
    finally:
        connection.close()
    if response.status >= 300:
        raise ApiError(f"{method} {url} gave {response.status}: {text[:500]}", response.status)
    return text


class Api:
    """The cluster, as the holder of this node's admin kubeconfig."""

    def __init__(self) -> None:
        view = run(
            "kubectl",
            "--kubeconfig",
            ADMIN_CONF,
            "config",
            "view",
            "--raw",
            "--flatten",
            "--minify",
            "-o",
            "json",
        )
        config = json.loads(view)
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.server: str = cluster["server"]
        self.ca = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._verified = ssl.create_default_context(cadata=self.ca)
        # Python 3.13's strict mode wants extensions that kubeadm's certificates may lack.
        self._verified.verify_flags &= ~ssl.VERIFY_X509_STRICT
        # The scheduler and the controller manager sign their own serving certificates.
        self.local = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.local.check_hostname, self.local.verify_mode = False, ssl.CERT_NONE
        with tempfile.NamedTemporaryFile(dir="/run") as pair:
            for part in ("client-certificate-data", "client-key-data"):
                pair.write(base64.b64decode(user[part]) + b"\n")
            pair.flush()
            for context in (self._verified, self.local):
                context.load_cert_chain(pair.name)

    def text(self, path: str, method: str = "GET", body: Any = None) -> str:
        return fetch(self.server + path, self._verified, method, body)

    def call(self, path: str, method: str = "GET", body: Any = None) -> Any:
        return json.loads(self.text(path, method, body))

    def delete(self, path: str) -> None:
        try:
            self.text(path, "DELETE")
        except ApiError as error:
            if error.status != 404:
                raise
