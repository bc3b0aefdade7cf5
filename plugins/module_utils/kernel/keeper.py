"""The timer that puts settings back: whether it runs, and what it has had to correct."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..files import Tree
from ..findings import NOTE, WARNING, Finding
from ..machine import Machine
from . import keys, knowledge, own_files, script, statements, swap, verdicts
from .boot.events import LOAD, Event
from .boot.prediction import predict
from .boot.timeline import Timeline

CODE = "kernel-corrected"
_DAYS = 7
_ROW = re.compile(
    r"(?m)^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\t(sysctl|module|swap)\t([^\t\n]+)\t([^\t\n]*)\t([a-z-]+)$"
)
_OUTCOMES = {
    "restored": "the keeper put it back",
    "failed": "the keeper could not put it back",
    "no-memory": "the keeper left it on, because the host lacks the memory to take it in",
}


class Correction(NamedTuple):
    time: str
    kind: str
    name: str
    found: str
    outcome: str


def seconds(tree: Tree) -> int:
    """How often the keeper checks, from the next boot on. 0 if it does not."""
    if not tree.link(own_files.TIMER_LINK) or not tree.is_file(own_files.KEEPER_FILE):
        return 0
    interval = re.search(r"OnUnitActiveSec=(\d+)", tree.read(own_files.TIMER_FILE) or "")
    return int(interval[1]) if interval else 0


def has_systemd(tree: Tree) -> bool:
    return tree.live and tree.exists("/run/systemd/system")


def running(machine: Machine) -> bool:
    return machine.is_active(own_files.TIMER)


def paused(machine: Machine) -> contextlib.AbstractContextManager[object]:
    """Keeps the keeper, and other runs, from acting on settings that are being changed."""
    tree = machine.tree
    if not tree.is_folder("/"):
        return contextlib.nullcontext()
    holder = f"A change of the kernel settings, by another run or by {own_files.KEEPER},"
    return machine.locked(own_files.LOCK if tree.live else "/", 120, holder)


def corrections(tree: Tree) -> list[Correction]:
    """Oldest first. A line that is not the keeper's is passed over."""
    text = (tree.read(script.LOG) or "").encode("utf-8", "surrogateescape").decode(errors="replace")
    return [
        Correction(when, kind, keys.normalise(f"/{name}") if kind == "sysctl" else name, found, end)
        for when, kind, name, found, end in _ROW.findall(text)
        if end in _OUTCOMES
    ]


def likely_rival(boot: Timeline, correction: Correction) -> Event | None:
    """What writes the value that was found, or else what may write one."""
    if correction.kind == "swap":
        sources = [source.event for source in swap.sources(boot)]
        named = [event for event in sources if event.name in correction.found.split()]
        return next(iter(named or sources), None)
    if correction.kind == "module":
        events = (step.event for step in boot.steps if step.event.kind == LOAD)
        return next((e for e in events if e.name == correction.name and e.value is None), None)
    key = correction.name
    claims = [c for c in predict(boot, key, as_loaded=True).claims if not c.step.ours]
    same = [c.step.event for c in reversed(claims) if c.value == correction.found]
    same += [
        event
        for event in boot.assignments
        if event.name == key and knowledge.read(key, event.value or "").value == correction.found
    ]
    unknown = [c.step.event for c in reversed(claims) if c.value is None]
    return next(iter(same or unknown), None)


def _finding(boot: Timeline, history: Sequence[Correction]) -> Finding:
    last = history[-1]
    what = {
        "sysctl": f"{last.name} was changed to {last.found}",
        "module": f"The module {last.name} was unloaded",
        "swap": f"Swap was turned on ({last.found})",
    }[last.kind]
    message = f"{what}, and at {last.time} {_OUTCOMES[last.outcome]}."
    if len(history) > 1:
        message += f" It has recorded this {len(history)} times since {history[0].time}."
    if rival := likely_rival(boot, last):
        message += " This is the likely rival."
        fix = "make it leave the setting alone"
    else:
        message += " No file shows what does it: suspect a compiled program, an agent or a person."
        fix = "see in the journal what ran just before that time"
    fix += f"; deleting {script.LOG} ends this warning"
    return verdicts.at(rival, WARNING, CODE, last.name, message, fix)


class Report(NamedTuple):
    corrections: list[Correction]
    findings: list[Finding]


def report(now: float, boot: Timeline, subjects: Sequence[str] | None = None) -> Report:
    """The corrections of these settings, or of all, and a warning for each with a recent one."""
    try:
        found = [c for c in corrections(boot.tree) if subjects is None or c.name in subjects]
    except PermissionError:
        message = "Only root can read what the keeper has corrected."
        return Report([], [Finding("not-checked", NOTE, "keeper", message, "", script.LOG)])
    if not found:
        return Report([], [])
    kept = statements.in_script(boot.tree).subjects
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - _DAYS * 86400))
    recent: dict[str, list[Correction]] = {}
    for correction in found:
        if correction.time >= since and correction.name in kept:
            recent.setdefault(correction.name, []).append(correction)
    return Report(found, [_finding(boot, history) for history in recent.values()])


def stopped(machine: Machine) -> Iterator[Finding]:
    if seconds(machine.tree) and has_systemd(machine.tree) and not running(machine):
        message = "The keeper's timer is stopped, so a changed setting is not put back."
        yield Finding("drift", WARNING, "keeper", message, f"systemctl start {own_files.TIMER}")
