"""Whether a file is the administrator's own, or is as a package or Lockstep shipped it."""

from __future__ import annotations

import hashlib
import re
from functools import cached_property

from ...files import MARK, Tree

_DPKG = "/var/lib/dpkg"
_PACKAGED = re.compile(r"/(usr/(?!local/)|s?bin/|lib(64)?/)")


class Origin:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[str, bool] = {}

    @cached_property
    def _conffiles(self) -> dict[str, str]:
        status = self._tree.start(f"{_DPKG}/status", 1 << 25)
        return dict(re.findall(r"\n (/\S+) ([0-9a-f]{32})", status))

    @cached_property
    def _listed(self) -> str:
        """Every path of every package, but for the kernel's many."""
        names = self._tree.names(f"{_DPKG}/info")
        lists = (n for n in names if n.endswith(".list") and not n.startswith("linux-headers"))
        return "".join(self._tree.start(f"{_DPKG}/info/{name}", 1 << 22) for name in lists)

    def _shipped(self, path: str) -> bool:
        if _PACKAGED.match(path):
            # Without dpkg, the folder has to tell. A list may name /bin for /usr/bin.
            return not self._listed or f"{path.removeprefix('/usr')}\n" in self._listed
        if digest := self._conffiles.get(path):
            data = (self._tree.read(path) or "").encode("utf-8", "surrogateescape")
            return hashlib.md5(data, usedforsecurity=False).hexdigest() == digest
        return MARK in self._tree.start(path, 200)

    def own(self, path: str) -> bool:
        if path not in self._known:
            self._known[path] = not self._shipped(self._tree.resolve(path))
        return self._known[path]
