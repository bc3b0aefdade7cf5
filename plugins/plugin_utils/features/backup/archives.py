"""Backups on the controller: their names, their encryption, and the check before a restore.

An archive is only ever streamed, so no file on the controller holds what was decrypted.
"""

import contextlib
import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from ....module_utils import archive
from ....module_utils.findings import Refusal
from ...engine.vault import Vault
from ...model import keyring
from . import age, age_password, pipes, snapshot_file

CODE = "restore-refused"
_VAULTED = b"$ANSIBLE_VAULT"
# Ansible's vault makes a file four times its size, and was given archives of up to 256 MiB.
_LARGEST_VAULTED = 5 * (256 << 20)
_LARGEST_IDENTITY = 1 << 20
_PARTIAL = ".lockstep-"
_ADD_PASSWORD = "add --ask-vault-password or --vault-password-file"


class Source(NamedTuple):
    """A file to restore, and the file of the private key for it."""

    name: str
    identity: str | None = None


class Sample(NamedTuple):
    """A value in a snapshot, which stands for all of its resource that have the same prefix."""

    resource: str
    prefix: str
    path: bytes
    value: bytes


@dataclass(frozen=True)
class Opened:
    """An archive that has been verified, or a host's snapshot that is sent as one."""

    source: Source
    index: archive.Index
    # An archive's encryption files, by their paths on a host.
    keyrings: Mapping[str, keyring.Keyring] = field(default_factory=dict)
    # Only a snapshot has them.
    samples: Sequence[Sample] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.source.name

    @contextlib.contextmanager
    def stream(self, vault: Vault | None) -> Iterator[IO[bytes]]:
        """Give it as a tar.gz."""
        with in_clear(self.source, vault) as file:
            if self.samples is None:
                yield file
                return
            wrap = partial(archive.write, index=self.index, members={archive.SNAPSHOT: file})
            with pipes.output_of(wrap) as wrapped:
                yield wrapped


def _open(path: str, what: str) -> io.BufferedReader:
    try:
        if not Path(path).is_file():
            fix = "a relative path begins at the inventory's folder"
            raise Refusal(f"{what} is not a file.", fix)
        return open(path, "rb")
    except OSError as error:
        raise Refusal(f"{what} cannot be read: {error.strerror}.", "mend that") from None


def _identities(source: Source, vault: Vault | None) -> list[object]:
    if not source.identity:
        fix = "add -e lockstep_backup_identity=FILE, with the private key of one of them"
        raise Refusal("It is encrypted to recipients.", fix)
    with _open(source.identity, f"The identity {source.identity}") as file:
        data = file.read(_LARGEST_IDENTITY)
    if data.startswith(_VAULTED):
        if not vault:
            raise Refusal(f"The identity {source.identity} is encrypted.", _ADD_PASSWORD)
        data = vault.decrypt(data)
    return age.read_identities(data)


def _decrypted(
    file: io.BufferedReader, source: Source, vault: Vault | None
) -> contextlib.AbstractContextManager[IO[bytes]]:
    start = file.peek(len(age_password.START))
    if not start.startswith((_VAULTED, age.START)):
        return contextlib.nullcontext(file)
    if not start.startswith((_VAULTED, age_password.START)):
        return pipes.output_of(partial(age.decrypt, file, identities=_identities(source, vault)))
    if not vault:
        raise Refusal("It is encrypted.", _ADD_PASSWORD)
    if start.startswith(age_password.START):
        return pipes.output_of(partial(age_password.decrypt, file, passwords=vault.passwords))
    if os.fstat(file.fileno()).st_size > _LARGEST_VAULTED:
        fix = "name another, or decrypt it first with `ansible-vault decrypt --output`"
        raise Refusal("It is larger than any that backup has encrypted with Ansible's vault.", fix)
    return io.BytesIO(vault.decrypt(file.read()))


@contextlib.contextmanager
def in_clear(source: Source, vault: Vault | None) -> Iterator[IO[bytes]]:
    """Give the file's decrypted content. A file that is cut short is refused only at its end."""
    with _open(source.name, "It") as file, _decrypted(file, source, vault) as stream:
        yield stream


def open_archive(
    source: Source, vault: Vault | None, open_snapshot: Callable[[Source, IO[bytes]], Opened]
) -> Opened:
    with in_clear(source, vault) as stream:
        if stream.seekable() and snapshot_file.is_snapshot(stream):
            return open_snapshot(source, stream)
        index, key_files = archive.verify(stream)
    keyrings = {}
    for path, data in key_files.items():
        # The others are keys in PEM.
        with contextlib.suppress(ValueError):
            keyrings[path] = keyring.read(data.decode())
    return Opened(source, index, keyrings)


def _stem(index: archive.Index) -> str:
    """Two clusters may have one name, and share a folder."""
    name = re.sub(r"[^\w.-]", "-", index.cluster)
    return f"{name}-{index.ca.removeprefix('sha256:')[:8]}"


def _drop_partial_files(folder: Path) -> None:
    """Delete what killed runs have left. A younger file may be that of a run at work."""
    for path in folder.glob(f"{_PARTIAL}*"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - 86400:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _write(
    stream: IO[bytes], file: IO[bytes], recipients: Sequence[str], password: bytes | None
) -> Callable[[IO[bytes]], None]:
    """Return the function that writes the file's content out again, in the clear."""
    if recipients:
        return partial(age.decrypt, file, identities=[age.encrypt(stream, file, recipients)])
    if password:
        age_password.encrypt(stream, file, password)
        return partial(age_password.decrypt, file, passwords=[password])
    shutil.copyfileobj(stream, file)
    return partial(shutil.copyfileobj, file)


def save(
    fetch: Callable[[IO[bytes]], None],
    folder: Path,
    recipients: Sequence[str] = (),
    password: bytes | None = None,
) -> Path:
    """Keep the archive that `fetch` writes. It gets its name once it has been read back and verified."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _drop_partial_files(folder)
    descriptor, temporary = tempfile.mkstemp(prefix=_PARTIAL, dir=folder)
    try:
        with open(descriptor, "w+b") as file:
            with pipes.output_of(fetch) as stream:
                read_back = _write(stream, file, recipients, password)
            file.flush()
            os.fsync(descriptor)
            file.seek(0)
            with pipes.output_of(read_back) as stream:
                index, _key_files = archive.verify(stream)
        made = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(index.made))
        ending = "tar.gz.age" if recipients or password else "tar.gz"
        return Path(temporary).replace(folder / f"{_stem(index)}-{made}.{ending}")
    finally:
        Path(temporary).unlink(missing_ok=True)


def prune(newest: Path, index: archive.Index, keep: int) -> list[Path]:
    """Only this cluster's, under the names that backup gave them."""
    ours = re.compile(rf"{re.escape(_stem(index))}-\d{{8}}T\d{{6}}Z\.tar\.gz(\.vault|\.age)?")
    older = sorted(p for p in newest.parent.iterdir() if ours.fullmatch(p.name) and p != newest)
    for path in (surplus := older[::-1][keep - 1 :]):
        path.unlink()
    return surplus
