"""The files that a component's flags name, and those that these name in turn. Paths are the pod's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from .membership import SHIPPED
from .observed import KUBELET

ENCRYPTION = "encryption-provider-config"
SIGNING_KEY = "service-account-signing-key-file"
TOKEN_KEYS = "service-account-key-file"
_READS_A_FILE = re.compile(
    r"(file|config|certificate-authority|client-certificate|client-key|sni-cert-key)$"
)
# The kubelet's others are compared by what it reports, or may be absent.
_OF_THE_KUBELET = ("image-credential-provider-config",)
# Each node has its own.
PER_NODE = re.compile(r"^tls-|^etcd-(cert|key)file|^(kubelet|proxy)-client-|kubeconfig$")
_REREAD = re.compile(rf"{PER_NODE.pattern}|client-ca-file$|^cluster-signing-")
_OF_A_KUBECONFIG = "kubeConfigFile|kubeconfig|client-certificate|client-key|certificate-authority"
# By a document's kind, its other fields that hold a path.
_OF_A_KIND = {
    "AdmissionConfiguration": "path",
    "EgressSelectorConfiguration": "caBundle|clientKey|clientCert",
}
_MOST = 200


def reads_a_file(component: str, flag: str) -> bool:
    if component == KUBELET:
        return flag in _OF_THE_KUBELET
    return bool(_READS_A_FILE.search(flag)) and flag not in ("log-file", "runtime-config")


def is_reread(flag: str, flags: Mapping[str, Sequence[str]]) -> bool:
    """Whether the component takes up new content by itself, or another check has that file."""
    reloads = "true" in flags.get(f"{ENCRYPTION}-automatic-reload", ())
    return bool(_REREAD.search(flag)) or (flag == ENCRYPTION and reloads)


def is_shipped(path: str) -> bool:
    return posixpath.dirname(path) == SHIPPED


def of_flags(component: str, flags: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each path with its flag. Only the kubelet knows what $(NAME) stands for."""
    found = {}
    for flag, values in flags.items():
        for path in (part for value in values for part in value.partition(":")[0].split(",")):
            named = is_shipped(path) or reads_a_file(component, flag)
            if named and path.startswith("/") and "$(" not in path:
                found[posixpath.normpath(path)] = flag
    return found


def in_text(path: str, text: str) -> list[str]:
    """What a file of YAML or JSON names. A relative path begins at the file's folder."""
    text = re.sub(r"(?m)(^|\s)#.*", "", text)
    own = (fields for kind, fields in _OF_A_KIND.items() if re.search(rf"\b{kind}\b", text))
    fields = "|".join([_OF_A_KUBECONFIG, *own])
    values = re.findall(
        rf"""(?:^|[\s{{,"'])(?:{fields})["']?:[ \t]*["']?([\w./][^\s"',}}]*)""", text
    )
    folder = posixpath.dirname(path)
    return [
        posixpath.normpath(posixpath.join(folder, value)) for value in values if value != "null"
    ]


def follow(roots: Mapping[str, str], names_of: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """The roots and all that they lead to, each with the flag that it is read for."""
    found = dict[str, str]()
    waiting = list(roots.items())
    while waiting and len(found) < _MOST:
        path, flag = waiting.pop(0)
        if path not in found:
            found[path] = flag
            waiting += [(other, flag) for other in names_of(path)]
    return found


def on_host(path: str, mounts: Mapping[str, str]) -> str | None:
    """Where the host has a file of a static pod."""
    for inside in sorted(mounts, key=len, reverse=True):
        if f"{path}/".startswith(f"{inside.rstrip('/')}/"):
            return posixpath.normpath(f"{mounts[inside].rstrip('/')}/{path[len(inside) :]}")
    return None
