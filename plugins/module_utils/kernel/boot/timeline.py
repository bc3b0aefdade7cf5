"""One boot: all actors in an order that systemd allows, and which orders are guaranteed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ...files import Tree
from .. import own_files, script
from ..modules import Modules
from . import actors, networkd, sysctl_files
from .events import BEFORE_SYSCTL, LOAD, SET, Actor, Event
from .units import SYSCTL, Units

_LOADER = "systemd-modules-load.service"
_OURS = (own_files.UNIT, script.LATE_UNIT)


class Step(NamedTuple):
    index: int  # type: ignore[assignment]
    actor: Actor
    event: Event

    @property
    def ours(self) -> bool:
        return self.event.file in own_files.ALL


class Timeline:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.units = Units(tree)
        self.modules = Modules(tree)
        if script.LATE_UNIT in self.units.started:
            # The unit before the kubelet waits for the late one in its script, not through systemd.
            self.units.add(own_files.UNIT, script.LATE_UNIT)
        early = [] if self.units.masked(_LOADER) else list(self.modules.early())
        found = [Actor(_LOADER, early, BEFORE_SYSCTL), *actors.find(tree, self.units)]
        # A unit waits for more units than any that it waits for, so this is a valid order.
        self.actors = sorted(
            found, key=lambda a: (a.rank, a.detached, len(self.units.earlier(a.unit)), a.unit)
        )
        self._awaited = {words[-1] for _, words in script.steps(tree) if words[0] == "await"}
        self._by_name: dict[str, list[Step]] = {}
        self._patterns: list[Step] = []
        self.steps: list[Step] = []
        for number, actor in enumerate(self.actors):
            for turn, event in enumerate(actor.events):
                if actor.unit == SYSCTL and event.kind == LOAD and event.file == own_files.SCRIPT:
                    continue  # Its early run loads nothing.
                self.steps.append(step := Step((number << 24) + turn, actor, event))
                if event.kind == SET:
                    (
                        self._patterns
                        if event.is_pattern
                        else self._by_name.setdefault(event.name, [])
                    ).append(step)

    def writes(self, key: str, interface: str | None = None) -> Iterator[Step]:
        """The steps that may write `key`, in no order."""
        yield from self._by_name.get(key, ())
        yield from (step for step in self._patterns if step.event.covers(key))
        for number, actor in enumerate(self.actors if interface else ()):
            if actor.unit == actors.NETWORKD and interface:
                found = (
                    event
                    for event in networkd.for_interface(self.tree, interface)
                    if event.name == key
                )
                yield from (Step((number + 1 << 24) - 1, actor, event) for event in found)

    @cached_property
    def assignments(self) -> list[Event]:
        """Every line in the sysctl files, also those that lose or are not read at boot."""
        files = [*sysctl_files.folder_files(self.tree), sysctl_files.SYSCTL_CONF]
        return [
            e
            for e in dict.fromkeys(sysctl_files.assignments(self.tree, files))
            if e.value is not None
        ]

    def precedes(self, first: Step, second: Step) -> bool:
        """Whether `first` is over, in every boot, before `second` happens."""
        one = first.actor
        other = second.actor
        if first.index >= second.index:
            return False
        if one is other or one.rank < other.rank or (one.unit == other.unit and not one.detached):
            return True
        waited = one.blocking or (
            other.unit in _OURS
            and (
                one.unit in self._awaited
                or (one.unit == actors.NETWORKD and self._waits_for_network)
            )
        )
        return waited and not one.detached and one.unit in self.units.earlier(other.unit)

    @cached_property
    def _waits_for_network(self) -> bool:
        units = filter(None, map(self.units.started.get, _OURS))
        return any("network-online.target" in unit.words("Wants") for unit in units)
