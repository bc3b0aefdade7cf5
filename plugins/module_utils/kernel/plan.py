"""Stage the files that make a host's kernel settings last, and judge the boot that they would give."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..files import Tree
from ..findings import ERROR, NOTE, WARNING, Finding
from . import knowledge, own_files, swap, verdicts
from .boot.actors import KUBELETS, NETWORKD, RC_LOCAL
from .boot.events import LATER, SET, SWAP_ON, Actor
from .boot.prediction import live_value, predict
from .boot.timeline import Timeline
from .boot.units import TMPFILES
from .own_files import Order, Wanted

# Waited for even where they set nothing today, since they may tomorrow.
_USUAL_RIVALS = (
    TMPFILES,
    "network-online.target",
    NETWORKD,
    "tuned.service",
    "ufw.service",
    RC_LOCAL,
)
_TOO_LATE = {*KUBELETS, "multi-user.target", own_files.UNIT}
# One line of these can be taken out without breaking the rest, which is not so in a script.
_EDITABLE = re.compile(r"/cron|/modprobe\.d/|/sysctl\.(d/|conf$)")


@dataclass
class Settings:
    sysctls: list[Wanted]
    modules: list[str]
    swap: str = "unmanaged"
    may_edit: Sequence[str] = ()
    findings: list[Finding] = field(default_factory=list)


def _add_modules(boot: Timeline, settings: Settings) -> None:
    for wanted in settings.sysctls:
        about = knowledge.about(wanted.key)
        if (
            about
            and (module := about.module)
            and module not in settings.modules
            and not boot.modules.built_in(module)
        ):
            settings.modules.append(module)
            message = f"{wanted.key} exists only with the module {module}, so that is loaded too, now and at boot."
            settings.findings.append(Finding("sysctl-needs-module", NOTE, wanted.key, message, ""))


def _order(boot: Timeline, settings: Settings) -> Order:
    """After every unit that touches these settings, unless that would make a cycle."""
    actors: list[Actor] = [
        claim.step.actor
        for wanted in settings.sysctls
        for claim in predict(boot, wanted.key, as_loaded=True).claims
    ]
    actors += [
        step.actor
        for step in boot.steps
        if step.event.kind == SWAP_ON and settings.swap == "disabled"
    ]
    actors = [actor for actor in actors if actor.rank == LATER and not actor.detached]
    names = {*_USUAL_RIVALS, *(actor.unit for actor in actors if actor.unit.endswith(".service"))}
    # An rc.local that waits for the cluster would keep the kubelet from ever starting.
    if re.search(
        r"(?m)^[^#\n]*\b(kubectl|kubelet|crictl|k3s)\b", boot.tree.start("/etc/rc.local", 1 << 19)
    ):
        names.discard(RC_LOCAL)
    after = sorted(name for name in names if not _TOO_LATE & {name, *boot.units.earlier(name)})
    awaited = sorted(
        {a.unit for a in actors if not a.blocking and a.unit in after and a.unit != NETWORKD}
    )
    network = any(a.unit == NETWORKD for a in actors) or any(
        knowledge.interface(s.key) for s in settings.sysctls
    )
    return Order(after, KUBELETS, awaited, network)


def _judge(boot: Timeline, settings: Settings, kernel_decides: bool) -> Iterator[Finding]:
    for module in settings.modules:
        if not boot.modules.built_in(module):
            yield from (verdicts.banned(module, ban, module) for ban in boot.modules.bans(module))
            if boot.modules.missing(module):
                fix = "correct the name, or install the package with this kernel's other modules"
                yield Finding(
                    "sysctl-needs-module", ERROR, module, f"The kernel has no module {module}.", fix
                )
    for wanted in settings.sysctls:
        about = knowledge.about(wanted.key)
        verdict, value = knowledge.read(wanted.key, wanted.value)
        numbers, whole = knowledge.numbers(wanted.value)
        if about and about.default and (not whole or len(numbers) > len(about.default.split())):
            message = f"{wanted.key} takes {len(about.default.split())} number(s), and {wanted.value!r} is not that."
            yield Finding(
                "sysctl-value",
                ERROR,
                wanted.key,
                message,
                "write digits only: no quotes, unit or comment",
            )
            continue
        if (
            not boot.tree.live
            and verdict == knowledge.UNKNOWN
            and live_value(boot.tree, wanted.key) != value
        ):
            message = (
                f"No kernel runs here to try {wanted.key} = {wanted.value} on, and Lockstep does "
                "not know that it works."
            )
            yield Finding(
                "unverified",
                WARNING,
                wanted.key,
                message,
                "check it once the image has booted" if about else verdicts.unknown(wanted.key).fix,
            )
        trusted = kernel_decides or verdict != knowledge.REFUSED
        found = predict(boot, wanted.key, wanted.value if trusted else None)
        if (
            not about
            and not found.live
            and not kernel_decides
            and any(not boot.modules.present(m) for m in settings.modules)
        ):
            yield Finding(
                "unverified",
                WARNING,
                wanted.key,
                f"{wanted.key} does not exist yet; a module may bring it.",
                "",
            )
        elif found.module and boot.modules.bans(found.module):
            continue
        elif faults := list(verdicts.next_boot(boot, found, wanted)):
            yield from faults
        else:
            yield from verdicts.rivals(boot, found, wanted)
    for event, survives in swap.sources(boot) if settings.swap == "disabled" else ():
        if survives:
            message = f"This turns swap on ({event.name}) at a time that nothing can wait for."
            yield verdicts.at(
                event,
                ERROR,
                "swap-config",
                "swap",
                message,
                "delete it, or set lockstep_swap: keep",
            )
        else:
            yield verdicts.at(
                event,
                NOTE,
                "swap-config",
                "swap",
                f"This would turn swap on ({event.name}); Lockstep keeps it off.",
                "",
            )


def _take_out(tree: Tree, findings: Sequence[Finding], may_edit: Sequence[str]) -> list[Finding]:
    """Make comments of the lines that stand in the way, in the files that the user has named."""
    done = []
    for finding in findings:
        path, number = finding.file or "", finding.line
        named = path in map(tree.resolve, may_edit)
        if (
            finding.severity != NOTE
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


def stage(tree: Tree, settings: Settings, kernel_decides: bool) -> list[Finding]:
    """`kernel_decides` where the values are about to be tried on the running kernel."""
    kept = {wanted.key for wanted in settings.sysctls}
    for key in (e.name for e in own_files.events(tree) if e.kind == SET and e.name not in kept):
        now = live_value(tree, key)
        message = (
            f"{key} has left the inventory and Lockstep's files."
            + f" It stays {now} until the next boot." * bool(now)
        )
        settings.findings.append(Finding("sysctl-not-persistent", NOTE, key, message, ""))
    swap.stage_fstab(tree, settings.swap)
    boot = Timeline(tree)
    _add_modules(boot, settings)
    while True:
        before = tree.changed
        own_files.stage(
            tree,
            settings.sysctls,
            settings.modules,
            settings.swap == "disabled",
            _order(boot, settings),
        )
        boot = Timeline(tree) if tree.changed != before or tree.changed else boot
        findings = list(dict.fromkeys(_judge(boot, settings, kernel_decides)))
        if not (taken := _take_out(tree, findings, settings.may_edit)):
            return settings.findings + findings
        settings.findings += taken
