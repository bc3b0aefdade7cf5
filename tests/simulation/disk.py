"""A host's files, in memory."""

import errno
import io
import os
import stat
from types import SimpleNamespace
from typing import NamedTuple

from ansible_collections.lockstep.kubeadm.plugins.module_utils.disk import as_bytes
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import File, Link, Tree

# A full disk leaves these alone, and a boot empties them.
IN_MEMORY = ("/run", "/dev/shm", "/proc")


class Entry(NamedTuple):
    mode: int
    # A link's target too.
    data: bytes
    changed: float


def _error(number, path):
    return OSError(number, os.strerror(number), path)


class Files:
    """What the simulated programs read and write. The product gets a `SimulatedTree` on top."""

    def __init__(self, world=None):
        self.world = world
        self.entries = {"/": Entry(stat.S_IFDIR | 0o755, b"", 0)}
        self.children = {"/": set()}
        self.links = {}
        self.full = False

    def __contains__(self, path):
        return path in self.entries

    def text(self, path):
        entry = self.entries.get(self.links.get(path, path))
        return entry.data.decode("utf-8", "surrogateescape") if entry else None

    def below(self, folder):
        """Return the folder and all that is in it, parents first."""
        names = sorted(self.children.get(folder, ()))
        inside = [path for name in names for path in self.below(f"{folder}/{name}")]
        return [folder, *inside] if folder in self else []

    def _changed(self, folder):
        now = self.world.now if self.world else 0
        self.entries[folder] = self.entries[folder]._replace(changed=now)
        if self.world and folder.startswith(("/etc/kubernetes", "/var/lib/kubelet")):
            self.world.stir()
        return now

    def _set(self, path, entry):
        folder, _slash, name = path.rpartition("/")
        folder = folder or "/"
        self.folder(folder)
        now = self._changed(folder)
        self.entries[path] = entry if entry.changed else entry._replace(changed=now)
        self.children[folder].add(name)
        self.links.pop(path, None)
        if stat.S_ISDIR(entry.mode):
            self.children.setdefault(path, set())
        elif stat.S_ISLNK(entry.mode):
            self.links[path] = entry.data.decode()

    def need_room(self, path):
        if self.full and not path.startswith(IN_MEMORY):
            raise _error(errno.ENOSPC, path)

    def folder(self, path, mode=0o755):
        if path not in self:
            self.need_room(path)
            self._set(path, Entry(stat.S_IFDIR | mode, b"", 0))

    def put(self, path, content, mode=0o600):
        self.need_room(path)
        data = as_bytes(content) if isinstance(content, str) else content
        self._set(path, Entry(stat.S_IFREG | mode, data, 0))

    def link(self, path, target):
        self.need_room(path)
        self._set(path, Entry(stat.S_IFLNK | 0o777, target.encode(), 0))

    def delete(self, path):
        for inner in reversed(self.below(path)):
            folder, _slash, name = inner.rpartition("/")
            del self.entries[inner]
            self.children.pop(inner, None)
            self.links.pop(inner, None)
            self.children[folder or "/"].remove(name)
            self._changed(folder or "/")

    def empty(self, folder):
        for name in list(self.children.get(folder, ())):
            self.delete(f"{folder}/{name}")

    def _place(self, source, target):
        if source not in self:
            raise _error(errno.ENOENT, source)
        for path in self.below(source):
            self._set(target + path[len(source) :], self.entries[path])

    def copy(self, source, target):
        self.need_room(target)
        self._place(source, target)

    def move(self, source, target):
        self._place(source, target)
        self.delete(source)


class _Writable(io.BytesIO):
    def __init__(self, tree, path, data):
        super().__init__(data)
        self._save = lambda: tree.write(path, self.getvalue(), 0o600)
        self._save()

    def __exit__(self, *_):
        self._save()


class SimulatedTree(Tree):
    """`acting` is called before each change, and may raise."""

    def __init__(self, files, acting=lambda: None):
        super().__init__()
        self._files = files
        self._acting = acting

    def _link(self, resolved):
        return self._files.links.get(resolved)

    def resolve(self, path, follow=True):
        # Only for speed.
        is_plain = not ("//" in path or "/./" in path or "/../" in path or path.endswith("/"))
        if path and is_plain and path not in self._files.links:
            return path
        return super().resolve(path, follow)

    def status(self, path, follow=True):
        entry = self._files.entries.get(self.resolve(path, follow))
        if not entry:
            raise _error(errno.ENOENT, path)
        return SimpleNamespace(
            st_mode=entry.mode, st_size=len(entry.data), st_mtime=entry.changed,
            st_ctime=entry.changed, st_nlink=1, st_dev=1, st_uid=0, st_gid=0,
        )  # fmt: skip

    def free_bytes(self, path):
        return 0 if self._files.full else 1 << 40

    def names(self, folder):
        return sorted(self._files.children.get(self.resolve(folder), ()))

    def open(self, path, mode="rb"):
        if mode.startswith("w"):
            return _Writable(self, path, b"")
        self.status(path)
        data = self._files.entries[self.resolve(path)].data
        return io.BytesIO(data) if mode == "rb" else _Writable(self, path, data)

    def write(self, path, content, mode):
        self._acting()
        self._files.put(self.resolve(path), content, mode)

    def make_folder(self, path, private=False):
        if path not in self._files:
            self._acting()
            self._files.folder(self.resolve(path), 0o700 if private else 0o755)

    def change_mode(self, path, mode):
        self._acting()
        entry = self._files.entries[path]
        self._files.entries[path] = entry._replace(mode=stat.S_IFMT(entry.mode) | mode)

    def rename(self, source, target):
        self._acting()
        self._files.move(source, target)

    def hard_link(self, source, target):
        self._acting()
        if target in self._files:
            raise _error(errno.EEXIST, target)
        self._files.copy(self.resolve(source), target)

    def symbolic_link(self, path, target):
        self._acting()
        if path in self._files:
            raise _error(errno.EEXIST, path)
        self._files.link(path, target)

    def remove(self, path):
        if self._files.children.get(path):
            raise _error(errno.ENOTEMPTY, path)
        self.remove_all(path)

    def remove_all(self, path):
        if path in self._files:
            self._acting()
            self._files.delete(path)

    def _put(self, path, entry):
        if isinstance(entry, File):
            self._acting()
            self._files.put(path, entry.text, entry.mode)
        elif isinstance(entry, Link):
            self._files.link(path, entry.target)
        else:
            self.remove(path)
