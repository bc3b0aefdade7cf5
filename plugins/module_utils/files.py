"""A node's files: read under any root, changed together, and put back on failure."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import os
import re
import stat
from typing import Any, NamedTuple

from .disk import Disk, as_bytes, make_folder, write_atomically
from .findings import Refusal

MARK = "Written by Lockstep"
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


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(as_bytes(text)).hexdigest()


class File(NamedTuple):
    text: str
    mode: int = 0o644
    # A secret file's text is never shown in a diff.
    secret: bool = False


class Link(NamedTuple):
    target: str


class Tree(Disk):
    """A disk on which changes can also be staged.

    Reads see them, so a plan can be judged before `commit` writes it.
    """

    def __init__(self, root: str = "/") -> None:
        super().__init__(root)
        self._staged: dict[str, File | Link | None] = {}
        self._before: dict[str, File | Link | None] = {}
        self._written: list[str] = []
        self._of_others: set[str] = set()

    def _link(self, resolved: str) -> str | None:
        if resolved in self._staged:
            entry = self._staged[resolved]
            return entry.target if isinstance(entry, Link) else None
        return super()._link(resolved)

    def _is_staged(self, path: str) -> bool:
        return bool(self._staged) and self.resolve(path) in self._staged

    def mode(self, path: str) -> int:
        if not self._is_staged(path):
            return super().mode(path)
        entry = self._staged[self.resolve(path)]
        return stat.S_IFREG | entry.mode if isinstance(entry, File) else 0

    def read(self, path: str) -> str | None:
        if not self._is_staged(path):
            return super().read(path)
        entry = self._staged[self.resolve(path)]
        return entry.text if isinstance(entry, File) else None

    def start(self, path: str, size: int) -> str:
        return (
            (self.read(path) or "")[:size] if self._is_staged(path) else super().start(path, size)
        )

    def names(self, folder: str) -> list[str]:
        found = set(super().names(folder))
        prefix = self.resolve(folder).rstrip("/") + "/"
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
        """It replaces a link too, which `write` would follow."""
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
            old = shown(before, secret, "old")
            new = shown(entry, secret, "new")
            if path in self._of_others:
                old, new = changed_lines(old, new)
            found.append({"before_header": path, "after_header": path, "before": old, "after": new})
        return found
