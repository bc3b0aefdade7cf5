"""Whether a host is in a cluster, and the record of the settings that it joined with."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..files import Tree, digest
from ..findings import Refusal
from ..messages import Message

FOLDER = "/etc/kubernetes"
KUBELET_CONF = f"{FOLDER}/kubelet.conf"
ADMIN_CONF = f"{FOLDER}/admin.conf"
CA = f"{FOLDER}/pki/ca.crt"
MANIFESTS = f"{FOLDER}/manifests"
# The files that come from the inventory, on the host and in the pods.
SHIPPED = f"{FOLDER}/lockstep"
STATE_FOLDER = "/var/lib/lockstep"
# Held while a kubeadm init or join runs, or is taken back.
ATTEMPT_LOCK = "/run/lockstep/bootstrap.lock"
RECORD = f"{STATE_FOLDER}/node.json"
CHANGE_FOLDER = f"{STATE_FOLDER}/change"
CACHE_FOLDER = "/var/cache/lockstep"
# In memory: where a job notes its end if the disk is full.
SPARE_FOLDER = "/run/lockstep/change"
# A restore's own files. It has `STOPPED` from when it stops or begins to build the control plane.
RESTORE_FOLDER = f"{STATE_FOLDER}/restore"
STOPPED = f"{RESTORE_FOLDER}/manifests"
# What means nothing once the node has left its cluster.
PASSING_FOLDERS = (CHANGE_FOLDER, CACHE_FOLDER, SPARE_FOLDER, RESTORE_FOLDER, SHIPPED)
FORMAT = 1
# In a kubeconfig, of YAML or JSON.
SERVER = re.compile(r"""(\bserver["']?: *["']?)(https://[^\s"',]+)""")
STATIC_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
FRESH = "fresh"
MEMBER = "member"
INTERRUPTED = "interrupted"
FOREIGN = "foreign"


def manifest(component: str) -> str:
    return f"{MANIFESTS}/{component}.yaml"


@dataclass(frozen=True)
class Record(Message):
    """node.json."""

    mode: str = "join"
    joined: bool = False
    # The digest of the cluster's CA.
    ca: str | None = None
    # What the inventory stated for the node, as in a Config, and the node's identity under `node`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Something else joined the node.
    adopted: bool = False
    # The files as Lockstep last left them, by component, and as they were before that.
    written: Mapping[str, str] = field(default_factory=dict)
    replaced: Mapping[str, str] = field(default_factory=dict)
    # The paths of all settings that an inventory has had, and of those that came from a vault.
    stated: Sequence[Sequence[str]] = ()
    vaulted: Sequence[Sequence[str]] = ()
    # The inventory's names in each certificate that has been made anew for them.
    names: Mapping[str, Sequence[str]] | None = None
    # Its pod network counts as untried until its Node is marked as proved. This is written with
    # the join itself, so it also holds after a run that was cut off.
    needs_network_proof: bool = False

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Record:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def text(self) -> str:
        stored = {name: value for name, value in vars(self).items() if value is not None}
        return json.dumps({**stored, "format": FORMAT}, indent=2, sort_keys=True) + "\n"


def read_record(tree: Tree) -> Record | None:
    if (text := tree.read(RECORD)) is None:
        return None
    try:
        stored = json.loads(text)
        written = stored["format"]
    except (ValueError, KeyError, TypeError):
        fix = "delete it and run site, which takes the node over as it is"
        raise Refusal(f"{RECORD} is damaged.", fix) from None
    if written != FORMAT:
        raise Refusal(f"{RECORD} has format {written}, from a newer Lockstep.", "upgrade Lockstep")
    return Record.of(stored)


def fingerprint(certificates: str | None) -> str | None:
    """Of the first certificate in a PEM text, as `openssl x509 -fingerprint -sha256` has it."""
    match = re.search(r"-BEGIN CERTIFICATE-+([A-Za-z0-9+/=\s]+)-", certificates or "")
    try:
        return match and f"sha256:{hashlib.sha256(base64.b64decode(match[1])).hexdigest()}"
    except ValueError:
        return None


@dataclass(frozen=True)
class Membership(Message):
    state: str = FRESH
    # The files of a cluster that the host has.
    remains: Sequence[str] = ()
    # An empty one, if the host has none.
    record: Record = field(default_factory=Record)
    ca: str | None = None
    fingerprint: str | None = None
    server: str | None = None
    # A restore has been cut off here.
    restoring: bool = False

    @property
    def has_joined(self) -> bool:
        """Any cluster, by anyone's hand."""
        return KUBELET_CONF in self.remains


def observe(tree: Tree, etcd_folder: str | None) -> Membership:
    """`etcd_folder` is where this host's etcd would keep its data, if it is to run one."""
    traces = [KUBELET_CONF, ADMIN_CONF, "/var/lib/kubelet/pki/kubelet-client-current.pem"]
    traces += map(manifest, STATIC_PODS)
    traces += [f"{etcd_folder}/member"] if etcd_folder else []
    remains = [path for path in traces if tree.exists(path)]
    record = read_record(tree)
    ca = digest(tree.read(CA))
    if record and not record.joined and (ca is None or record.ca in (None, ca)):
        state = INTERRUPTED
    elif record and record.joined and record.ca == ca and KUBELET_CONF in remains:
        state = MEMBER
    else:
        state = FOREIGN if remains else FRESH
    kubeconfig = tree.read(ADMIN_CONF) or tree.read(KUBELET_CONF) or ""
    server = kubeconfig_fields(kubeconfig).get("server")
    own = fingerprint(tree.read(CA))
    return Membership(state, remains, record or Record(), ca, own, server, tree.exists(STOPPED))


def kubeconfig_fields(text: str) -> dict[str, str]:
    """The fields of a kubeconfig that is as kubeadm writes it: of one cluster and one user."""
    found = re.findall(r"(?m)^ +(server|[a-z-]+-data): ([\w+/=:.\[\]-]+)\r?$", text)
    return dict(found) if len(dict(found)) == len(found) else {}
