"""The answers of `lockstep sysctl` and the kernel_info module. Nothing is changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..files import Tree
from ..findings import ERROR, NOTE, WARNING, Finding
from ..outcome import Outcome
from . import keys, knowledge, swap, verdicts
from .apply import read_wanted
from .boot.events import ANY, LOAD, SET
from .boot.prediction import ABSENT, Prediction, predict
from .boot.timeline import Timeline
from .own_files import Wanted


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
    boot: Timeline, found: Prediction, wanted: Wanted | None, named: bool
) -> Iterator[Finding]:
    running = boot.tree.exists("/proc/sys")
    if wanted:
        faults = list(verdicts.next_boot(boot, found, wanted))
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
        elif not knowledge.satisfies(found.live, wanted.value, wanted.minimum) and (
            found.live or not faults
        ):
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


def sysctls(
    boot: Timeline, names: Sequence[str], wanted: Sequence[Wanted]
) -> tuple[list[Prediction], list[Finding]]:
    """With no key at all, every key that something sets."""
    by_key = {sysctl.key: sysctl for sysctl in wanted}
    chosen = list(dict.fromkeys([*names, *by_key]))
    predictions = [predict(boot, key) for key in chosen or _mentioned(boot)]
    findings = [f for p in predictions for f in _judge(boot, p, by_key.get(p.key), bool(chosen))]
    return predictions, findings


def report(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    boot = Timeline(Tree(wanted["root"]))
    names = [keys.normalise(name) for name in wanted["keys"]]
    read_wanted(dict.fromkeys(names, ""))
    predictions, outcome.findings = sysctls(boot, names, read_wanted(wanted["sysctls"]))
    loads = [
        step.event
        for step in boot.steps
        if step.event.kind == LOAD and step.event.sure and step.event.value is not None
    ]
    outcome.data.update(
        sysctls=[prediction.as_json() for prediction in predictions],
        modules=[
            {
                "name": name,
                "live": boot.modules.present(name),
                "next_boot": boot.modules.built_in(name)
                or (
                    any(boot.modules.brings(load.name, name) for load in loads)
                    and not boot.modules.bans(name, by_modprobe=True)
                ),
            }
            for name in map(keys.module_name, wanted["modules"])
        ],
        swap={
            "live": swap.active_swap(boot.tree),
            "next_boot": [
                {"device": e.name, "file": e.file, "line": e.line}
                for e, survives in swap.sources(boot)
                if survives
            ],
        },
    )
