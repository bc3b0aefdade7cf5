"""The marks on a Node that is in maintenance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..apply.guards import Leader
from ..kube.client import NODES
from ..machine import Machine
from ..messages import Command
from ..observe.overview import CORDONED, EVICTED, HELD, MISSED_RENEWAL


@dataclass(frozen=True)
class HoldNode(Command[None]):
    """Make a drain's cordon one that stays. No later drain waits for the node's pods."""

    leader: Leader
    node: str
    host: str

    def serve(self, machine: Machine) -> None:
        notes = {HELD: self.host, CORDONED: None, EVICTED: None}
        patch = {"metadata": {"annotations": notes}, "spec": {"unschedulable": True}}
        self.leader.locked(machine).write("PATCH", f"{NODES}/{self.node}", patch)


@dataclass(frozen=True)
class ReleaseNodes(Command[None]):
    leader: Leader
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        notes = {HELD: None, CORDONED: None, MISSED_RENEWAL: None}
        patch = {"metadata": {"annotations": notes}, "spec": {"unschedulable": None}}
        for node in self.nodes:
            api.write("PATCH", f"{NODES}/{node}", patch)


@dataclass(frozen=True)
class NoteMissedRenewal(Command[None]):
    leader: Leader
    nodes: Sequence[str]
    missed: bool

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        notes = {MISSED_RENEWAL: "true" if self.missed else None}
        for node in self.nodes:
            api.write("PATCH", f"{NODES}/{node}", {"metadata": {"annotations": notes}})
