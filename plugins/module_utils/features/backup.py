"""Making a backup's archive on a control-plane node and handing it over, and an upgrade's snapshot."""

from __future__ import annotations

import contextlib
import io
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

from .. import archive
from ..apply import expiry
from ..disk import as_bytes
from ..files import Tree
from ..kube import configmaps
from ..kube.admin import Admin
from ..kube.etcd import SNAPSHOTS, Etcd
from ..machine import Machine
from ..messages import Command, Question
from ..observe import references
from ..observe.certificates import AUTHORITIES, ISSUED, with_key
from ..observe.membership import KUBELET_CONF, STATE_FOLDER
from ..observe.references import on_host

_FOLDER = f"{STATE_FOLDER}/backup"
# What one execution of a module carries.
PIECE = 8 << 20
_PATH = re.compile(r"(?<![\w./-])/[\w./@+-]+")
# The timer and other runs prune only names that end with the time.
_BEFORE_UPGRADE = re.compile(r"etcd-\d{8}T\d{6}Z-before-(.+)\.db")
_UPGRADES_KEPT = 3


def _own_folder(run: str) -> str:
    return f"{_FOLDER}/{run}"


def _drop_leftovers(machine: Machine) -> None:
    """Of runs that were killed. A younger folder may be that of one at work."""
    tree = machine.tree
    folders = [_own_folder(name) for name in tree.names(_FOLDER)]
    expired = machine.now() - expiry.HOURS * 3600
    for folder in folders:
        if tree.status(folder).st_mtime < expired:
            tree.remove_all(folder)


@dataclass(frozen=True)
class Pack(Command[int]):
    """Gives the archive's size."""

    run: str
    index: archive.Index
    with_snapshot: bool
    # The files that the static pods' flags name, as the pods see them, and the host's path of each mount.
    named: Sequence[str]
    mounts: Mapping[str, str]
    # Those that the data cannot be used without.
    keys: Sequence[str]
    # kubeadm's patches, and the one among them that comes from the inventory.
    patch_folder: str
    own_patch: str

    def _named_files(self, tree: Tree) -> Iterator[str]:
        """With those that they name in turn, as an admission file names its webhooks' kubeconfig."""
        waiting = list(self.named)
        seen = set()
        while waiting:
            path = on_host(inside := waiting.pop(), self.mounts)
            if path and path not in seen and tree.is_file(path):
                seen.add(path)
                yield path
                if "-----BEGIN " not in (text := tree.read(path) or ""):
                    waiting += [*_PATH.findall(text), *references.in_text(inside, text)]

    def _paths(self, tree: Tree) -> list[str]:
        """Without the certificates that each node gets for itself."""
        pki = self.index.certificates_folder
        shared = [path for name in AUTHORITIES for path in with_key(f"{pki}/{name}.crt")]
        shared += [f"{pki}/sa.key", f"{pki}/sa.pub"]
        own = {path for issued in ISSUED.values() for path in with_key(issued.path(pki))}
        if not self.index.stacked:
            own -= set(with_key(ISSUED["apiserver-etcd-client"].path(pki)))
        shared += [f"{self.patch_folder}/{name}" for name in tree.names(self.patch_folder)]
        own.add(f"{self.patch_folder}/{self.own_patch}")
        found = {*filter(tree.is_file, shared), *self._named_files(tree)}
        return sorted(found - own - {KUBELET_CONF})

    def serve(self, machine: Machine) -> int:
        tree = machine.tree
        _drop_leftovers(machine)
        folder = _own_folder(self.run)
        tree.make_folder(_FOLDER, private=True)
        expiry.delete_later(machine, f"lockstep-backup-{self.run}", [folder])
        tree.make_folder(folder, private=True)
        paths = self._paths(tree)
        modes = {path: stat.S_IMODE(tree.mode(path)) for path in paths}
        keys = sorted({on_host(path, self.mounts) or path for path in self.keys} & set(paths))
        index = replace(self.index, made=int(machine.now()), files=modes, keys=keys)
        members: dict[str, IO[bytes]] = {
            archive.FILES + path: io.BytesIO(as_bytes(tree.read(path) or "")) for path in paths
        }
        with contextlib.ExitStack() as stack:
            if self.with_snapshot:
                etcd = Etcd(machine, folder)
                snapshot = etcd.snapshot(keep=1)
                members[archive.SNAPSHOT] = stack.enter_context(tree.open(snapshot))
                tree.remove(snapshot)
            target = stack.enter_context(tree.open(f"{folder}/archive", "wb"))
            archive.write(target, index, members)
            return target.tell()


@dataclass(frozen=True)
class ReadPiece(Question[bytes]):
    run: str
    start: int

    def serve(self, machine: Machine) -> bytes:
        with machine.tree.open(f"{_own_folder(self.run)}/archive") as file:
            file.seek(self.start)
            return file.read(PIECE)


@dataclass(frozen=True)
class DropPacked(Command[None]):
    run: str

    def serve(self, machine: Machine) -> None:
        expiry.delete_now(machine, f"lockstep-backup-{self.run}", [_own_folder(self.run)])


class NoteBackup(Command[None]):
    def serve(self, machine: Machine) -> None:
        configmaps.annotate(Admin(machine), configmaps.BACKED_UP, str(int(machine.now())))


@dataclass(frozen=True)
class SaveUpgradeSnapshot(Command[str]):
    """Save the snapshot that undoes an upgrade, under a name that is not pruned. Gives its path."""

    # The version that the upgrade leads to.
    version: str

    def _prune(self, tree: Tree) -> None:
        """Keep every attempt at the last upgrades: after a stop, only the first has the old data."""
        newest_first = reversed(tree.names(SNAPSHOTS))
        matches = [match for name in newest_first if (match := _BEFORE_UPGRADE.fullmatch(name))]
        versions = list(dict.fromkeys([self.version, *(match[1] for match in matches)]))
        for match in matches:
            if match[1] not in versions[:_UPGRADES_KEPT]:
                tree.remove(f"{SNAPSHOTS}/{match[0]}")

    def serve(self, machine: Machine) -> str:
        tree = machine.tree
        tree.make_folder(SNAPSHOTS, private=True)
        # In a folder of its own, the timer cannot prune it before it has its name.
        saved = Etcd(machine, f"{SNAPSHOTS}/.upgrade").snapshot(keep=1)
        stem = os.path.basename(saved).removesuffix(".db")
        path = f"{SNAPSHOTS}/{stem}-before-{self.version}.db"
        tree.rename(saved, path)
        tree.remove(os.path.dirname(saved))
        self._prune(tree)
        return path
