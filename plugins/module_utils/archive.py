"""A backup's archive: a tar.gz whose first member, backup.json, says what the others must be."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import posixpath
import tarfile
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import IO, Any

from .disk import LARGEST
from .findings import Refusal
from .messages import Message

FORMAT = 1
INDEX = "backup.json"
SNAPSHOT = "etcd.db"
FILES = "files"
_LARGEST_INDEX = 16 << 20
_PIECE = 1 << 20
_ANOTHER = "use another archive"


@dataclass(frozen=True)
class Index(Message):
    """backup.json."""

    cluster: str
    # The fingerprint of the cluster's CA, and the URL at which its nodes reach the API.
    ca: str
    server: str
    version: str
    # The addresses of the control plane's nodes, by their names.
    control_plane: Mapping[str, str]
    # Of the node that it was taken on, as in that node's record.
    settings: Mapping[str, Any]
    certificates_folder: str
    stacked: bool = True
    made: int = 0
    # Each file's path on a host, with its mode.
    files: Mapping[str, int] = field(default_factory=dict)
    # Those of them that the data cannot be read without.
    keys: list[str] = field(default_factory=list)
    # The SHA-256 of each member but this one.
    digests: Mapping[str, str] = field(default_factory=dict)

    @property
    def when(self) -> str:
        if not self.made:
            return "an unknown time"
        return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self.made))


_EMPTY = Index("", "", "", "", {}, {}, "")


def digest_of(stream: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while piece := stream.read(_PIECE):
        digest.update(piece)
    return digest.hexdigest()


def _add(tar: tarfile.TarFile, name: str, stream: IO[bytes], made: int) -> None:
    member = tarfile.TarInfo(name)
    member.size = stream.seek(0, io.SEEK_END)
    member.mode = 0o600
    member.mtime = made
    stream.seek(0)
    tar.addfile(member, stream)


def write(target: IO[bytes], index: Index, members: Mapping[str, IO[bytes]]) -> None:
    index = replace(index, digests={name: digest_of(stream) for name, stream in members.items()})
    text = json.dumps({"format": FORMAT, **vars(index)}, indent=2).encode()
    with tarfile.open(fileobj=target, mode="w:gz", compresslevel=3) as tar:
        for name, stream in {INDEX: io.BytesIO(text), **members}.items():
            _add(tar, name, stream, index.made)


def contents(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield each member, unverified. It can be read until the next is asked for."""
    with gzip.GzipFile(fileobj=stream) as plain:
        with tarfile.open(fileobj=plain, mode="r|") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
        # gzip's own checksum comes last.
        while plain.read(_PIECE):
            pass


def _index(name: str, content: IO[bytes]) -> Index:
    stored = json.loads(content.read(_LARGEST_INDEX)) if name == INDEX else None
    if not isinstance(stored, dict) or "format" not in stored:
        raise Refusal("It is not a backup of Lockstep's.", "name an archive that backup has made")
    if stored["format"] != FORMAT:
        cause = f"It has format {stored['format']}, from a newer Lockstep."
        raise Refusal(cause, "upgrade Lockstep")
    index = Index(**{f.name: stored[f.name] for f in fields(Index)})
    for key, has in vars(index).items():
        if not isinstance(has, type(getattr(_EMPTY, key))):
            raise ValueError(f"its {key} is {has!r}")
    for path in index.files:
        if posixpath.normpath(f"/{path.lstrip('/')}") != path or FILES + path not in index.digests:
            raise ValueError(f"its list of files has {path!r}")
    return index


def verify(stream: IO[bytes]) -> tuple[Index, dict[str, bytes]]:
    """Read all of an archive. Return its index, and the content of its keys by their paths on a host."""
    found = {}
    keys = {}
    try:
        members = contents(stream)
        index = _index(*next(members, ("", stream)))
        for name, content in members:
            if (path := name.removeprefix(FILES)) in index.keys:
                keys[path] = content.read(LARGEST)
                found[name] = hashlib.sha256(keys[path]).hexdigest()
            else:
                found[name] = digest_of(content)
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise Refusal(f"It is cut short, damaged, or no tar.gz: {error}.", _ANOTHER) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Refusal(f"Its {INDEX} is damaged: {error}.", _ANOTHER) from None
    if found != index.digests:
        odd = min(n for n in {*found, *index.digests} if found.get(n) != index.digests.get(n))
        raise Refusal(f"Its {odd} is missing, or not as it was saved.", _ANOTHER)
    return index, keys
