"""The owners and modes of the files that the CIS benchmark asks about."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..files import Tree
from ..messages import Message
from . import installed
from .membership import ADMIN_CONF, FOLDER, STATIC_PODS, manifest

UNITS = "units"
KUBELET_FILE = "config.yaml"
ETCD_DATA = "etcd-data"
ETCD_OWNER = "etcd:etcd"


@dataclass(frozen=True)
class FileMode(Message):
    path: str
    mode: int
    # As user:group.
    owner: str

    def exceeds(self, most: int) -> bool:
        return bool(self.mode & ~most)


def _of(tree: Tree, paths: Iterable[str]) -> Iterator[FileMode]:
    for path in filter(tree.exists, paths):
        yield FileMode(path, stat.S_IMODE(tree.mode(path)), tree.owner(path))


def observe(tree: Tree, pki: str, etcd_folder: str | None) -> dict[str, list[FileMode]]:
    """By the kind of file. Those that a node does not have are left out."""
    in_pki = [f"{top}/{name}" for top in (pki, f"{pki}/etcd") for name in tree.names(top)]
    kinds = {
        **{component: [manifest(component)] for component in STATIC_PODS},
        **{
            f"{n}.conf": [f"{FOLDER}/{n}.conf"]
            for n in ("scheduler", "controller-manager", "kubelet")
        },
        "admin.conf": [ADMIN_CONF, f"{FOLDER}/super-admin.conf"],
        "pki": [pki, *in_pki],
        ETCD_DATA: [etcd_folder] if etcd_folder else [],
        UNITS: installed.unit_files(tree),
        KUBELET_FILE: [installed.KUBELET_CONFIG],
    }
    return {kind: list(_of(tree, paths)) for kind, paths in kinds.items()}
