"""Backups on the controller: their names, their encryption, and the check before a restore."""

import io
import mmap
import os
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ...module_utils import archive
from ...module_utils.files import write_atomically
from ...module_utils.findings import Refusal
from ...module_utils.kube.etcd import intact

CODE = "restore-refused"
_VAULTED = b"$ANSIBLE_VAULT"
# The mark of etcd's database.
_BOLT_AT, _BOLT = 16, bytes.fromhex("edda0ced")
# How far a ConfigMap's data may be from its key in that.
_NEAR = 4096
# Ansible's vault has all of a file in memory, about twenty times over.
LARGEST_FOR_VAULT = 256 << 20


@dataclass(frozen=True)
class Vault:
    """With the run's passwords. `decrypt` refuses if none fits."""

    encrypt: Callable[[bytes], bytes]
    decrypt: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Opened:
    """An archive that has been verified."""

    name: str
    # A copy in the run's private folder, which is not encrypted and which nothing else changes.
    path: Path
    index: archive.Index


@dataclass(frozen=True)
class Snapshot:
    """One from a host, with no keys and no word of its cluster."""

    name: str
    path: Path


def _copy_in_clear(source: IO[bytes], target: IO[bytes], vault: Vault | None) -> None:
    start = source.read(len(_VAULTED))
    if start != _VAULTED:
        target.write(start)
        shutil.copyfileobj(source, target)
        return
    decrypt = "or decrypt it first with `ansible-vault decrypt --output`"
    if not vault:
        raise Refusal("It is encrypted.", "add --ask-vault-password or --vault-password-file")
    rest = source.read(5 * LARGEST_FOR_VAULT)
    if source.read(1):
        raise Refusal("It is larger than any that backup encrypts.", f"name another, {decrypt}")
    target.write(vault.decrypt(start + rest))


def open_archive(name: str, copy: Path, vault: Vault | None) -> Opened | Snapshot:
    try:
        if not Path(name).is_file():
            raise Refusal(
                "There is no such file.", "a relative path begins at the inventory's folder"
            )
        copy.touch(0o600)
        with open(name, "rb") as source, copy.open("w+b") as target:
            _copy_in_clear(source, target, vault)
            target.seek(_BOLT_AT)
            if target.read(len(_BOLT)) == _BOLT:
                if not intact(str(copy)):
                    raise Refusal("This snapshot is cut short or damaged.", "use another")
                return Snapshot(name, copy)
            target.seek(0)
            return Opened(name, copy, archive.verify(target))
    except OSError as error:
        raise Refusal(f"It cannot be read: {error.strerror}.", "mend that") from None


def _has_ca(data: mmap.mmap, ca: bytes) -> bool:
    """As its own: a cluster that manages others has their CAs too, in Secrets."""
    key = re.compile(rb"/configmaps/kube-system/kube-root-ca\.crt")
    return any(ca in data[m.end() : m.end() + _NEAR + len(ca)] for m in key.finditer(data))


def wrap(snapshot: Snapshot, index: archive.Index, ca: str) -> Opened:
    with snapshot.path.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            ours = bool(ca) and _has_ca(data, ca.encode())
        if not ours:
            cause = "This snapshot does not have the cluster's CA: it is another's, or its ConfigMaps are encrypted."
            raise Refusal(cause, "name one of this cluster's, or an archive")
        with snapshot.path.with_suffix(".gz").open("w+b") as target:
            archive.write(target, index, {archive.SNAPSHOT: file})
            target.seek(0)
            return Opened(snapshot.name, Path(target.name), archive.verify(target))


def _stem(index: archive.Index) -> str:
    """Two clusters may have one name, and share a folder."""
    name = re.sub(r"[^\w.-]", "-", index.cluster)
    return f"{name}-{index.ca.removeprefix('sha256:')[:8]}"


def save(file: IO[bytes], folder: Path, vault: Vault | None) -> Path:
    """With no vault, `file` itself is renamed. An archive gets its name only once it is verified."""
    file.seek(0)
    index = archive.verify(file)
    path = (
        folder / f"{_stem(index)}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(index.made))}.tar.gz"
    )
    if not vault:
        os.replace(file.name, path)
        return path
    file.seek(0)
    encrypted = vault.encrypt(file.read())
    archive.verify(io.BytesIO(vault.decrypt(encrypted)))
    write_atomically(str(path := path.with_suffix(".gz.vault")), encrypted, 0o600)
    return path


def prune(newest: Path, index: archive.Index, keep: int) -> list[Path]:
    """Only this cluster's, under the names that backup gave them."""
    ours = re.compile(rf"{re.escape(_stem(index))}-\d{{8}}T\d{{6}}Z\.tar\.gz(\.vault)?")
    older = sorted(p for p in newest.parent.iterdir() if ours.fullmatch(p.name) and p != newest)
    for path in (surplus := older[::-1][keep - 1 :]):
        path.unlink()
    return surplus
