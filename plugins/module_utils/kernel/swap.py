"""Swap, now and at boot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..files import Tree
from . import own_files, script
from .boot import cmdline
from .boot.events import ALL_OF_FSTAB, CMDLINE, SWAP_ON, Actor, Event, config_files, ini, lines
from .boot.timeline import Step, Timeline

FSTAB = "/etc/fstab"
_ENTRY = r"[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?!\S)"
_TURNED_OFF = "# Swap turned off by Lockstep: "
_GPT_SWAP = "ID_PART_ENTRY_TYPE=0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"


def active_swap(tree: Tree) -> list[str]:
    names = [line.split()[0] for line in (tree.read("/proc/swaps") or "").splitlines()[1:]]
    return [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), name) for name in names]


def stage_fstab(tree: Tree, state: str) -> None:
    """Swap lines become comments, so that `swapon -a` finds none. `keep` brings those lines back."""
    if (text := tree.read(FSTAB)) and state == "disabled":
        tree.edit(FSTAB, re.sub(f"(?m)^(?={_ENTRY})", _TURNED_OFF, text))
    elif text and state == "keep":
        tree.edit(FSTAB, re.sub(f"(?m)^{_TURNED_OFF}", "", text))


def _generated_units(tree: Tree) -> Iterator[Event]:
    parameters = dict(cmdline.parameters(tree))
    entries = [(n, line.split()) for n, line in lines(tree.read(FSTAB)) if re.match(_ENTRY, line)]
    if parameters.get("systemd.swap") not in ("0", "no", "false", "off"):
        for number, fields in entries:
            if "noauto" not in "".join(fields[3:4]).split(","):
                yield Event(SWAP_ON, fields[0], "", FSTAB, number)
        # With no swap line in fstab, systemd takes a swap partition of the root disk by its type.
        for name in [] if entries else tree.names("/run/udev/data"):
            if name.startswith("b") and _GPT_SWAP in (tree.read(f"/run/udev/data/{name}") or ""):
                yield Event(
                    SWAP_ON, f"the GPT swap partition {name[1:]}", "", f"/run/udev/data/{name}"
                )
    if "systemd.swap-extra" in parameters:
        yield Event(SWAP_ON, parameters["systemd.swap-extra"], "", CMDLINE)
    paths = config_files(tree, "systemd", "zram-generator.conf") + config_files(
        tree, "systemd/zram-generator.conf.d"
    )
    for path in paths:
        mounted = {s.section for s in ini(tree, [path]) if s.name == "mount-point"}
        for number, line in lines(tree.read(path)):
            if line.startswith("[zram") and line[1:-1] not in mounted:
                yield Event(SWAP_ON, f"/dev/{line[1:-1]}", "", path, number)


class Source(NamedTuple):
    event: Event
    # Whether it gets past Lockstep's files.
    survives: bool

    @property
    def provable(self) -> bool:
        return self.event.sure or self.event.repeats


def sources(boot: Timeline) -> list[Source]:
    """Everything that would turn swap on at boot."""
    blocked = boot.tree.exists(own_files.SWAP_DROP_IN)
    turns_off = own_files.UNIT in boot.units.started and script.turns_swap_off(boot.tree)
    found = [Source(event, not blocked) for event in _generated_units(boot.tree)]
    listed = any(source.event.file == FSTAB for source in found)
    for step in boot.steps:
        if step.event.kind != SWAP_ON or (step.event.name == ALL_OF_FSTAB and not listed):
            continue
        ours = Step(1 << 60, Actor(own_files.UNIT, ()), step.event)
        is_unit = step.actor.unit.endswith(".swap")
        stopped = blocked if is_unit else turns_off and boot.precedes(step, ours)
        found.append(Source(step.event, not stopped))
    return found
