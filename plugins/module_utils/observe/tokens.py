"""Service-account tokens, as the running API servers sign and accept them."""

from __future__ import annotations

import base64
import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..commands import wait_for
from ..files import Tree
from ..findings import ERROR, Finding, Refusal
from ..kube import admin
from ..kube.client import SYSTEM, Access, ApiError, Client, fetch
from ..messages import Message, Object, Request
from . import installed, processes
from .membership import CA, KUBELET_CONF
from .observed import KUBE_PROXY

_MOUNTED = "run/secrets/kubernetes.io/serviceaccount/token"
_DAY, _PATIENCE = 86400, 20


def refusal(subject: str, message: str) -> Finding:
    fix = (
        "accept the former issuer, audience and key again; or restart every pod that calls the API"
    )
    return Finding("token-refused", ERROR, subject, message, fix)


def _issue(api: Client, seconds: int) -> str:
    """Of an account that has no rights. Nothing is stored."""
    body = {"spec": {"expirationSeconds": seconds}}
    return str(
        api.write("POST", f"{SYSTEM}/serviceaccounts/default/token", body)["status"]["token"]
    )


def _part(token: str, number: int) -> Object:
    found: Object = json.loads(base64.urlsafe_b64decode(token.split(".")[number] + "=="))
    return found


def _status(server: str, ca: str | None, token: str) -> int:
    try:
        fetch(f"{server}/api", Access("", ca, headers=(("Authorization", f"Bearer {token}"),)))
    except ApiError as error:
        return error.status
    return 200


@dataclass(frozen=True)
class TokenKeys(Message):
    """One API server's, by their ids."""

    signs: str
    accepts: Sequence[str]


def keys_of(tree: Tree, servers: Mapping[str, str]) -> dict[str, TokenKeys]:
    """Of those that answer, by node."""
    found, access = {}, admin.access(tree)
    for node, url in servers.items():
        with contextlib.suppress(ApiError), Client(replace(access, server=url)) as api:
            signs = str(_part(_issue(api, 600), 0).get("kid"))
            # It is served only for an issuer that is a URL.
            listed = (api.find("/openid/v1/jwks") or {}).get("keys", ())
            found[node] = TokenKeys(signs, [signs, *(key["kid"] for key in listed)])
    return found


class TakeToken(Request[str]):
    """Empty if the cluster gives none: that must not stop the run that mends it."""

    def serve(self, tree: Tree) -> str:
        with contextlib.suppress(Refusal):
            return _issue(admin.Admin(tree), _DAY)
        return ""


@dataclass(frozen=True)
class TryToken(Request[dict[str, int]]):
    """Gives each server's HTTP status, or nothing for a token that has expired meanwhile."""

    token: str
    servers: Mapping[str, str]

    def serve(self, tree: Tree) -> dict[str, int]:
        ca, found = admin.access(tree).ca, dict[str, int]()

        def refused() -> bool:
            found.update({node: _status(url, ca, self.token) for node, url in self.servers.items()})
            return any(status not in (200, 403) for status in found.values())

        if _part(self.token, 1)["exp"] > time.time() + 2 * _PATIENCE:
            wait_for(refused, _PATIENCE)
        return found


def proxy_is_refused(tree: Tree) -> bool:
    """Whether the API turns away the token that this node's kube-proxy has."""
    server = installed.servers(tree).get(KUBELET_CONF)
    for process in processes.find(KUBE_PROXY)[:1]:
        # In most images, /var/run is a link.
        for path in (f"/proc/{process.pid}/root/{top}{_MOUNTED}" for top in ("", "var/")):
            with contextlib.suppress(OSError), open(path) as file:
                return bool(server and _status(server, tree.read(CA), file.read().strip()) == 401)
    return False
