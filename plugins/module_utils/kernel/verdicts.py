"""Findings about a key: will it hold after the next boot, and what does it override."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..findings import ERROR, NOTE, WARNING, Finding
from . import knowledge, own_files
from .boot import sysctl_files
from .boot.events import ANY, CMDLINE, Event
from .boot.prediction import ABSENT, KERNEL_DEFAULT, Claim, Prediction
from .boot.timeline import Timeline
from .boot.units import SYSCTL
from .own_files import KUBELETS
from .wanted import Wanted

_PERSIST = "state it in lockstep_sysctls, and run the kernel playbook"


def at(
    event: Event | None, severity: str, code: str, subject: str, message: str, fix: str
) -> Finding:
    return Finding(
        code, severity, subject, message, fix, event and event.file, event and event.line
    )


def unknown(key: str, severity: str = ERROR) -> Finding:
    close = difflib.get_close_matches(
        key, [k for k in knowledge.all_keys() if k != key], n=1, cutoff=0.85
    )
    fix = f"did you mean {close[0]}?" if close else "check the name, and whether it needs a module"
    if knowledge.interface(key) or key.startswith(("net.ipv4.conf.", "net.ipv6.conf.")):
        fix = "check the interface's name; a dot in it is written as a slash, as in eth0/100"
    return Finding("sysctl-unknown", severity, key, f"The kernel has no key {key}.", fix)


def banned(module: str, ban: Event, subject: str, severity: str = ERROR) -> Finding:
    fix = (
        "take it off the kernel's command line"
        if ban.file == CMDLINE
        else f"delete the line, or list {ban.file} in lockstep_kernel_may_edit"
    )
    return at(
        ban,
        severity,
        "sysctl-needs-module",
        subject,
        f"The module {module} is needed, and this keeps it from loading at boot.",
        fix,
    )


def _doubt(key: str, claim: Claim, severity: str) -> Finding:
    event = claim.step.event
    actor = claim.step.actor
    if event.kind != "set":
        message = f"{key} exists only if its module is loaded, which this may or may not do."
        fix = "list the module in lockstep_kernel_modules"
    elif claim.value is None and event.bound and event.sure:
        message = f"This bounds {key} at {event.value}. The rest is the kernel's default, which depends on the machine."
        fix = f"ask for '{key}>={event.value}'" if event.bound == ">" else ""
    elif claim.value is None and event.value is not None and event.sure:
        message = f"This gives {key} the value {event.value!r}, and what the kernel makes of it is not known."
        fix = "set it once, and read it back"
    elif event.name == ANY:
        message = f"Lockstep cannot tell what this runs or sets, so it may also set {key}."
        fix = (
            "if it leaves the key alone, name its programs and keys in full, or accept the finding"
        )
    else:
        what = f"set {key} to {claim.value}" if claim.value else f"set {key}"
        when = "at a time that nothing can wait for" if actor.detached else "during the boot"
        message = f"This may {what}, {when}, so the value after the next boot is not known."
        fix = "make it leave the key alone"
    return at(event, severity, "unverified", key, message, fix)


def _lost(boot: Timeline, found: Prediction, wanted: Wanted, severity: str) -> Finding:
    key = found.key
    now = f"is {found.live} now, but " if found.live not in (None, found.value) else ""
    if found.module and (found.state == ABSENT or (found.too_early and not found.decider)):
        if bans := boot.modules.bans(found.module):
            return banned(found.module, bans[0], key, severity)
        state = (
            "is not loaded at boot, so the key will not exist"
            if found.state == ABSENT
            else "loads too late for this line"
        )
        message = f"{key} needs the module {found.module}, which {state}."
        event = found.too_early[-1].event if found.too_early else None
        return at(
            event,
            severity,
            "sysctl-needs-module",
            key,
            message,
            f"list {found.module} in lockstep_kernel_modules",
        )
    if found.state == ABSENT:
        return unknown(key, severity)
    if found.refused and not (found.decider and found.decider.step.index > found.refused[-1].index):
        event = found.refused[-1].event
        about = knowledge.about(key)
        takes = f"{about.low} to {about.high}" if about and about.strict else "a number"
        message = (
            f"The kernel refuses {event.value!r} for {key}, so it will be "
            f"{found.value or 'the default'} after the next boot."
        )
        return at(
            event, severity, "sysctl-value", key, message, f"write {takes}, with no quotes or unit"
        )
    if not found.decider:
        unread = [
            event
            for event in boot.assignments
            if event.name == key and event.file == sysctl_files.SYSCTL_CONF
        ]
        why = (
            "systemd does not read this file" if unread else "nothing that is read at boot sets it"
        )
        message = f"{key} {now}will have the kernel's default after the next boot: {why}."
        return at(
            unread[-1] if unread else None,
            severity,
            "sysctl-not-persistent",
            key,
            message,
            _PERSIST,
        )
    event = found.decider.step.event
    actor = found.decider.step.actor
    why = "this has the last word" if event.covers(key) else f"writing {event.name} here resets it"
    fix = f"delete {'the line' if event.line else 'it'}, or make it {wanted}"
    if actor.unit in KUBELETS and not event.line:
        why = "the kubelet sets it at every start"
        fix = f"want {found.value}, or leave the key out"
    instead = "" if wanted.value == found.live else f", not {wanted}"
    message = f"{key} {now}will be {found.value} after the next boot{instead}: {why}."
    return at(event, severity, "sysctl-overridden", key, message, fix)


def _provable(claim: Claim) -> bool:
    event = claim.step.event
    return claim.value is not None and not claim.step.ours and (event.sure or event.repeats)


def _threat(key: str, threats: Sequence[Claim], severity: str, kept: bool) -> Finding:
    """The finding for the worst of the claims that could leave another value than the wanted one."""
    claim = min(threats, key=lambda c: (not _provable(c), c.step.ours, c.step.event.name == ANY))
    event = claim.step.event
    if _provable(claim) and event.repeats:
        message = f"This sets {key} to {claim.value} again and again."
        return at(event, severity, "unverified", key, message, "make it leave the key alone")
    doubt = _doubt(key, claim, severity)
    # The keeper cannot help where the doubt is about Lockstep's own write.
    if not kept or _provable(claim) or claim.step.ours:
        return doubt
    message = f"{doubt.message} If it does, the keeper puts the value back and reports it."
    return replace(doubt, severity=WARNING, message=message)


def next_boot(
    boot: Timeline, found: Prediction, wanted: Wanted, severity: str = ERROR, kept: bool = False
) -> Iterator[Finding]:
    """Nothing, only if the key will surely be as wanted. `kept` if the keeper watches over that."""
    good = wanted.met_by
    floor = found.floor
    if wanted.minimum and floor and good(floor.value) and found.state != ABSENT:
        # Whatever came before the minimum was put on, the key is then high enough.
        later = [
            c
            for c in found.claims
            if c.step is not floor.step
            and not boot.precedes(c.step, floor.step)
            and not c.step.ours
        ]
        if not (bad := [claim for claim in later if not good(claim.value)]):
            return
        if found.decider not in bad or found.doubts:
            yield _threat(found.key, bad[::-1], severity, kept)
            return
    default = knowledge.fixed_default(found.key)
    by_default = found.state == KERNEL_DEFAULT and good(default) and found.live in (None, default)
    holds = good(found.value) or by_default
    doubts = [claim for claim in found.doubts if not (holds and good(claim.value))]
    if doubts:
        # If the doubt is only whether Lockstep's write comes last, the rival is what to name.
        rivals = [
            claim
            for claim in (*doubts, found.decider)
            if claim and not claim.step.ours and not good(claim.value)
        ]
        yield _threat(found.key, rivals or doubts, severity, kept and holds)
    elif not holds:
        yield _lost(boot, found, wanted, severity)


def _rivals(
    boot: Timeline, found: Prediction, wanted: Wanted
) -> Iterator[tuple[Event, str | None, str]]:
    """Each other setting of the key, with its value, and the command that would apply it again."""
    for step, value in found.claims:
        # tuned and scripts that replay the sysctl files replay Lockstep's too.
        replayed = step.event in boot.assignments and not wanted.minimum
        if not step.ours and step.actor.unit != SYSCTL and not replayed:
            direct = value and step.event.covers(found.key)
            yield step.event, value, step.actor.again if direct else ""
    after_ours = wanted.minimum
    for event in (event for event in boot.assignments if event.name == found.key):
        if event.file == own_files.SYSCTL_FILE:
            after_ours = True
        else:
            yield (
                event,
                knowledge.read(found.key, event.value or "").value,
                "`sysctl --system`" if after_ours else "",
            )


def rivals(boot: Timeline, found: Prediction, wanted: Wanted) -> Iterator[Finding]:
    """What Lockstep's value overrides. A rival that can act again on the running system is a warning."""
    key = found.key
    seen = set()
    for event, value, again in _rivals(boot, found, wanted):
        if wanted.met_by(value) or event.place in seen:
            continue
        seen.add(event.place)
        does = f"sets {key} to {value}" if value else f"may set {key}"
        message = f"This {does}; Lockstep makes it {wanted} at boot."
        if again:
            fix = f"delete the line, or make it {wanted}"
            yield at(
                event,
                WARNING,
                "sysctl-overridden",
                key,
                f"{message} But {again} can undo that.",
                fix,
            )
        elif event.file.startswith(("/usr/lib/", "/lib/")) and knowledge.satisfies(
            value, wanted.value, minimum=True
        ):
            message = f"{key} = {wanted} is below the {value} that the distribution sets here."
            yield at(
                event,
                NOTE,
                "sysctl-value",
                key,
                message,
                f"if it is a limit, write {{min: {wanted}}}",
            )
        else:
            yield at(event, NOTE, "sysctl-overridden", key, message, "")
