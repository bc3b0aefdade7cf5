"""The files that come from the inventory, outside a job: for a new node, and when they are dropped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..files import Tree
from ..machine import Machine
from ..messages import Command


def write(tree: Tree, texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        tree.write(path, text, 0o600)


@dataclass(frozen=True)
class RemoveShipped(Command[None]):
    paths: Sequence[str]

    def serve(self, machine: Machine) -> None:
        for path in self.paths:
            machine.tree.remove(machine.tree.resolve(path))
