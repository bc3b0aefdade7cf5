"""What a node has of the files that its components read, and which are newer than their process."""

from __future__ import annotations

import contextlib
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..commands import parse_flags
from ..files import Tree, digest
from ..machine import Machine
from ..messages import Message
from ..processes import Process
from . import references
from .membership import SHIPPED
from .observed import API_SERVER, Instance
from .references import ENCRYPTION, SIGNING_KEY, TOKEN_KEYS

LARGEST = 1 << 20
# In memory, so it ends with the process that it speaks of.
_LOADED = "/run/lockstep/loaded-encryption"
_PRIVATE = ("PRIVATE KEY-----", "client-key-data")
_POLICIES = ("audit-policy-file",)


@dataclass(frozen=True)
class NamedFile(Message):
    # As the pod sees it, and where the host has it, if that is known.
    path: str
    source: str = ""
    # None if there is no such file.
    digest: str | None = None
    # None too for a private key.
    text: str | None = field(default=None, repr=False)
    # The files that it names.
    names: Sequence[str] = ()
    # The component does not run with this content, or does not run.
    pending: bool = True
    # The pod has another than the host, as when the folder that it has mounted was moved away.
    moved: bool = False


@dataclass(frozen=True)
class NamedFiles(Message):
    # By component and path.
    files: Mapping[str, Mapping[str, NamedFile]] = field(default_factory=dict)
    # The texts in Lockstep's own folder, and those of them that do not have mode 0600.
    shipped: Mapping[str, str] = field(default_factory=dict, repr=False)
    loose: Sequence[str] = ()
    # The encryption file as the API server has loaded it. None if that is not known.
    loaded: str | None = field(default=None, repr=False)

    def with_moved(self, running: Mapping[str, Instance]) -> Mapping[str, Instance]:
        """The processes, with the files that only the host's side shows to be newer."""
        found = {}
        for component, process in running.items():
            moved = (path for path, file in self.files.get(component, {}).items() if file.moved)
            newer = list(dict.fromkeys([*process.newer_files, *moved]))
            found[component] = replace(process, newer_files=newer)
        return found


class _View:
    """The files as one process sees them."""

    def __init__(self, machine: Machine, component: str, process: Process) -> None:
        self._machine = machine
        self._tree = machine.tree_of(process)
        self.process = process
        self.flags = parse_flags(process.argv[1:])
        roots = references.of_flags(component, self.flags)
        self.paths = references.follow(roots, lambda p: references.in_text(p, self.read(p) or ""))
        self.read_once = [
            path for path, flag in self.paths.items() if not references.is_reread(flag, self.flags)
        ]

    def read(self, path: str) -> str | None:
        return _read(self._tree, path)

    def _is_newer(self, path: str) -> bool:
        """A copy can keep its old time, and only its inode's shows it. But so does a chmod, which
        hardening scripts give to keys and certificates again and again."""
        try:
            about = self._tree.status(path)
            link = self._tree.status(path, follow=False)
        except OSError:
            return False
        times = [about.st_mtime]
        if "-----BEGIN " not in (self.read(path) or ""):
            times += [about.st_ctime, link.st_ctime]
        now = self._machine.now()
        # A file that is mounted by itself stays in the pod when the host gets a new one.
        return not about.st_nlink or any(self.process.is_older_than(at, now) for at in times)

    @cached_property
    def newer(self) -> list[str]:
        return list(filter(self._is_newer, self.read_once))


def _read(tree: Tree, path: str) -> str | None:
    """A device or a folder of plugins' files is there, and has no text."""
    try:
        if not stat.S_ISREG(tree.status(path).st_mode):
            return ""
        with tree.open(path) as file:
            return file.read(LARGEST + 1).decode("utf-8", "surrogateescape")
    except OSError:
        return None


def newer_files(machine: Machine, component: str, process: Process) -> list[str]:
    return _View(machine, component, process).newer


def _loaded(view: _View, tree: Tree, keep: bool) -> str | None:
    """A copy is kept while the file is still what the process has read."""
    if not (paths := [p for p, flag in view.paths.items() if flag == ENCRYPTION]):
        return ""
    heading = f"{view.process.identity}\n"
    kept = tree.read(_LOADED) or ""
    if paths[0] in view.newer or (text := view.read(paths[0])) is None:
        return kept[len(heading) :] if kept.startswith(heading) else None
    if keep and kept != heading + text:
        with contextlib.suppress(OSError):
            tree.write(_LOADED, heading + text, 0o600)
    return text


def remember_encryption(machine: Machine) -> None:
    for process in machine.processes(API_SERVER)[:1]:
        _loaded(_View(machine, API_SERVER, process), machine.tree, keep=True)


@dataclass(frozen=True)
class FileSearch(Message):
    """By component: the paths that the inventory leads to with their flags, and its mounts."""

    roots: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    mounts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def _files(self, component: str, view: _View | None, tree: Tree) -> dict[str, NamedFile]:
        running = view.paths if view else {}
        found = {}
        newer = view.newer if view else []

        def look(path: str) -> Sequence[str]:
            if source := references.on_host(path, self.mounts[component]):
                text = _read(tree, source)
            elif view and path in running:
                text = view.read(path)
            else:  # A patch may mount it.
                return ()
            names = references.in_text(path, text or "")
            moved = bool(view and path in view.read_once and text not in (None, view.read(path)))
            pending = path not in running or path in newer or moved
            found[path] = NamedFile(path, source or "", digest(text), text, names, pending, moved)
            return names

        flags = references.follow({**running, **self.roots[component]}, look)
        return dict(_without_keys(found, flags))

    def observe(self, machine: Machine, keep: bool) -> NamedFiles:
        tree = machine.tree
        views = {c: _View(machine, c, p) for c in self.roots for p in machine.processes(c)[:1]}
        paths = (f"{SHIPPED}/{name}" for name in tree.names(SHIPPED) if not name.startswith("."))
        shipped = {path: tree.read(path) or "" for path in paths if tree.is_file(path)}
        return NamedFiles(
            {
                component: self._files(component, views.get(component), tree)
                for component in self.roots
            },
            shipped,
            [path for path in shipped if stat.S_IMODE(tree.mode(path)) != 0o600],
            _loaded(views[API_SERVER], tree, keep) if API_SERVER in views else None,
        )

    def audit(self, machine: Machine) -> NamedFiles:
        """Digests in place of all texts that could hold a secret."""
        found = self.observe(machine, keep=False)
        files = {
            component: {
                path: file
                if self.roots[component].get(path) in _POLICIES
                else replace(file, text=None)
                for path, file in own.items()
            }
            for component, own in found.files.items()
        }
        return NamedFiles(
            files, {p: digest(text) or "" for p, text in found.shipped.items()}, found.loose
        )


def _without_keys(
    files: Mapping[str, NamedFile], flags: Mapping[str, str]
) -> Iterator[tuple[str, NamedFile]]:
    """A key that signs tokens leaves the host only to be judged, when one of them is to change."""
    of_tokens = [path for path in files if flags[path] in (SIGNING_KEY, TOKEN_KEYS)]
    changing = any(files[path].pending or references.is_shipped(path) for path in of_tokens)
    for path, file in files.items():
        text = file.text or ""
        private = any(mark in text for mark in _PRIVATE) and not (changing and path in of_tokens)
        yield path, replace(file, text=None) if private or len(text) > LARGEST else file
