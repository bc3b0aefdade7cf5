"""Everything that can set a sysctl, load a module or turn swap on during a boot."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator

from ...files import Tree
from ..keys import normalise
from ..own_files import KEEPER
from . import cmdline, cron, hooks, networkd, sysctl_files, tuned
from .events import (
    AFTER_SLEEP,
    ANY,
    BACKGROUND,
    BEFORE_SYSCTL,
    COMMAND_LINE,
    LATER,
    LOAD,
    SET,
    SWAP_ON,
    WITH_SYSCTL,
    Actor,
    Event,
    config_files,
    lines,
    unreadable,
)
from .scripts import Call, Scripts, maybe
from .units import SYSCTL, TMPFILES, Unit, Units

NETWORKD = "systemd-networkd.service"
RC_LOCAL = "rc-local.service"
_BLOCKING = ("oneshot", "forking", "dbus", "notify", "notify-reload")
_STAGES = ("ExecStartPre", "ExecStart", "ExecStartPost")
_PERIODIC = ("OnCalendar", "OnUnitActiveSec", "OnUnitInactiveSec", "OnBootSec", "OnStartupSec")


def _variable(tree: Tree, path: str, name: str) -> str:
    values = re.findall(rf"""(?m)^\s*{name}=["']?([^"'\s#]*)""", tree.read(path) or "")
    return values[-1] if values else ""


def _tmpfiles(tree: Tree) -> Iterator[Event]:
    seen = set()
    for path in config_files(tree, "tmpfiles.d"):
        for number, line in lines(tree.read(path)):
            kind, target, *rest = [*line.split(None, 6), ""]
            if (
                re.match(r"w|F|f\S*\+", kind)
                and target.strip('"').startswith("/proc/sys/")
                and len(rest) == 6
            ):
                key = normalise(target.strip('"')[9:])
                plain = not re.search(r"[~^]", kind) and not re.search(r"""[%\\"']""", rest[4])
                # Of two lines for one path, tmpfiles drops the later, unless they append.
                if key not in seen or "+" in kind:
                    yield Event(SET, key, rest[4] if plain else None, tree.resolve(path), number)
                seen.add(key)


def _ufw(tree: Tree) -> Iterator[Event]:
    if _variable(tree, "/etc/ufw/ufw.conf", "ENABLED").lower() == "yes":
        yield Event(LOAD, "nf_conntrack", "", "/etc/ufw/ufw.conf", sure=False)
        if path := _variable(tree, "/etc/default/ufw", "IPT_SYSCTL"):
            yield from sysctl_files.as_procps(tree, [path])


def _guarded(events: Iterable[Event]) -> list[Event]:
    try:
        return list(events)
    except PermissionError as error:
        return [unreadable(error)]


def _commands(scripts: Scripts, unit: Unit, *options: str) -> Iterator[Event]:
    environment = dict(
        w.strip("\"'").partition("=")[::2]
        for s in unit.all("Environment")
        for w in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", s.value)
    )
    known = {} if unit.all("EnvironmentFile") else environment
    unprivileged = unit.last("User", "root") not in ("root", "0")
    # These can make its writes fail, or go to a namespace of its own.
    confined = unprivileged or any(
        unit.last(name, "no") not in ("no", "false", "0")
        for name in ("ProtectKernelTunables", "PrivateNetwork", "DynamicUser")
    )
    for setting in (s for option in options for s in unit.all(option)):
        line = re.sub(r"%(.)", lambda m: "%" if m[1] == "%" else ANY, setting.value).lstrip("-@:+!")
        line = re.sub(r"\$\$|\$\{?(\w+)\}?", lambda m: known.get(m[1], m[0]) if m[1] else "$", line)
        try:
            words = shlex.split(line)
        except ValueError:
            words = ["sh", "-c", line]
        shell = bool(words) and words[0].endswith("sh")
        words = words if shell else [re.sub(r"\$\{?\w+\}?", ANY, word) for word in words]
        call = Call(setting.file, setting.line, unit.last("WorkingDirectory", "/").lstrip("-"))
        runs = unit.name == SYSCTL or not (confined or unit.conditional)
        # A call that is not known has the unit's rights, and these do not reach a key.
        powerless = unprivileged and not re.match(r"[-@:]*[+!]", setting.value)
        for event in scripts.program(words, call):
            if not (powerless and event.name == ANY):
                yield event.provided(runs)


def _restarts(unit: Unit, main: list[Event]) -> Iterator[Event]:
    """With Restart=always, a command that ends is run again and again. A daemon may be, too."""
    if (
        unit.last("Restart") in ("always", "on-success")
        and unit.last("RemainAfterExit", "no") == "no"
    ):
        ends = re.match(
            r"""\S*sysctl |\S*sh -c ["'](\S*sysctl|echo) [^;&\n]*$""", unit.last("ExecStart")
        )
        for event in main:
            yield event.recurring().provided(bool(ends))._replace(timing=BACKGROUND)


def _split(name: str, events: list[Event], blocking: bool, rank: int = LATER) -> Iterator[Actor]:
    """What is left in the background, or comes after a sleep that nobody waits for, goes its own way."""
    limit = BACKGROUND if blocking else AFTER_SLEEP
    again = f"`systemctl restart {name.removesuffix('.service')}`"
    yield Actor(
        name, [event for event in events if event.timing < limit], rank, blocking, again=again
    )
    yield Actor(name, [event for event in events if event.timing >= limit], detached=True)


def _service(tree: Tree, scripts: Scripts, units: Units, unit: Unit) -> Iterator[Actor]:
    name = unit.name
    rank = LATER
    if name in units.earlier(SYSCTL):
        rank = BEFORE_SYSCTL
    elif name == SYSCTL or (
        name not in (TMPFILES, "ufw.service") and SYSCTL not in units.earlier(name)
    ):
        rank = WITH_SYSCTL
    # ufw and tmpfiles are not ordered after systemd-sysctl, but came after it in every measured boot.
    own = {
        SYSCTL: lambda: sysctl_files.as_systemd(tree),
        TMPFILES: lambda: _tmpfiles(tree),
        "ufw.service": lambda: _ufw(tree),
        "tuned.service": lambda: tuned.events(tree, scripts),
    }.get(name)
    blocking = bool(own) or unit.last("Type") in _BLOCKING
    main = _guarded(own() if own else _commands(scripts, unit, "ExecStart"))  # type: ignore[no-untyped-call]
    main += [*_restarts(unit, main), *_guarded(hooks.of_service(tree, scripts, unit))]
    events = [
        *_guarded(_commands(scripts, unit, "ExecStartPre")),
        *main,
        *_guarded(_commands(scripts, unit, "ExecStartPost")),
    ]
    again = {"ufw.service": "`ufw reload`", TMPFILES: "`systemd-tmpfiles --create`"}.get(name)
    for actor in _split(name, events, blocking or not main, rank):
        yield actor._replace(again=again or actor.again)


def _generated(tree: Tree, scripts: Scripts, units: Units) -> Iterator[Actor]:
    """rc.local runs if it is executable, and a SysV script if no unit has its name."""
    path = next((p for p in ("/etc/rc.local", "/etc/rc.d/rc.local") if tree.mode(p) & 0o111), None)
    if path and not units.masked(RC_LOCAL):
        unit = units.load(RC_LOCAL)
        units.add(RC_LOCAL, *(unit.words("After") if unit else ()))
        yield from _split(RC_LOCAL, scripts.file(path), blocking=True)
    for name in sorted(
        {n[3:] for level in "2345" for n in tree.names(f"/etc/rc{level}.d") if n.startswith("S")}
    ):
        if (unit := units.load(name.removesuffix(".sh") + ".service")) and not unit.file:
            units.add(unit.name, "basic.target")
            yield from _split(
                unit.name, list(maybe(scripts.file(f"/etc/init.d/{name}"))), blocking=True
            )


def _triggered(scripts: Scripts, units: Units) -> Iterator[Actor]:
    for name, (unit, trigger) in units.triggered.items():
        if name != KEEPER:
            timed = bool(trigger and trigger.words(*_PERIODIC))
            events = _guarded(_commands(scripts, unit, *_STAGES))
            yield Actor(name, [e.recurring().provided(timed) for e in events], detached=True)


def find(tree: Tree, units: Units) -> list[Actor]:
    def of_unit(scripts: Scripts, name: str) -> Iterator[Event]:
        if unit := units.load(name):
            events = _commands(scripts, unit, *_STAGES)
            waited_for = unit.last("Type") in _BLOCKING
            yield from events if waited_for else (e._replace(timing=BACKGROUND) for e in events)

    scripts = Scripts(tree, of_unit)
    found = [Actor("kernel", cmdline.events(tree), COMMAND_LINE), *_generated(tree, scripts, units)]
    for name, unit in units.started.items():
        if name in cron.CRONS:
            found += cron.jobs(tree, scripts, name)
        elif name == NETWORKD:
            found.append(
                Actor(
                    name,
                    _guarded(networkd.for_all(tree)),
                    blocking=False,
                    again="`networkctl reconfigure`",
                )
            )
        elif name.endswith(".swap"):
            found.append(Actor(name, [Event(SWAP_ON, unit.last("What", name), "", unit.file)]))
        elif name.endswith(".service") and name != RC_LOCAL:
            found += _service(tree, scripts, units, unit)
    found += _triggered(scripts, units)
    if {*cron.CRONS, "anacron.service", "anacron.timer"} & units.started.keys():
        found.append(Actor("anacron.service", _guarded(cron.anacron(tree, scripts)), detached=True))
    rules = _guarded(maybe(hooks.udev(tree, scripts)))
    found.append(Actor("systemd-udev-trigger.service", rules, blocking=False, detached=True))
    return [actor for actor in found if actor.events or actor.unit == NETWORKD]
