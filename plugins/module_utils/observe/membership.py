"""Whether a host is in a cluster, and the record of the settings that it joined with."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from typing import Any

from ..files import Tree, write_atomically
from ..findings import Refusal

FOLDER = "/etc/kubernetes"
KUBELET_CONF, ADMIN_CONF, CA = (
    f"{FOLDER}/kubelet.conf",
    f"{FOLDER}/admin.conf",
    f"{FOLDER}/pki/ca.crt",
)
STATE_FOLDER = "/var/lib/lockstep"
RECORD = f"{STATE_FOLDER}/node.json"
CHANGE_FOLDER, CACHE_FOLDER = f"{STATE_FOLDER}/change", "/var/cache/lockstep"
# What means nothing once the node has left its cluster.
PASSING_FOLDERS = (CHANGE_FOLDER, CACHE_FOLDER)
FORMAT = 1
STATIC_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
FRESH, MEMBER, INTERRUPTED, FOREIGN = "fresh", "member", "interrupted", "foreign"


def manifest(component: str) -> str:
    return f"{FOLDER}/manifests/{component}.yaml"


def read_record(tree: Tree) -> dict[str, Any] | None:
    if (text := tree.read(RECORD)) is None:
        return None
    try:
        record: dict[str, Any] = json.loads(text)
        written = record["format"]
    except (ValueError, KeyError, TypeError):
        raise Refusal(f"{RECORD} is damaged.", "restore it from a backup") from None
    if written != FORMAT:
        raise Refusal(f"{RECORD} has format {written}, from a newer Lockstep.", "upgrade Lockstep")
    return record


def write_record(record: dict[str, Any]) -> None:
    text = json.dumps({**record, "format": FORMAT}, indent=2, sort_keys=True)
    write_atomically(RECORD, f"{text}\n".encode(), 0o600)


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def fingerprint(certificates: str | None) -> str | None:
    """Of the first certificate in a PEM text, as `openssl x509 -fingerprint -sha256` has it."""
    match = re.search(r"-BEGIN CERTIFICATE-+([A-Za-z0-9+/=\s]+)-", certificates or "")
    try:
        return match and f"sha256:{hashlib.sha256(base64.b64decode(match[1])).hexdigest()}"
    except ValueError:
        return None


def observe(tree: Tree, etcd_folder: str | None) -> dict[str, Any]:
    """`etcd_folder` is where this host's etcd would keep its data, if it is to run one."""
    traces = [KUBELET_CONF, ADMIN_CONF, "/var/lib/kubelet/pki/kubelet-client-current.pem"]
    traces += map(manifest, STATIC_PODS)
    traces += [f"{etcd_folder}/member"] if etcd_folder else []
    remains = [path for path in traces if tree.exists(path)]
    record, ca = read_record(tree), digest(tree.read(CA))
    if record and not record["joined"] and (ca is None or record.get("ca", ca) == ca):
        state = INTERRUPTED
    elif record and record["joined"] and record["ca"] == ca and KUBELET_CONF in remains:
        state = MEMBER
    else:
        state = FOREIGN if remains else FRESH
    kubeconfig = tree.read(ADMIN_CONF) or tree.read(KUBELET_CONF) or ""
    return {
        "state": state,
        "remains": remains,
        "record": record,
        "ca": ca,
        "fingerprint": fingerprint(tree.read(CA)),
        "server": next(iter(re.findall(r"(?m)^ +server: (\S+)", kubeconfig)), None),
    }
