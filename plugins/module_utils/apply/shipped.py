"""The files that come from the inventory, outside a job: for a new node, and when they are dropped."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..files import Tree, as_bytes, write_atomically
from ..messages import Request


def write(tree: Tree, texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        write_atomically(tree.real(path), as_bytes(text), 0o600)


@dataclass(frozen=True)
class RemoveShipped(Request[None]):
    paths: Sequence[str]

    def serve(self, tree: Tree) -> None:
        for path in self.paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(tree.real(path))
