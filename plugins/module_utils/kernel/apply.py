"""Modules, sysctls and swap in one step: judged first, then live, then on disk."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..files import Tree
from ..findings import NOTE, Finding, Refusal, accept, refuse_errors
from ..machine import Machine
from ..messages import Convergence
from ..outcome import Outcome
from . import differences, keeper, keys, live, own_files, plan, statements, swap
from .boot.prediction import live_value
from .modules import Modules
from .statements import INVENTORY, SYSCTL, UNKNOWN, Record, Statement
from .wanted import in_order, read_wanted

_UNTOUCHED = "The old files and values are in place."


def _load(machine: Machine, tree: Tree, names: Sequence[str], outcome: Outcome) -> None:
    for name in names:
        if not Modules(tree).present(name) and outcome.will(f"load {name}"):
            machine.run(
                "modprobe",
                "--",
                name,
                fix="correct lockstep_kernel_modules; a container cannot load modules",
            )


def _swap_off(machine: Machine, tree: Tree, outcome: Outcome) -> None:
    if (active := swap.active_swap(tree)) and outcome.will(f"turn swap off: {', '.join(active)}"):
        done = machine.attempt("swapoff", "--all", timeout=3600)
        if swap.active_swap(tree):
            raise Refusal(
                f"Swap stays on: {done.text}", "free enough memory to take in what is swapped out"
            )


def _judge(
    machine: Machine, tree: Tree, request: plan.Request, allow: Sequence[str], outcome: Outcome
) -> Statement:
    """Stages the files, and returns what is to be applied."""
    for_real = tree.live and not outcome.check
    applied, findings = plan.stage(machine, tree, request, kernel_decides=for_real)
    changes = differences.find(tree, applied)
    outcome.data["settings"] = [change._asdict() for change in changes]
    if for_real and (unknown := {f.subject for f in findings if f.code == "sysctl-unknown"}):
        # A key that is not in our table may come with one of the modules.
        refuse_errors(accept([f for f in findings if f.subject not in unknown], allow))
        _load(machine, tree, applied.modules, outcome)
        notes = [finding for finding in findings if finding.severity == NOTE]
        findings = notes + plan.stage(machine, tree, request, kernel_decides=True).findings
    if tree.live:
        findings += live.endangered_routes(tree, applied.sysctls, request.record.total().sysctls)
    outcome.findings = accept(dict.fromkeys(findings), allow)
    refuse_errors(outcome.findings, _UNTOUCHED)
    return applied


def _change_live(machine: Machine, tree: Tree, applied: Statement, outcome: Outcome) -> None:
    _load(machine, tree, applied.modules, outcome)
    for sysctl in applied.sysctls:
        if (value := live.target(tree, sysctl)) is not None:
            outcome.will(f"set {sysctl.key} to {value}, from {live_value(tree, sysctl.key)}")
    changes = live.Changes(tree)
    try:
        if not outcome.check:
            refuse_errors(changes.apply(applied.sysctls), _UNTOUCHED)
        if applied.swap == "disabled":
            _swap_off(machine, tree, outcome)
        outcome.write(tree)
    except (Refusal, OSError) as failure:
        if stuck := changes.undo():
            raise Refusal(
                f"{failure}\nBut the kernel does not take back the old {', '.join(stuck)}."
            ) from None
        raise


def _tell_systemd(machine: Machine, tree: Tree, outcome: Outcome) -> None:
    wanted = keeper.seconds(tree)
    rewritten = tree.resolve(own_files.TIMER_FILE) in tree.changed
    if rewritten and not wanted and outcome.will("stop the keeper"):
        # That also fails for a timer that has never been started.
        done = machine.attempt("systemctl", "stop", own_files.TIMER)
        if keeper.running(machine):
            fix = f"run `systemctl stop {own_files.TIMER}`"
            raise Refusal(f"The keeper's timer does not stop: {done.text}", fix)
    if not outcome.check and any("/systemd/" in path for path in tree.changed):
        machine.run("systemctl", "daemon-reload", fix="the settings are in place; run that command")
    if wanted and (rewritten or not keeper.running(machine)):
        if not rewritten:
            change = differences.Difference("keeper", "stopped", f"every {wanted} s")
            outcome.data["settings"].append(change._asdict())
        if outcome.will("start the keeper"):
            machine.run(
                "systemctl", "restart", own_files.TIMER, fix="the settings are in place; run again"
            )


def _converge(
    machine: Machine,
    options: Mapping[str, Any],
    outcome: Outcome,
    own: Statement,
    edit: Callable[[Record], Record],
) -> Record:
    """`own` is what this call answers for, and `edit` puts it into the host's record."""
    machine = machine.under(options["root"])
    tree = machine.tree
    with contextlib.nullcontext() if outcome.check else keeper.paused(machine):
        record = edit(statements.load(tree))
        if (seconds := options.get("keep_seconds")) is not None:
            record = record._replace(keep_seconds=seconds)
        refuse_errors(record.clashes())
        request = plan.Request(record, own, options["may_edit"])
        applied = _judge(machine, tree, request, options["allow"], outcome)
        if tree.live:
            _change_live(machine, tree, applied, outcome)
        else:
            outcome.write(tree)
        if keeper.has_systemd(tree):
            _tell_systemd(machine, tree, outcome)
    return record


def apply(machine: Machine, options: Mapping[str, Any], outcome: Outcome) -> None:
    """The kernel module: replaces all that one owner states."""
    own = statements.read_statement(options)
    owner = options.get("owner", INVENTORY)
    _converge(machine, options, outcome, own, lambda record: record.stating(owner, own))


def apply_one(machine: Machine, options: Mapping[str, Any], outcome: Outcome) -> None:
    """The sysctl module: adds one key to those of earlier calls, or takes it out."""
    key = keys.normalise(options["name"])
    present = options["state"] == "present"
    setting = options["value"] if options["min"] is None else {"min": options["min"]}
    own = Statement(read_wanted({key: setting}) if present else [])

    def edit(record: Record) -> Record:
        record = record.dropping(key, SYSCTL, UNKNOWN)
        return record.stating(
            SYSCTL, Statement(in_order([*record.of(SYSCTL).sysctls, *own.sysctls]))
        )

    record = _converge(machine, options, outcome, own, edit)
    for owner, statement in record.owners.items():
        if not present and key in statement.subjects:
            who, way = statements.describe(owner)
            message = f"{key} stays, because {who} states it too."
            outcome.findings.append(Finding("sysctl-overridden", NOTE, key, message, way))


@dataclass(frozen=True)
class KernelSettings(Convergence):
    """What the kernel module does with these options."""

    options: Mapping[str, Any]

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        apply(machine, self.options, outcome)
