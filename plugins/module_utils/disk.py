"""The files below a root, read and changed at once."""

from __future__ import annotations

import contextlib
import fnmatch
import grp
import os
import posixpath
import pwd
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import IO

from .findings import Refusal

LARGEST = 16 << 20
_MOST_LINKS = 40


def as_bytes(text: str) -> bytes:
    """The very bytes that `Tree.read` made this text of."""
    return text.encode("utf-8", "surrogateescape")


def write_atomically(path: str, data: bytes, mode: int) -> None:
    """Readers see the old file or the new one, and the new one never has a wider mode."""
    folder = os.path.dirname(path) or "."
    make_folder(folder)
    # The dot keeps systemd and the kubelet from reading the half-written file.
    descriptor, temporary = tempfile.mkstemp(prefix=".lockstep-", dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                old = os.stat(path)
                os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, mode)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def make_folder(path: str) -> None:
    """Make a folder and its parents with mode 0755, whatever the umask: haproxy and apt read as others."""
    if path and not os.path.isdir(path):
        make_folder(os.path.dirname(path.rstrip("/")))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o755)
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | 0o755)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Disk:
    """Paths are as the node sees them: links are followed inside the root, never out of it."""

    def __init__(self, root: str = "/") -> None:
        self.root = os.path.realpath(root)

    @property
    def live(self) -> bool:
        """Whether these are the files that the running system uses."""
        return self.root == "/"

    def _outside(self, path: str) -> str:
        return self.root.rstrip("/") + path

    def _link(self, resolved: str) -> str | None:
        try:
            return os.readlink(self._outside(resolved))
        except (OSError, ValueError):
            return None

    def resolve(self, path: str, follow: bool = True) -> str:
        """The path without links; with `follow` false, its last part may be one."""
        done = "/"
        pending = path.split("/")[::-1]
        hops = 0
        while pending:
            step = posixpath.normpath(posixpath.join(done, pending.pop()))
            may_be_link = (follow or pending) and step != "/" and hops < _MOST_LINKS
            target = self._link(step) if may_be_link else None
            if target is None:
                done = step
            else:
                hops += 1
                done = "/" if target.startswith("/") else done
                pending += target.split("/")[::-1]
        return done

    def real(self, path: str, follow: bool = True) -> str:
        """The path to give to a command."""
        return self._outside(self.resolve(path, follow))

    def link(self, path: str) -> str | None:
        """Where a symbolic link points. None for anything else."""
        return self._link(self.resolve(path, follow=False))

    def status(self, path: str, follow: bool = True) -> os.stat_result:
        return os.lstat(self.real(path, follow))

    def mode(self, path: str) -> int:
        """The type and permission bits, or 0 if there is no such file."""
        try:
            return self.status(path).st_mode
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return 0

    def owner(self, path: str) -> str:
        """As user:group, or their numbers if they have no names."""
        about = self.status(path)
        with contextlib.suppress(KeyError):
            return f"{pwd.getpwuid(about.st_uid).pw_name}:{grp.getgrgid(about.st_gid).gr_name}"
        return f"{about.st_uid}:{about.st_gid}"

    def exists(self, path: str) -> bool:
        return bool(self.mode(path))

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self.mode(path))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self.mode(path))

    def free_bytes(self, path: str) -> int:
        return shutil.disk_usage(self.real(path)).free

    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        """For what is too large for `read` and `write`. A new file gets mode 0600."""
        return open(self.real(path), mode, opener=_open_privately)

    def read(self, path: str) -> str | None:
        """A regular file's text, with every byte kept. None if there is no such file."""
        if not self.is_file(path):
            return None
        with self.open(path) as file:
            # Files in /proc/sys refuse a large buffer.
            data = file.read(1 << 16)
            data += file.read(LARGEST) if len(data) == 1 << 16 else b""
        if len(data) > LARGEST:
            raise Refusal(
                f"{path} is larger than {LARGEST >> 20} MiB.", "move it away, or shorten it"
            )
        return data.decode("utf-8", "surrogateescape")

    def start(self, path: str, size: int) -> str:
        """The beginning of a file, which may be a large program. Empty if there is none."""
        if not self.is_file(path):
            return ""
        with self.open(path) as file:
            head = file.read(4)
            rest = b"" if head == b"\x7fELF" else file.read(size)
            return (head + rest).decode("utf-8", "replace")[:size]

    def names(self, folder: str) -> list[str]:
        """A folder's entries, sorted as bytes. Empty if there is no such folder."""
        try:
            return sorted(os.listdir(self.real(folder)), key=os.fsencode)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def files_below(self, folder: str, depth: int = 8) -> list[str]:
        """The regular files in a folder and in its folders, sorted."""
        found = []
        for name in self.names(folder) if depth else ():
            path = f"{folder}/{name}"
            found += [path] if self.is_file(path) else self.files_below(path, depth - 1)
        return found

    def glob(self, pattern: str) -> list[str]:
        """The paths that match, as in a shell."""
        paths = [""]
        for part in filter(None, pattern.split("/")):
            if re.search(r"[*?[]", part):
                paths = [
                    f"{folder}/{name}"
                    for folder in paths
                    for name in fnmatch.filter(self.names(folder), part)
                    if part.startswith(".") or not name.startswith(".")
                ]
            else:
                paths = [f"{folder}/{part}" for folder in paths]
        return list(filter(self.exists, paths))

    def write(self, path: str, content: str | bytes, mode: int) -> None:
        """Replace a file atomically. A link to it stays."""
        data = as_bytes(content) if isinstance(content, str) else content
        write_atomically(self.real(path), data, mode)

    def make_folder(self, path: str, private: bool = False) -> None:
        """With its parents. One that is there keeps its mode."""
        real = self.real(path)
        if private:
            make_folder(os.path.dirname(real))
            os.makedirs(real, 0o700, exist_ok=True)
        else:
            make_folder(real)

    def change_mode(self, path: str, mode: int) -> None:
        os.chmod(self.real(path), mode)

    def rename(self, source: str, target: str) -> None:
        """Within one file system. It replaces what is there."""
        os.replace(self.real(source, follow=False), self.real(target, follow=False))

    def hard_link(self, source: str, target: str) -> None:
        os.link(self.real(source), self.real(target, follow=False))

    def symbolic_link(self, path: str, target: str) -> None:
        os.symlink(target, self.real(path, follow=False))

    def remove(self, path: str) -> None:
        """Remove a file, a link or an empty folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            is_folder = stat.S_ISDIR(self.status(path, follow=False).st_mode)
            (os.rmdir if is_folder else os.unlink)(self.real(path, follow=False))

    def remove_all(self, path: str) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""
        if self.is_folder(path):
            shutil.rmtree(self.real(path, follow=False))
        else:
            self.remove(path)

    @contextlib.contextmanager
    def temporary_file(self, folder: str, content: str | bytes, suffix: str = "") -> Iterator[str]:
        """Yield the path of a private file. The dot in its name keeps systemd from reading it."""
        path = f"{folder}/.lockstep-{secrets.token_hex(8)}{suffix}"
        try:
            self.write(path, content, 0o600)
            yield path
        finally:
            self.remove(path)

    @contextlib.contextmanager
    def temporary_folder(self, parent: str = "") -> Iterator[str]:
        """Yield the path of a private folder, by default in the system's folder for those."""
        path = f"{parent or tempfile.gettempdir()}/lockstep-{secrets.token_hex(8)}"
        self.make_folder(path, private=True)
        try:
            yield path
        finally:
            self.remove_all(path)
