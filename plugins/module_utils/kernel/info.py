"""The answers of `lockstep sysctl` and the kernel_info module. Nothing is changed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..files import Tree
from ..findings import ERROR, NOTE, WARNING, Finding, Refusal, errors
from ..machine import Machine
from ..outcome import Outcome
from . import keeper, keys, knowledge, script, statements, swap, verdicts
from .boot.events import ANY, LOAD, SET
from .boot.prediction import ABSENT, Prediction, predict
from .boot.timeline import Timeline
from .wanted import Wanted, read_wanted


def _below(tree: Tree, folder: str, depth: int) -> Iterator[str]:
    for path in (f"{folder}/{name}" for name in tree.names(folder)):
        yield from _below(tree, path, depth - 1) if depth else [keys.normalise(path[9:])]


def _mentioned(boot: Timeline) -> list[str]:
    """Every key that something sets, with globs spelt out."""
    events = [
        *boot.assignments,
        *(step.event for step in boot.steps if step.event.kind == SET and step.event.sure),
    ]
    found = {event.name for event in events if keys.is_key(event.name)}
    for event in {e.name: e for e in events if e.is_pattern and ANY not in e.name}.values():
        parts = event.name.split(".")
        fixed = next(i for i, part in enumerate(parts) if not keys.is_key(f"x.{part}"))
        folder = f"/proc/sys/{keys.to_path('.'.join(parts[:fixed]))}".rstrip("/")
        found.update(filter(event.covers, _below(boot.tree, folder, len(parts) - fixed - 1)))
    return sorted(found)


def _judge(
    boot: Timeline, found: Prediction, wanted: Wanted | None, named: bool, kept: Wanted | None
) -> Iterator[Finding]:
    """`kept` is what the keeper holds the key at."""
    running = boot.tree.exists("/proc/sys")
    if wanted:
        watched = bool(kept and wanted.met_by(kept.value) and (wanted.minimum or not kept.minimum))
        faults = list(verdicts.next_boot(boot, found, wanted, kept=watched))
        yield from faults
        if not running:
            yield Finding(
                "not-checked",
                NOTE,
                found.key,
                "There is no /proc/sys under this root, so only the next boot was judged.",
                "",
            )
        elif found.live is None and found.state != ABSENT and not found.module:
            yield Finding(
                "unverified", ERROR, found.key, f"{found.key} cannot be read.", "run as root"
            )
        elif not wanted.met_by(found.live) and (found.live or not errors(faults)):
            message = f"{found.key} is {found.live or 'absent'} now, not {wanted}."
            yield Finding(
                "drift", ERROR, found.key, message, "run the kernel playbook, or `sysctl -w`"
            )
    elif found.state == ABSENT and not found.module:
        event = next((event for event in boot.assignments if event.name == found.key), None)
        fault = verdicts.unknown(found.key, ERROR if named else WARNING)
        yield verdicts.at(
            event, fault.severity, fault.code, fault.subject, fault.message, fault.fix
        )
    else:
        # With no value asked for, the question is whether today's survives.
        trouble = found.refused or found.doubts or found.too_early
        comparable = found.decider or found.state == ABSENT or knowledge.fixed_default(found.key)
        if trouble or (found.live is not None and comparable):
            today = Wanted(found.key, found.live or found.value or "")
            yield from verdicts.next_boot(boot, found, today, WARNING)


class Answer(NamedTuple):
    predictions: list[Prediction]
    findings: list[Finding]
    corrections: list[keeper.Correction]
    keep_seconds: int

    def as_json(self) -> dict[str, Any]:
        """All but the findings."""
        return {
            "sysctls": [prediction.as_json() for prediction in self.predictions],
            "keeper": {
                "seconds": self.keep_seconds,
                "corrections": [correction._asdict() for correction in self.corrections],
            },
        }


def sysctls(
    machine: Machine,
    boot: Timeline,
    names: Sequence[str],
    wanted: Sequence[Wanted],
    everything: bool = True,
) -> Answer:
    """With no key at all, every key that something sets, if `everything` is asked for."""
    by_key = {sysctl.key: sysctl for sysctl in wanted}
    chosen = list(dict.fromkeys([*names, *by_key]))
    seconds = keeper.seconds(boot.tree)
    kept = {s.key: s for s in statements.in_script(boot.tree).sysctls} if seconds else {}
    listed = _mentioned(boot) if everything and not chosen else chosen
    predictions = [predict(boot, key) for key in listed]
    findings = [
        finding
        for found in predictions
        for finding in _judge(boot, found, by_key.get(found.key), bool(chosen), kept.get(found.key))
    ]
    corrected = keeper.report(machine.now(), boot)
    findings += [*corrected.findings, *keeper.stopped(machine)]
    return Answer(predictions, findings, corrected.corrections, seconds)


def ask(questions: Sequence[str], root: str = "/") -> Answer:
    """Each question is KEY, KEY=VALUE or KEY>=NUMBER."""
    machine = Machine(root)
    if not machine.tree.is_folder("/"):
        raise Refusal(f"{root} is not a folder.", "give the top of a system's files as the root")
    names: list[str] = []
    wanted: dict[str, object] = {}
    for question in questions:
        name, sign, value = [*re.split(r"(>?=)", question, maxsplit=1), "", ""][:3]
        key = keys.normalise(name.strip().removeprefix("/proc/sys"))
        if not keys.is_key(key) or (sign == ">=" and not re.fullmatch(r"[-\d ]+", value)):
            raise Refusal(
                f"{question!r} is not KEY, KEY=VALUE or KEY>=NUMBER.",
                "write it as in vm.max_map_count=262144",
            )
        names.append(key)
        setting = {"min": value} if sign == ">=" else value
        if sign and wanted.setdefault(key, setting) != setting:
            raise Refusal(f"{key} is given two values.", "keep one")
    return sysctls(machine, Timeline(machine.tree), names, read_wanted(wanted))


def _module(boot: Timeline, name: str) -> dict[str, object]:
    loads = (s.event for s in boot.steps if s.event.kind == LOAD and s.event.sure)
    loaded = any(e.value is not None and boot.modules.brings(e.name, name) for e in loads)
    return {
        "name": name,
        "live": boot.modules.present(name),
        "next_boot": boot.modules.built_in(name)
        or (loaded and not boot.modules.bans(name, by_modprobe=True)),
    }


def _swap(boot: Timeline) -> dict[str, object]:
    """What only may turn swap on is listed apart if the keeper would turn it off again."""
    watched = keeper.seconds(boot.tree) and script.turns_swap_off(boot.tree)
    found: dict[str, list[object]] = {"next_boot": [], "possible": []}
    for source in swap.sources(boot):
        event = source.event
        when = "possible" if watched and not source.provable else "next_boot"
        if source.survives:
            found[when].append({"device": event.name, "file": event.file, "line": event.line})
    return {"live": swap.active_swap(boot.tree), **found}


def report(
    machine: Machine, wanted: Mapping[str, Any], outcome: Outcome, everything: bool = True
) -> None:
    machine = machine.under(wanted["root"])
    boot = Timeline(machine.tree)
    names = [keys.normalise(name) for name in wanted["keys"]]
    read_wanted(dict.fromkeys(names, ""))
    modules = [keys.module_name(name) for name in wanted["modules"]]
    answer = sysctls(machine, boot, names, read_wanted(wanted["sysctls"]), everything)
    outcome.findings = answer.findings
    outcome.data.update(
        answer.as_json(), modules=[_module(boot, name) for name in modules], swap=_swap(boot)
    )
