"""What a node's job is made of. Each action can be repeated, so a job that was cut off starts over."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..apply import containerd
from ..machine import Machine
from ..messages import Message
from ..outcome import Outcome
from . import restarts
from .watch import Watch


class Action(Message):
    def bound(self, machine: Machine) -> Iterator[Action]:
        """What the journal gets in its place, with all that only the node knows of the way back."""
        yield self

    def prepare(self, machine: Machine) -> None:
        """Make sure of the way back. Nothing that the node runs from may change."""

    def apply(self, machine: Machine) -> None:
        raise NotImplementedError

    def undo(self, machine: Machine) -> None:
        """Runs in the job's own order, also if `apply` has not, or only half. It gets no free space."""

    def tidy(self, machine: Machine) -> None:
        """Drop what `prepare` made."""


@dataclass(frozen=True)
class WriteFile(Action):
    """None stands for no file. One that exists keeps its mode, and a link to it stays."""

    path: str
    before: str | None
    after: str | None
    mode: int = 0o600

    def _spare(self, machine: Machine) -> str:
        """A second name for the old file, so that putting it back is a rename.

        The dot keeps the kubelet and systemd from reading it.
        """
        folder, name = os.path.split(machine.tree.resolve(self.path))
        return f"{folder}/.lockstep-previous-{name}"

    def _put(self, machine: Machine, text: str | None) -> None:
        tree = machine.tree
        if text is None:
            tree.remove(tree.resolve(self.path))
        elif text != tree.read(self.path):
            mode = stat.S_IMODE(tree.mode(self.path)) or self.mode
            tree.write(self.path, text, mode)

    def prepare(self, machine: Machine) -> None:
        self.tidy(machine)
        if self.before is not None:
            machine.tree.hard_link(self.path, self._spare(machine))

    def apply(self, machine: Machine) -> None:
        self._put(machine, self.after)

    def undo(self, machine: Machine) -> None:
        # A job that has ended has no spare, and neither has one of format 1.
        with contextlib.suppress(FileNotFoundError):
            machine.tree.rename(self._spare(machine), machine.tree.resolve(self.path))
        self._put(machine, self.before)

    def tidy(self, machine: Machine) -> None:
        machine.tree.remove(self._spare(machine))


@dataclass(frozen=True)
class WritePrivate(WriteFile):
    """It gets mode 0600, whichever it had."""

    def apply(self, machine: Machine) -> None:
        machine.tree.write(self.path, self.after or "", 0o600)


@dataclass(frozen=True)
class Ship(Action):
    """A file from the inventory. An earlier job of the run may have brought it already."""

    path: str
    text: str = field(repr=False)

    def bound(self, machine: Machine) -> Iterator[Action]:
        before = machine.tree.read(self.path)
        if (before, stat.S_IMODE(machine.tree.mode(self.path))) != (self.text, 0o600):
            yield WritePrivate(self.path, before, self.text)


@dataclass(frozen=True)
class Restart(Action):
    """A static pod needs none if its manifest changes."""

    component: str

    def apply(self, machine: Machine) -> None:
        restarts.restart(machine, self.component)

    def undo(self, machine: Machine) -> None:
        restarts.restart(machine, self.component)


@dataclass(frozen=True)
class RestartProcess(Action):
    """Of a static pod that runs with its manifest. The kubelet can stay."""

    component: str

    def apply(self, machine: Machine) -> None:
        restarts.replace_process(machine, self.component)

    def undo(self, machine: Machine) -> None:
        restarts.restart(machine, self.component)


@dataclass(frozen=True)
class CarryPlugins(Action):
    """The copies do no harm, and stay."""

    sources: Sequence[str]
    target: str

    def apply(self, machine: Machine) -> None:
        containerd.carry_plugins(machine.tree, self.sources, self.target, Outcome())


@dataclass(frozen=True)
class RecordUpdate(Message):
    """What a job adds to the node's record."""

    written: Mapping[str, str] = field(default_factory=dict)
    stated: Sequence[Sequence[str]] = ()
    vaulted: Sequence[Sequence[str]] = ()
    settings: Mapping[str, object] | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Job(Message):
    id: str
    # The files come before the restarts.
    actions: Sequence[Action]
    # What must be well afterwards, and after a rollback.
    watches: Sequence[Watch]
    watches_before: Sequence[Watch]
    timeout: int
    settle: int
    # Components that exit by themselves while the API is away, and must be back afterwards.
    followers: Sequence[str] = field(default_factory=list)
