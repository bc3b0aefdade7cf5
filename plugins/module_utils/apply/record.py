"""Writing a node's record."""

from __future__ import annotations

from dataclasses import dataclass

from ..files import Tree, digest
from ..findings import Refusal
from ..machine import Machine
from ..messages import Command
from ..observe.membership import CA, RECORD, Record


def write_record(tree: Tree, record: Record) -> None:
    tree.write(RECORD, record.text(), 0o600)


@dataclass(frozen=True)
class Adopt(Command[None]):
    """A node that has joined by other means only gets its record."""

    record: Record

    def serve(self, machine: Machine) -> None:
        if digest(machine.tree.read(CA)) != self.record.ca:
            raise Refusal("The host has joined another cluster since it was checked.", "run again")
        write_record(machine.tree, self.record)
