"""One key's value after the next boot, what decides it, and what could make it otherwise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...files import Tree
from .. import knowledge
from ..keys import to_path
from ..knowledge import ACCEPTED, ALIASES, REFUSED
from . import cmdline
from .events import ANY, BEFORE_SYSCTL, LOAD, WITH_SYSCTL, Actor, Event
from .timeline import Step, Timeline

SET = "set"
KERNEL_DEFAULT = "kernel-default"
ABSENT = "absent"


class Claim(NamedTuple):
    """A step that gives the key a value, or may. None is a value that we cannot work out."""

    step: Step
    value: str | None


@dataclass
class Prediction:
    key: str
    live: str | None
    state: str = KERNEL_DEFAULT
    decider: Claim | None = None
    claims: list[Claim] = field(default_factory=list)
    # The claims that could have the last word instead.
    doubts: list[Claim] = field(default_factory=list)
    refused: list[Step] = field(default_factory=list)
    # The last minimum that is put on it.
    floor: Claim | None = None
    # The module that it needs, if that is not built in, and the writes that come too early for it.
    module: str | None = None
    too_early: list[Step] = field(default_factory=list)

    @property
    def value(self) -> str | None:
        return self.decider.value if self.decider else None

    def as_json(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "live": self.live,
            "next_boot": self.value,
            "next_boot_state": self.state,
            "decided_by": self.decider.step.event.file if self.decider else None,
            "line": self.decider.step.event.line if self.decider else None,
            "certain": not self.doubts,
        }


def live_value(tree: Tree, key: str) -> str | None:
    try:
        text = tree.read(f"/proc/sys/{to_path(key)}")
    except OSError:  # Some keys can only be written, or only root can read them.
        return None
    return None if text is None else " ".join(text.split())


def _loads(boot: Timeline, module: str) -> list[Step]:
    modules = boot.modules
    found = [
        # Unloading it is as good as a doubt.
        step
        if step.event.value is not None
        else step._replace(event=step.event._replace(sure=False))
        for step in boot.steps
        if step.event.kind == LOAD
        and (ANY in step.event.name or modules.brings(step.event.name, module))
        and not any(modules.bans(name, by_modprobe=True) for name in (module, step.event.name))
    ]
    # Something uses it now and we do not know what loads it, or when.
    if boot.tree.live and boot.modules.loaded.get(module) and not found:
        found.append(
            Step(
                0,
                Actor("", (), WITH_SYSCTL, detached=True),
                Event(LOAD, module, "", "/proc/modules", sure=False),
            )
        )
    return found


class _Simulation:
    """Runs the writes of one key, and of the few that can reset it, in order."""

    def __init__(self, boot: Timeline, result: Prediction, trusted: str | None) -> None:
        self.boot = boot
        self.result = result
        self.key = ALIASES.get(result.key, result.key)
        self.others = knowledge.influences(self.key)
        self.values: dict[str, str | None] = dict.fromkeys([self.key, *self.others])
        self.loads = _loads(boot, result.module) if result.module else []
        # A running kernel that holds a value has accepted it, whatever our table says.
        self.proven = {trusted, result.live} if boot.tree.live else {trusted}
        self.written_by_name = False

    def run(self) -> None:
        names = {name: ALIASES.get(name, name) for name in (*self.values, *ALIASES)}
        writes = [
            (step, key)
            for name, key in names.items()
            if key in self.values
            for step in self.boot.writes(name, knowledge.interface(name))
        ]
        for step, key in sorted(
            writes, key=lambda write: (write[0].index, knowledge.write_order(write[1]))
        ):
            if possible := self._once_loaded(step):
                self._write(possible, key)

    def _once_loaded(self, step: Step) -> Step | None:
        """A write to a key whose module is not loaded yet is lost."""
        if not self.result.module or any(
            s.event.sure and self.boot.precedes(s, step) for s in self.loads
        ):
            return step
        if all(self.boot.precedes(step, load) for load in self.loads):
            self.result.too_early.append(step)
            return None
        return step._replace(event=step.event._replace(sure=False))

    def _reading(self, step: Step, key: str) -> str | None:
        """The value that the step leaves, which is empty if it changes nothing."""
        event = step.event
        before = self.values[key]
        if event.value is None:
            return None
        verdict, value = knowledge.read(key, event.value, before)
        if key == self.key and (
            value in self.proven
            or (verdict != REFUSED and value == self.result.live)
            or (step.ours and event.value in self.proven)
        ):
            verdict = ACCEPTED
        if verdict == REFUSED:
            if key == self.key:
                self.result.refused.append(step)
                # Even a refused write ends an interface's following of `default`.
                self.written_by_name = True
            return ""
        if verdict != ACCEPTED or not event.bound:
            return value if verdict == ACCEPTED else None
        if key == self.key and event.bound == ">" and event.sure:
            self.result.floor = Claim(step, event.value)
        # A default that depends on the machine is at most the live value, if nothing has lowered it.
        known = (
            before
            or knowledge.fixed_default(key)
            or (value if key == self.key and self.result.live == value else None)
        )
        if known is None:
            return None
        bounded = (
            knowledge.raised(known, event.value)
            if event.bound == ">"
            else min(known, value, key=lambda v: knowledge.numbers(v)[0])
        )
        return "" if bounded == (before or knowledge.fixed_default(key)) else bounded

    def _claim(self, step: Step, value: str | None, sure: bool) -> None:
        self.result.claims.append(claim := Claim(step, value))
        if sure and value is not None:
            self.result.decider = claim
            self.values[self.key] = value

    def _write(self, step: Step, key: str) -> None:
        if (value := self._reading(step, key)) == "":
            return
        sure = step.event.sure
        before = self.values[key] or knowledge.fixed_default(key)
        if key == self.key:
            self.written_by_name = True
            self._claim(step, value, sure)
            # It zeroes its partner, whose next write is then a change again.
            for other in (
                o for o in self.others if self.key in knowledge.influences(o) and value != before
            ):
                self.values[other] = "0"
            return
        doubted = any(
            c.step.event.covers(key) and not (c.value and c.step.event.sure)
            for c in self.result.claims
        )
        if sure and value is not None:
            self.values[key] = value
        effect = value and knowledge.effect(key, value, self.key)
        if ".default." in key and knowledge.interface(self.key):
            # IPv4 copies `default` to an interface that has no address and no value of its own yet.
            if not self.written_by_name and knowledge.interface(self.key) != "lo":
                self._claim(
                    step,
                    effect,
                    sure
                    and key.startswith("net.ipv4.conf")
                    and step.actor.rank in (BEFORE_SYSCTL, WITH_SYSCTL),
                )
        elif value != before or doubted:
            # udev writes an interface's own keys again, before or after this.
            racing = (
                self.written_by_name
                and knowledge.interface(self.key) not in (None, "lo")
                and step.actor.rank == WITH_SYSCTL
            )
            self._claim(step, effect, sure and not racing and value != before)
        elif key.startswith("net.ipv6") and step.actor.rank > WITH_SYSCTL and not step.ours:
            self._claim(step, effect, sure=False)


def _exists(boot: Timeline, key: str) -> bool:
    tree = boot.tree
    if key.startswith("net.ipv6.") and ("ipv6.disable", "1") in cmdline.parameters(tree):
        return False
    return tree.is_file(f"/proc/sys/{to_path(key)}") or not tree.exists("/proc/sys")


def _could_win(boot: Timeline, result: Prediction, claim: Claim) -> bool:
    """Whether, in some boot, the key could end up with this claim's value and not the decider's."""
    last = result.decider
    if last and (claim.step.index == last.step.index or claim.value == last.value):
        return False
    for step, value in result.claims:
        if step.event.sure and value is not None and boot.precedes(claim.step, step):
            # A minimum leaves a higher value standing, so it settles only a lower one.
            lower = claim.value is not None and knowledge.raised(claim.value, value) == value
            if not step.event.bound or (step.event.bound == ">" and lower):
                return False
    return True


def predict(
    boot: Timeline, key: str, trusted: str | None = None, as_loaded: bool = False
) -> Prediction:
    """`trusted` is a value that the kernel is about to judge itself. `as_loaded` takes the key as there."""
    result = Prediction(key, live_value(boot.tree, key))
    about = knowledge.about(key)
    if as_loaded:
        pass
    elif about and about.module and not boot.modules.built_in(about.module):
        result.module = about.module
    elif not _exists(boot, key):
        result.state = ABSENT
        return result
    simulation = _Simulation(boot, result, trusted)
    simulation.run()
    last = result.decider
    result.doubts = [claim for claim in result.claims if _could_win(boot, result, claim)]
    if result.module and not any(step.event.sure for step in simulation.loads):
        result.state = ABSENT
        result.decider = None
        result.doubts = [Claim(step, None) for step in simulation.loads]
    elif last:
        result.state = SET
        result.doubts += [
            Claim(step, None) for step in simulation.loads if step.event.value is None
        ]
    return result
