"""A node's files: read under any root, changed together, and put back on failure."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import os
import posixpath
import re
import stat
import tempfile
from typing import Any, NamedTuple

from .findings import Refusal

MARK = "Written by Lockstep"
LARGEST = 16 << 20
_SECRET_LINE = re.compile(
    r"(?im)^(.*?(?:password|token|secret|\bauth)\w*[\"']?\s*[=:])[^\n]*\S[^\n]*$"
)


def hide_secrets(text: str) -> str:
    """In `key = value` lines, in YAML's pairs of name and value, and in URLs."""
    text = re.sub(r"(?<=://)[^/\s@]+@", "(hidden)@", text)
    text = re.sub(
        r"(?im)^(.*name: .*(?:password|token|secret).*\n\s*value:).*", r"\1 (hidden)", text
    )
    return _SECRET_LINE.sub(r"\1 (hidden)", text)


def changed_lines(before: str, after: str) -> tuple[str, str]:
    """Two texts without the lines that they share, which are not ours to show."""
    old, new = ([f"{line}\n" for line in text.splitlines()] for text in (before, after))
    parts = [
        p for p in difflib.SequenceMatcher(None, old, new, False).get_opcodes() if p[0] != "equal"
    ]
    return (
        "".join(line for part in parts for line in old[part[1] : part[2]]),
        "".join(line for part in parts for line in new[part[3] : part[4]]),
    )


def as_bytes(text: str) -> bytes:
    """The very bytes that `Tree.read` made this text of."""
    return text.encode("utf-8", "surrogateescape")


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(as_bytes(text)).hexdigest()


class File(NamedTuple):
    text: str
    mode: int = 0o644
    # A secret file's text is never shown in a diff.
    secret: bool = False


class Link(NamedTuple):
    target: str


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


class Tree:
    """Paths are as the node sees them: links are followed inside the root, never out of it.

    Changes are staged first. Reads see them, so a plan can be judged before `commit` writes it.
    """

    def __init__(self, root: str = "/") -> None:
        self.root = os.path.realpath(root)
        self.live = self.root == "/"
        self._staged: dict[str, File | Link | None] = {}
        self._before: dict[str, File | Link | None] = {}
        self._written: list[str] = []
        self._of_others: set[str] = set()

    def _outside(self, path: str) -> str:
        return self.root.rstrip("/") + path

    def _link(self, path: str) -> str | None:
        if path in self._staged:
            entry = self._staged[path]
            return entry.target if isinstance(entry, Link) else None
        try:
            return os.readlink(self._outside(path))
        except (OSError, ValueError):
            return None

    def resolve(self, path: str, follow: bool = True) -> str:
        """The path without links; with `follow` false, its last part may be one."""
        done, pending, hops = "/", path.split("/")[::-1], 0
        while pending:
            step = posixpath.normpath(posixpath.join(done, pending.pop()))
            target = self._link(step) if (follow or pending) and step != "/" and hops < 40 else None
            if target is None:
                done = step
            else:
                hops += 1
                done = "/" if target.startswith("/") else done
                pending += target.split("/")[::-1]
        return done

    def real(self, path: str) -> str:
        """The path to open on this machine."""
        return self._outside(self.resolve(path))

    def link(self, path: str) -> str | None:
        return self._link(self.resolve(path, follow=False))

    def mode(self, path: str) -> int:
        """The type and permission bits, or 0 if there is no such file."""
        path = self.resolve(path)
        if path in self._staged:
            entry = self._staged[path]
            return stat.S_IFREG | entry.mode if isinstance(entry, File) else 0
        try:
            return os.lstat(self._outside(path)).st_mode
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return 0

    def exists(self, path: str) -> bool:
        return bool(self.mode(path))

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self.mode(path))

    def read(self, path: str) -> str | None:
        """A regular file's text, with every byte kept. None if there is no such file."""
        entry = self._staged.get(self.resolve(path))
        if isinstance(entry, File):
            return entry.text
        if not self.is_file(path):
            return None
        with open(self.real(path), "rb") as file:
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
        if self.resolve(path) in self._staged or not self.is_file(path):
            return (self.read(path) or "")[:size]
        with open(self.real(path), "rb") as file:
            head = file.read(4)
            rest = b"" if head == b"\x7fELF" else file.read(size)
            return (head + rest).decode("utf-8", "replace")[:size]

    def names(self, folder: str) -> list[str]:
        """A folder's entries, sorted as bytes."""
        folder = self.resolve(folder)
        try:
            found = set(os.listdir(self._outside(folder)))
        except (FileNotFoundError, NotADirectoryError):
            found = set()
        prefix = folder.rstrip("/") + "/"
        for path, entry in self._staged.items():
            if path.startswith(prefix):
                name, deeper, _ = path[len(prefix) :].partition("/")
                found = found | {name} if entry else found if deeper else found - {name}
        return sorted(found, key=os.fsencode)

    def _current(self, path: str) -> File | Link | None:
        if (target := self._link(path)) is not None:
            return Link(target)
        if (text := self.read(path)) is None:
            if self.exists(path):
                raise Refusal(f"{path} is not a regular file.", "move it away")
            return None
        return File(text, stat.S_IMODE(self.mode(path)))

    def stage(self, path: str, entry: File | Link | None) -> bool:
        """Plan to put `entry` at `path`, or with None to remove it. True if that is a change."""
        path = self.resolve(path, follow=False)
        before = self._before.setdefault(path, self._current(path))
        if type(before) is type(entry) and (before or ())[:2] == (entry or ())[:2]:
            self._staged.pop(path, None)
            return False
        self._staged[path] = entry
        return True

    def edit(self, path: str, text: str, mode: int = 0) -> bool:
        """Plan new text for a file of the user's. A link to it stays, and without `mode` its own."""
        self._of_others.add(self.resolve(path))
        return self.stage(
            self.resolve(path), File(text, mode or stat.S_IMODE(self.mode(path)) or 0o644)
        )

    @property
    def changed(self) -> list[str]:
        return list(self._staged)

    def _put(self, path: str, entry: File | Link | None) -> None:
        real = self._outside(path)
        if isinstance(entry, File):
            write_atomically(real, as_bytes(entry.text), entry.mode)
        elif isinstance(entry, Link):
            make_folder(os.path.dirname(real))
            temporary = os.path.join(os.path.dirname(real), f".lockstep-{os.getpid()}")
            os.symlink(entry.target, temporary)
            os.replace(temporary, real)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(real)

    def commit(self) -> None:
        """Write all that is staged, or nothing."""
        try:
            for path, entry in self._staged.items():
                if path not in self._written:
                    self._put(path, entry)
                    self._written.append(path)
        except OSError:
            self.undo()
            raise

    def undo(self) -> None:
        while self._written:
            path = self._written.pop()
            self._put(path, self._before[path])

    def diff(self) -> list[dict[str, Any]]:
        """The staged changes, for Ansible's --diff."""

        def shown(entry: File | Link | None, secret: bool, age: str) -> str:
            if not isinstance(entry, File):
                return f"link to {entry.target}\n" if entry else ""
            text = as_bytes(entry.text).decode("utf-8", "replace")
            return f"({age} secret)\n" if secret else hide_secrets(text)

        found = []
        for path, entry in self._staged.items():
            before = self._before[path]
            secret = (
                entry.secret
                if isinstance(entry, File)
                else isinstance(before, File) and not before.mode & 0o44
            )
            old, new = shown(before, secret, "old"), shown(entry, secret, "new")
            if path in self._of_others:
                old, new = changed_lines(old, new)
            found.append({"before_header": path, "after_header": path, "before": old, "after": new})
        return found
