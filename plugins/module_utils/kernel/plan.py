"""Stage the files that make a host's kernel settings last, and judge the boot that they would give."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..files import Tree
from ..findings import ERROR, NOTE, WARNING, Finding
from ..machine import Machine
from . import keeper, knowledge, own_files, script, statements, swap, verdicts
from .boot.actors import NETWORKD
from .boot.events import SWAP_ON, WITH_SYSCTL, Actor
from .boot.prediction import ABSENT, live_value, predict
from .boot.timeline import Timeline
from .boot.units import TMPFILES
from .own_files import KUBELETS, Order
from .statements import Record, Statement
from .wanted import Wanted

# Waited for even where they set nothing today, since they may tomorrow.
_USUAL_RIVALS = (TMPFILES, NETWORKD, "tuned.service", "ufw.service")
_KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
_TOO_LATE = {*KUBELETS, "multi-user.target", own_files.UNIT, script.LATE_UNIT}
# One line of these can be taken out without breaking the rest, which is not so in a script.
_EDITABLE = re.compile(r"/cron|/modprobe\.d/|/sysctl\.(d/|conf$)")


class Request(NamedTuple):
    record: Record
    # The part of the record that this call states. Only that is judged and set live.
    own: Statement
    may_edit: Sequence[str] = ()


class Plan(NamedTuple):
    applied: Statement
    findings: list[Finding]


def _share(total: Statement, own: Statement) -> Statement:
    """The call's own settings as they add up with the others', and the keys that they would reset."""
    named = {knowledge.canonical(sysctl.key) for sysctl in own.sysctls}
    sysctls = [
        sysctl
        for sysctl in total.sysctls
        if named & {knowledge.canonical(sysctl.key), *knowledge.influences(sysctl.key)}
    ]
    return own._replace(sysctls=sysctls)


def _needed_modules(boot: Timeline, stated: Statement) -> dict[str, str]:
    """Each module that is not stated and that a key needs, with the first such key."""
    needed: dict[str, str] = {}
    for wanted in stated.sysctls:
        about = knowledge.about(wanted.key)
        module = about and about.module
        if module and module not in stated.modules and not boot.modules.built_in(module):
            needed.setdefault(module, wanted.key)
    return needed


def _with_modules(boot: Timeline, stated: Statement) -> Statement:
    return stated._replace(modules=[*stated.modules, *_needed_modules(boot, stated)])


def _order(boot: Timeline, kept: Statement) -> Order:
    """After every unit that may change these settings, unless that would make a cycle."""
    actors: list[Actor] = [
        claim.step.actor
        for wanted in kept.sysctls
        for claim in predict(boot, wanted.key, as_loaded=True).claims
        if wanted.minimum or claim.value != wanted.value
    ]
    if kept.swap == "disabled":
        actors += [step.actor for step in boot.steps if step.event.kind == SWAP_ON]
    actors = [actor for actor in actors if actor.rank >= WITH_SYSCTL and not actor.detached]
    network = any(a.unit == NETWORKD for a in actors) or any(
        knowledge.interface(s.key) for s in kept.sysctls
    )
    names = {*_USUAL_RIVALS, *(actor.unit for actor in actors if actor.unit.endswith(".service"))}
    if network:
        names.add("network-online.target")
    after = sorted(name for name in names if not _TOO_LATE & {name, *boot.units.earlier(name)})
    awaited = sorted(
        {a.unit for a in actors if not a.blocking and a.unit in after and a.unit != NETWORKD}
    )
    return Order(after, awaited, network)


def _judge_module(boot: Timeline, module: str) -> Iterator[Finding]:
    if not boot.modules.built_in(module):
        yield from (verdicts.banned(module, ban, module) for ban in boot.modules.bans(module))
        if boot.modules.missing(module):
            fix = "correct the name, or install the package with this kernel's other modules"
            yield Finding(
                "sysctl-needs-module", ERROR, module, f"The kernel has no module {module}.", fix
            )


def _judge_sysctl(
    boot: Timeline, wanted: Wanted, kernel_decides: bool, more_modules: bool
) -> Iterator[Finding]:
    """`more_modules` if some are wanted that are not loaded yet."""
    key = wanted.key
    about = knowledge.about(wanted.key)
    verdict, value = knowledge.read(key, wanted.value)
    numbers, whole = knowledge.numbers(wanted.value)
    if about and about.default and (not whole or len(numbers) > len(about.default.split())):
        message = (
            f"{key} takes {len(about.default.split())} number(s), and {wanted.value!r} is not that."
        )
        yield Finding(
            "sysctl-value", ERROR, key, message, "write digits only: no quotes, unit or comment"
        )
        return
    found = predict(
        boot, key, wanted.value if kernel_decides or verdict != knowledge.REFUSED else None
    )
    if not boot.tree.live and verdict == knowledge.UNKNOWN and found.live != value:
        message = f"No kernel runs here to try {key} = {wanted.value} on, and Lockstep does not know that it works."
        fix = "check it once the image has booted" if about else verdicts.unknown(key).fix
        yield Finding("unverified", WARNING, key, message, fix)
    if found.state == ABSENT and not about and more_modules and not kernel_decides:
        yield Finding(
            "unverified", WARNING, key, f"{key} does not exist yet; a module may bring it.", ""
        )
    elif not (
        found.module and boot.modules.bans(found.module)
    ):  # The ban is reported with the module.
        kept = bool(keeper.seconds(boot.tree))
        faults = list(verdicts.next_boot(boot, found, wanted, kept=kept))
        yield from faults or verdicts.rivals(boot, found, wanted)


def _judge_swap(boot: Timeline) -> Iterator[Finding]:
    for source in swap.sources(boot):
        event = source.event
        fix = "delete it, or set lockstep_swap: keep"
        if not source.survives:
            message = f"This would turn swap on ({event.name}); Lockstep keeps it off."
            yield verdicts.at(event, NOTE, "swap-config", "swap", message, "")
        elif source.provable or not keeper.seconds(boot.tree):
            message = f"This turns swap on ({event.name}) at a time that nothing can wait for."
            yield verdicts.at(event, ERROR, "swap-config", "swap", message, fix)
        else:
            message = f"This may turn swap on ({event.name}). If it does, the keeper turns it off."
            yield verdicts.at(event, WARNING, "swap-config", "swap", message, fix)


def _judge(
    machine: Machine, boot: Timeline, settings: Statement, kernel_decides: bool
) -> Iterator[Finding]:
    more_modules = not all(map(boot.modules.present, settings.modules))
    for module in settings.modules:
        yield from _judge_module(boot, module)
    for wanted in settings.sysctls:
        yield from _judge_sysctl(boot, wanted, kernel_decides, more_modules)
    yield from _judge_swap(boot) if settings.swap == "disabled" else _swap_returns(boot)
    yield from keeper.report(machine.now(), boot, settings.subjects).findings


def _swap_returns(boot: Timeline) -> Iterator[Finding]:
    """Lifting Lockstep's own block would otherwise take a joined node down at its next boot."""
    tree = boot.tree
    lifted = own_files.SWAP_DROP_IN in tree.changed and not tree.exists(own_files.SWAP_DROP_IN)
    config = tree.read(_KUBELET_CONFIG) if lifted else None
    if config and not re.search(r"(?m)^failSwapOn: false", config):
        for event, _ in swap.sources(boot):
            message = f"This would turn swap on ({event.name}) at the next boot, and the kubelet here would exit."
            fix = f"keep lockstep_swap: disabled until {_KUBELET_CONFIG} has failSwapOn: false"
            yield verdicts.at(event, ERROR, "swap-config", "failSwapOn", message, fix)


def _take_out(tree: Tree, findings: Sequence[Finding], may_edit: Sequence[str]) -> list[Finding]:
    """Make comments of the lines that stand in the way, in the files that the user has named."""
    done = []
    for finding in findings:
        path = finding.file or ""
        number = finding.line
        named = path in map(tree.resolve, may_edit)
        if (
            finding.severity != NOTE
            # A likely rival is only a guess.
            and finding.code != keeper.CODE
            and named
            and number
            and _EDITABLE.search(path)
            and tree.start(path, 2) != "#!"
        ):
            rows = (tree.read(path) or "").split("\n")
            if not rows[number - 1].startswith("#"):
                rows[number - 1] = f"# Taken out by Lockstep: {rows[number - 1]}"
                tree.edit(path, "\n".join(rows))
                done.append(
                    Finding(
                        finding.code,
                        NOTE,
                        finding.subject,
                        "This line is taken out, as asked.",
                        "",
                        path,
                        number,
                    )
                )
    return done


def _dropped(tree: Tree, total: Statement) -> Iterator[Finding]:
    kept = set(total.subjects)
    for key in (s.key for s in statements.in_script(tree).sysctls if s.key not in kept):
        message = f"{key} is no longer stated, and has left Lockstep's files."
        if now := live_value(tree, key):
            message += f" It stays {now} until the next boot."
        yield Finding("sysctl-not-persistent", NOTE, key, message, "")


def _staged(tree: Tree) -> dict[str, str | None]:
    return {path: tree.read(path) for path in tree.changed}


def stage(machine: Machine, tree: Tree, request: Request, kernel_decides: bool) -> Plan:
    """`kernel_decides` where the values are about to be tried on the running kernel."""
    total = request.record.total()
    own = _share(total, request.own)
    notes = list(_dropped(tree, total))
    swap.stage_fstab(tree, own.swap)
    request.record.stage(tree)
    boot = Timeline(tree)
    modelled = _staged(tree)
    for module, key in _needed_modules(boot, own._replace(modules=total.modules)).items():
        message = (
            f"{key} exists only with the module {module}, so that is loaded too, now and at boot."
        )
        notes.append(Finding("sysctl-needs-module", NOTE, key, message, ""))
    total = _with_modules(boot, total)
    own = _with_modules(boot, own)
    while True:
        # Twice, because a script that replays the sysctl files touches our keys only once our file is there.
        for _ in range(2):
            own_files.stage(tree, total, request.record.keep_seconds, _order(boot, total))
            if (staged := _staged(tree)) == modelled:
                break
            boot = Timeline(tree)
            modelled = staged
        findings = list(dict.fromkeys(_judge(machine, boot, own, kernel_decides)))
        if not (taken := _take_out(tree, findings, request.may_edit)):
            return Plan(own, notes + findings)
        notes += taken
