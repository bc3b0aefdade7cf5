"""Modules, sysctls and swap in one step: judged first, then live, then on disk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..commands import attempt, run
from ..files import Tree
from ..findings import Refusal, accept, refuse_errors
from ..outcome import Outcome
from . import keys, knowledge, live, plan, swap
from .boot.prediction import live_value
from .modules import Modules
from .own_files import Wanted


def read_wanted(given: Mapping[str, Any]) -> list[Wanted]:
    """In the order of writing, and with numbers as the kernel prints them."""
    found = []
    for name, setting in given.items():
        key, minimum = keys.normalise(name), isinstance(setting, dict)
        text = str(setting.get("min", "") if minimum else setting)
        if not keys.is_key(key) or not text.replace("\t", " ").isprintable():
            raise Refusal(f"{name!r} is not a sysctl with one line of text as its value.")
        about, (numbers, whole) = knowledge.about(key), knowledge.numbers(text)
        is_text = about and about.default is None
        found.append(
            Wanted(
                key, knowledge.joined(numbers) if whole and not is_text else text.strip(), minimum
            )
        )
    return sorted(found, key=lambda wanted: knowledge.write_order(wanted.key))


def _load(tree: Tree, names: list[str], outcome: Outcome) -> None:
    for name in names:
        if not Modules(tree).present(name) and outcome.will(f"load {name}"):
            run(
                "modprobe",
                "--",
                name,
                fix="correct lockstep_kernel_modules; a container cannot load modules",
            )


def _swap_off(tree: Tree, outcome: Outcome) -> None:
    if (active := swap.active_swap(tree)) and outcome.will(f"turn swap off: {', '.join(active)}"):
        done = attempt("swapoff", "--all", timeout=3600)
        if swap.active_swap(tree):
            raise Refusal(
                f"Swap stays on: {done.text}", "free enough memory to take in what is swapped out"
            )


def apply(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree = Tree(wanted["root"])
    modules = list(dict.fromkeys(map(keys.module_name, wanted["modules"])))
    settings = plan.Settings(
        read_wanted(wanted["sysctls"]), modules, wanted["swap"], wanted["may_edit"]
    )
    for_real = tree.live and not outcome.check
    findings = plan.stage(tree, settings, kernel_decides=for_real)
    if for_real and (unknown := {f.subject for f in findings if f.code == "sysctl-unknown"}):
        # A key that is not in our table may come with one of the modules.
        refuse_errors(accept([f for f in findings if f.subject not in unknown], wanted["allow"]))
        _load(tree, settings.modules, outcome)
        findings = plan.stage(tree, settings, kernel_decides=True)
    findings += live.endangered_routes(tree, settings.sysctls) if tree.live else ()
    outcome.findings = accept(dict.fromkeys(findings), wanted["allow"])
    refuse_errors(outcome.findings, "The old files and values are in place.")
    if not tree.live:
        outcome.write(tree)
        return
    _load(tree, settings.modules, outcome)
    for sysctl in settings.sysctls:
        if (value := live.target(tree, sysctl)) is not None:
            outcome.will(f"set {sysctl.key} to {value}, from {live_value(tree, sysctl.key)}")
    changes = live.Changes(tree)
    try:
        refuse_errors(
            changes.apply(settings.sysctls) if for_real else (),
            "The old files and values are in place.",
        )
        if settings.swap == "disabled":
            _swap_off(tree, outcome)
        outcome.write(tree)
    except (Refusal, OSError) as failure:
        if stuck := changes.undo():
            raise Refusal(
                f"{failure}\nBut the kernel does not take back the old {', '.join(stuck)}."
            ) from None
        raise
    if for_real and any("/systemd/" in path for path in tree.changed):
        attempt("systemctl", "daemon-reload")
