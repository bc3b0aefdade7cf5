"""Stage the files that make a host's kernel settings last, and judge the boot that they would give."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..files import Tree
from ..findings import ERROR, NOTE, WARNING, Finding
from . import knowledge, own_files, swap, verdicts
from .boot.actors import KUBELETS, NETWORKD, RC_LOCAL
from .boot.events import SET, SWAP_ON, WITH_SYSCTL, Actor
from .boot.prediction import ABSENT, live_value, predict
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
_KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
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
    actors = [actor for actor in actors if actor.rank >= WITH_SYSCTL and not actor.detached]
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
    key, about = wanted.key, knowledge.about(wanted.key)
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
        yield from list(verdicts.next_boot(boot, found, wanted)) or verdicts.rivals(
            boot, found, wanted
        )


def _judge_swap(boot: Timeline) -> Iterator[Finding]:
    for event, survives in swap.sources(boot):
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
            message = f"This would turn swap on ({event.name}); Lockstep keeps it off."
            yield verdicts.at(event, NOTE, "swap-config", "swap", message, "")


def _judge(boot: Timeline, settings: Settings, kernel_decides: bool) -> Iterator[Finding]:
    more_modules = not all(map(boot.modules.present, settings.modules))
    for module in settings.modules:
        yield from _judge_module(boot, module)
    for wanted in settings.sysctls:
        yield from _judge_sysctl(boot, wanted, kernel_decides, more_modules)
    yield from _judge_swap(boot) if settings.swap == "disabled" else _swap_returns(boot)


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
    boot, modelled = Timeline(tree), tree.diff()
    _add_modules(boot, settings)
    while True:
        # Twice, because a script that replays the sysctl files touches our keys only once our file is there.
        for _ in range(2):
            order = _order(boot, settings)
            own_files.stage(
                tree, settings.sysctls, settings.modules, settings.swap == "disabled", order
            )
            if (staged := tree.diff()) == modelled:
                break
            boot, modelled = Timeline(tree), staged
        findings = list(dict.fromkeys(_judge(boot, settings, kernel_decides)))
        if not (taken := _take_out(tree, findings, settings.may_edit)):
            return settings.findings + findings
        settings.findings += taken
