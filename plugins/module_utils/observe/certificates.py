"""A node's certificates: those in its files, and those that its ports serve. No key leaves the host."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..files import Tree
from ..kube.client import reason
from ..kube.streams import authority
from ..machine import Machine
from ..messages import Message
from .membership import FOLDER, fingerprint
from .observed import API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER

PKI = f"{FOLDER}/pki"
KUBELET_FOLDER = "/var/lib/kubelet"
KUBELET_CLIENT = f"{KUBELET_FOLDER}/pki/kubelet-client-current.pem"
KUBELET_SERVING = f"{KUBELET_FOLDER}/pki/kubelet.crt"
AUTHORITIES = ("ca", "front-proxy-ca", "etcd/ca")
_SECONDS = 5
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]*-----END CERTIFICATE-----")
_EMBEDDED = re.compile(
    r"""client-certificate-data["']?: *["']?((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/]|=)=)?)"""
)


class Issued(NamedTuple):
    """A certificate that kubeadm makes."""

    file: str
    authority: str
    # The one that reads it, if any does.
    component: str = ""

    def path(self, pki: str) -> str:
        return f"{FOLDER if self.file.endswith('.conf') else pki}/{self.file}"


# By kubeadm's name for each.
ISSUED = {
    "apiserver": Issued("apiserver.crt", "ca", API_SERVER),
    "apiserver-kubelet-client": Issued("apiserver-kubelet-client.crt", "ca", API_SERVER),
    "apiserver-etcd-client": Issued("apiserver-etcd-client.crt", "etcd/ca", API_SERVER),
    "front-proxy-client": Issued("front-proxy-client.crt", "front-proxy-ca", API_SERVER),
    "etcd-server": Issued("etcd/server.crt", "etcd/ca", ETCD),
    "etcd-peer": Issued("etcd/peer.crt", "etcd/ca", ETCD),
    "etcd-healthcheck-client": Issued("etcd/healthcheck-client.crt", "etcd/ca"),
    "controller-manager.conf": Issued("controller-manager.conf", "ca", CONTROLLER_MANAGER),
    "scheduler.conf": Issued("scheduler.conf", "ca", SCHEDULER),
    "admin.conf": Issued("admin.conf", "ca"),
    "super-admin.conf": Issued("super-admin.conf", "ca"),
}


def with_key(path: str) -> list[str]:
    """The files of a certificate. A kubeconfig holds its key."""
    return [path, f"{path[:-4]}.key"] if path.endswith(".crt") else [path]


def in_files(tree: Tree, pki: str) -> dict[str, str]:
    """The PEM of the certificates in use, by file."""
    listed = [(pki, ".crt"), (f"{pki}/etcd", ".crt"), (FOLDER, ".conf")]
    paths = [
        f"{folder}/{n}" for folder, end in listed for n in tree.names(folder) if n.endswith(end)
    ]
    found = {}
    for path in (
        *paths,
        KUBELET_CLIENT,
        KUBELET_SERVING,
        f"{KUBELET_FOLDER}/pki/kubelet-server-current.pem",
    ):
        if (text := tree.read(path)) is not None and path.endswith(".conf"):
            embedded = _EMBEDDED.search(text)
            text = embedded and base64.b64decode(embedded[1]).decode("ascii", "ignore")
        if text is not None:
            found[path] = "\n".join(_CERTIFICATE.findall(text))
    return found


@dataclass(frozen=True)
class Certificates(Message):
    folder: str = PKI
    # By path.
    pems: Mapping[str, str] = field(default_factory=dict)
    # The authorities whose keys the host has.
    signers: Sequence[str] = ()
    # The components that began before their kubeconfig was written. The other files are read anew.
    behind: Sequence[str] = ()


def observe(machine: Machine, pki: str) -> Certificates:
    tree = machine.tree
    behind = [
        issued.component
        for issued in ISSUED.values()
        if issued.component and issued.file.endswith(".conf") and tree.exists(issued.path(pki))
        for process in machine.processes(issued.component)[:1]
        if tree.status(issued.path(pki)).st_mtime > process.started + 1
    ]
    signers = [name for name in AUTHORITIES if tree.exists(f"{pki}/{name}.key")]
    return Certificates(pki, in_files(tree, pki), signers, behind)


@dataclass(frozen=True)
class Listener(Message):
    """A port, and the file of the certificate that it is to serve."""

    address: str
    port: int
    path: str

    def served(self, machine: Machine) -> str:
        """etcd wants a certificate of its client, and takes its own."""
        pair = "\n".join(machine.tree.read(path) or "" for path in with_key(self.path)).strip()
        return machine.served_certificate(self.address, self.port, pair, _SECONDS)

    def fault(self, machine: Machine) -> str:
        """In words that follow the component's name."""
        where = authority(self.address, self.port)
        try:
            served = self.served(machine)
        except OSError as error:
            return f"shows no certificate at {where}: {reason(error, _SECONDS)}"
        if fingerprint(served) != fingerprint(machine.tree.read(self.path)):
            return f"serves another certificate at {where} than {self.path}"
        return ""
