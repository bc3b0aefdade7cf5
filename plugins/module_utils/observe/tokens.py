"""Service-account tokens, as the running API servers sign and accept them."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..findings import ERROR, Finding, Refusal
from ..kube import admin
from ..kube.client import SYSTEM, Access, Api, ApiError
from ..kube.urls import fetch
from ..machine import Machine
from ..messages import Message, Object, Question
from . import installed
from .membership import CA, KUBELET_CONF
from .observed import KUBE_PROXY

_MOUNTED = "/var/run/secrets/kubernetes.io/serviceaccount/token"
JOIN_DESCRIPTION = "Lockstep, for one run"
_DAY = 86400
_PATIENCE = 20


def of_joins(api: Api) -> list[str]:
    """Return the ids of the bootstrap tokens that Lockstep has made, and not yet withdrawn."""
    # They expire by themselves, and Secrets that cannot be read must not stop the run that mends that.
    with contextlib.suppress(ApiError):
        listed = api.list(f"{SYSTEM}/secrets", fieldSelector="type=bootstrap.kubernetes.io/token")
        ours = base64.b64encode(JOIN_DESCRIPTION.encode()).decode()
        names = (
            own["metadata"]["name"]
            for own in listed
            if own.get("data", {}).get("description") == ours
        )
        return [name.removeprefix("bootstrap-token-") for name in names]
    return []


def refusal(subject: str, message: str) -> Finding:
    fix = (
        "accept the former issuer, audience and key again; or restart every pod that calls the API"
    )
    return Finding("token-refused", ERROR, subject, message, fix)


def _issue(api: Api, seconds: int) -> str:
    """Of an account that has no rights. Nothing is stored."""
    body = {"spec": {"expirationSeconds": seconds}}
    return str(
        api.write("POST", f"{SYSTEM}/serviceaccounts/default/token", body)["status"]["token"]
    )


def _part(token: str, number: int) -> Object:
    found: Object = json.loads(base64.urlsafe_b64decode(token.split(".")[number] + "=="))
    return found


def _status(machine: Machine, server: str, ca: str | None, token: str) -> int:
    try:
        fetch(
            machine,
            f"{server}/api",
            Access("", ca, headers=(("Authorization", f"Bearer {token}"),)),
        )
    except ApiError as error:
        return error.status
    return 200


@dataclass(frozen=True)
class TokenKeys(Message):
    """One API server's, by their ids."""

    signs: str
    accepts: Sequence[str]


def keys_of(machine: Machine, servers: Mapping[str, str]) -> dict[str, TokenKeys]:
    """Of those that answer, by node."""
    found = {}
    access = admin.access(machine)
    for node, url in servers.items():
        with contextlib.suppress(ApiError), machine.client(replace(access, server=url)) as api:
            signs = str(_part(_issue(api, 600), 0).get("kid"))
            # It is served only for an issuer that is a URL.
            listed = (api.find("/openid/v1/jwks") or {}).get("keys", ())
            found[node] = TokenKeys(signs, [signs, *(key["kid"] for key in listed)])
    return found


class TakeToken(Question[str]):
    """Empty if the cluster gives none: that must not stop the run that mends it."""

    def serve(self, machine: Machine) -> str:
        with contextlib.suppress(Refusal):
            return _issue(admin.Admin(machine), _DAY)
        return ""


@dataclass(frozen=True)
class TryToken(Question[dict[str, int]]):
    """Gives each server's HTTP status, or nothing for a token that has expired meanwhile."""

    token: str
    servers: Mapping[str, str]

    def serve(self, machine: Machine) -> dict[str, int]:
        ca = admin.access(machine).ca
        found = dict[str, int]()

        def refused() -> bool:
            found.update(
                {node: _status(machine, url, ca, self.token) for node, url in self.servers.items()}
            )
            return any(status not in (200, 403) for status in found.values())

        if _part(self.token, 1)["exp"] > machine.now() + 2 * _PATIENCE:
            machine.wait_for(refused, _PATIENCE)
        return found


def proxy_is_refused(machine: Machine) -> bool:
    """Whether the API turns away the token that this node's kube-proxy has."""
    server = installed.servers(machine.tree).get(KUBELET_CONF)
    for process in machine.processes(KUBE_PROXY)[:1]:
        with contextlib.suppress(OSError):
            token = (machine.tree_of(process).read(_MOUNTED) or "").strip()
            return bool(
                server and token and _status(machine, server, machine.tree.read(CA), token) == 401
            )
    return False
