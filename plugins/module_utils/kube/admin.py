"""The cluster, as the holder of a control-plane node's admin kubeconfig. No proxy is ever used."""

from __future__ import annotations

import base64
import calendar
import json
import re
import time
from collections.abc import Iterable
from dataclasses import replace

from ..files import Tree
from ..findings import Refusal
from ..machine import Machine
from ..observe.membership import ADMIN_CONF, kubeconfig_fields, manifest
from .client import Access, Api, ApiError
from .streams import Answer, url_of

_PEMS = ("certificate-authority-data", "client-certificate-data", "client-key-data")


def access(machine: Machine) -> Access:
    fields = kubeconfig_fields(machine.tree.read(ADMIN_CONF) or "")
    if not all(map(fields.get, ("server", *_PEMS))):
        # kubectl reads a file that is not as kubeadm writes it.
        view = ("config", "view", "--raw", "--flatten", "--minify", "-o", "json")
        config = json.loads(
            machine.run("kubectl", "--kubeconfig", machine.tree.real(ADMIN_CONF), *view)
        )
        for kind in ("cluster", "user"):
            fields.update((config.get(f"{kind}s") or [{}])[0].get(kind) or {})
    if not all(map(fields.get, ("server", *_PEMS))):
        fix = "run `kubeadm init phase kubeconfig admin`"
        raise Refusal(f"{ADMIN_CONF} has no client certificate.", fix)
    ca, certificate, key = (base64.b64decode(fields[name]).decode() for name in _PEMS)
    return Access(fields["server"], ca, f"{certificate}\n{key}")


def own_server(tree: Tree) -> str | None:
    """The API server of this node, if it runs one."""
    text = tree.read(manifest("kube-apiserver")) or ""
    flags = dict(re.findall(r"--(advertise-address|secure-port)=([\w.:]+)", text))
    if not (address := flags.get("advertise-address")):
        return None
    return url_of("https", address, flags.get("secure-port", 6443))


class Admin(Api):
    """While one API server restarts, a request goes to the next: this node's, `others`, the endpoint."""

    def __init__(self, machine: Machine, others: Iterable[str] = (), user: str = "") -> None:
        headers = (("Impersonate-User", user),) if user else ()
        super().__init__(replace(access(machine), headers=headers))
        servers = dict.fromkeys(filter(None, [own_server(machine.tree), *others, self.server]))
        self._clients = [
            machine.client(replace(self.access, server=server), 15) for server in servers
        ]

    def _send(self, method: str, path: str, body: bytes | None, timeout: float | None) -> Answer:
        faults = []
        for client in self._clients:
            try:
                answer = client._send(method, path, body, timeout)
            except ApiError as error:
                # A server that has just started says 403 until it has read the roles.
                if error.status not in (0, 403, 429) and error.status < 500:
                    raise
                faults.append(error)
            else:
                self._clients = [client, *(other for other in self._clients if other is not client)]
                return answer
        raise max(faults, key=lambda error: bool(error.status))


def epoch(timestamp: str) -> float:
    """The API's times are in UTC."""
    return calendar.timegm(time.strptime(timestamp[:19], "%Y-%m-%dT%H:%M:%S"))
