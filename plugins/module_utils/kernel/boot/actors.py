"""Everything that can set a sysctl, load a module or turn swap on during a boot."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator

from ...files import Tree
from ..keys import normalise
from ..knowledge import IP_FORWARD, KUBELET_SYSCTLS
from ..own_files import KEEPER, KUBELETS
from . import cmdline, networkd, sysctl_files, tuned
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
)  # fmt: skip
from .scripts import Scripts
from .units import SYSCTL, TMPFILES, Unit, Units

NETWORKD, RC_LOCAL = "systemd-networkd.service", "rc-local.service"
_CRONS = ("cron.service", "crond.service", "cronie.service")
# Compiled programs that turn forwarding on and load modules when they need them.
_ROUTERS = (*KUBELETS, "docker.service", "libvirtd.service", "firewalld.service")
_BLOCKING = ("oneshot", "forking", "dbus", "notify", "notify-reload")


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


def _crontab(tree: Tree, scripts: Scripts, path: str, system: bool) -> Iterator[Event]:
    text = tree.read(path) or ""
    for number, line in lines(text):
        if not re.match(r"[@*\d]", line):
            continue
        *_, command = fields = line.split(None, (1 if line[0] == "@" else 5) + system)
        if not system or fields[-2:-1] == ["root"] or "sudo" in command:
            # cron's own PATH has no sbin, so a bare sysctl may not be found.
            found = re.search(r"(?m)^\s*PATH\s*=.*sbin", text) or not re.search(
                r"(?<![/\w])sysctl\s", command
            )
            for event in scripts.text(command, path, number):
                yield event._replace(sure=event.sure and bool(found) and line.startswith("@reboot"))


def _cron(tree: Tree, scripts: Scripts, unit: str) -> Iterator[Actor]:
    # Debian's cron passes over names with a dot.
    pattern = r"[\w-]+" if unit == "cron.service" else r"[^.#].*(?<!~)(?<!\.rpmsave)(?<!\.rpmnew)"
    system = [
        "/etc/crontab",
        *(f"/etc/cron.d/{n}" for n in tree.names("/etc/cron.d") if re.fullmatch(pattern, n)),
    ]
    for path in (*system, "/var/spool/cron/crontabs/root", "/var/spool/cron/root"):
        events = _guarded(_crontab(tree, scripts, path, path in system))
        for number in dict.fromkeys(event.line for event in events if event.file == path):
            yield Actor(
                unit, [e for e in events if (e.file, e.line) == (path, number)], detached=True
            )
        yield Actor(unit, [event for event in events if event.file != path], detached=True)


def _ifupdown(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    folder = "/etc/network/interfaces.d"
    for path in ("/etc/network/interfaces", *(f"{folder}/{name}" for name in tree.names(folder))):
        for number, line in lines(tree.read(path)):
            if hook := re.match(r"(?:pre-|post-)?up\s+(.*)", line):
                yield from scripts.text(hook[1], path, number)
    for hooks in ("if-pre-up.d", "if-up.d"):
        yield from scripts.program(["run-parts", f"/etc/network/{hooks}"], "", None)


def _udev(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    for path in config_files(tree, "udev/rules.d", ".rules"):
        text = tree.read(path) or ""
        for number, line in lines(text) if re.search(r"(?i)sysctl|/proc/sys", text) else ():
            for key, value in re.findall(r'SYSCTL\{([^}]*)\}\s*=\s*"([^"]*)"', line):
                yield Event(SET, normalise(re.sub(r"[$%]\w+", ANY, key)), value, path, number)
            # systemd's own rule applies sysctl.d to each new interface, which the model has already.
            for command in (
                re.findall(r'RUN(?:\{program\})?\s*[+:]?=\s*"([^"]*)"', line)
                if "conf/$name" not in line
                else ()
            ):
                yield from scripts.text(re.sub(r"%\w", "$k", command), path, number)


def _guarded(events: Iterable[Event]) -> list[Event]:
    """A file that this user may not read could set anything."""
    try:
        return list(events)
    except PermissionError as error:
        return [Event(SET, ANY, None, f"{error.filename} (only root can read it)", sure=False)]


def _maybe(events: Iterable[Event]) -> list[Event]:
    return [event._replace(sure=False) for event in _guarded(events)]


def _commands(scripts: Scripts, unit: Unit, *options: str) -> Iterator[Event]:
    environment = dict(
        w.strip("\"'").partition("=")[::2]
        for s in unit.all("Environment")
        for w in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", s.value)
    )
    known = {} if unit.all("EnvironmentFile") else environment
    # These can make its writes fail, or go to a namespace of its own.
    confined = unit.last("User", "root") not in ("root", "0") or any(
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
        for event in scripts.program(words, setting.file, setting.line):
            yield event._replace(
                sure=event.sure and (unit.name == SYSCTL or not (confined or unit.conditional))
            )


def _known_program(tree: Tree, scripts: Scripts, unit: Unit) -> Iterator[Event]:
    if unit.name in KUBELETS:
        yield from (Event(SET, key, value, unit.file) for key, value in KUBELET_SYSCTLS.items())
    if unit.name in _ROUTERS:
        yield from (
            Event(LOAD, module, "", unit.file, sure=False)
            for module in ("nf_conntrack", "br_netfilter")
        )
        yield from [Event(SET, IP_FORWARD, "1", unit.file, sure=False)] * (
            unit.name != "kubelet.service"
        )
    elif unit.name in ("networking.service", "ifupdown.service"):
        yield from _maybe(_ifupdown(tree, scripts))
    elif unit.name == "NetworkManager.service":
        for leaf in ("accept_ra", "disable_ipv6", "use_tempaddr", "addr_gen_mode"):
            yield Event(
                SET,
                f"net.ipv6.conf.*.{leaf}",
                None,
                unit.file,
                sure=False,
                spared=frozenset(f"net.ipv6.conf.{n}.{leaf}" for n in ("all", "default", "lo")),
            )
        yield from _maybe(
            scripts.program(["run-parts", "/etc/NetworkManager/dispatcher.d"], "", None)
        )


def _split(name: str, events: list[Event], blocking: bool, rank: int = LATER) -> Iterator[Actor]:
    """What is left in the background, or comes after a sleep that nobody waits for, goes its own way."""
    limit = BACKGROUND if blocking else AFTER_SLEEP
    again = f"`systemctl restart {name.removesuffix('.service')}`"
    yield Actor(
        name, [event for event in events if event.timing < limit], rank, blocking, again=again
    )
    yield Actor(name, [event for event in events if event.timing >= limit], detached=True)


def _service(tree: Tree, scripts: Scripts, units: Units, unit: Unit) -> Iterator[Actor]:
    name, rank = unit.name, LATER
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
    main += _known_program(tree, scripts, unit)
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
            yield from _split(unit.name, _maybe(scripts.file(f"/etc/init.d/{name}")), blocking=True)


def find(tree: Tree, units: Units) -> list[Actor]:
    scripts = Scripts(tree)
    found = [Actor("kernel", cmdline.events(tree), COMMAND_LINE), *_generated(tree, scripts, units)]
    for name, unit in units.started.items():
        if name in _CRONS:
            found += _cron(tree, scripts, name)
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
    for name, unit in units.triggered.items():
        if name == KEEPER:
            continue
        found.append(
            Actor(
                name,
                _maybe(_commands(scripts, unit, "ExecStartPre", "ExecStart", "ExecStartPost")),
                detached=True,
            )
        )
    found.append(
        Actor(
            "systemd-udev-trigger.service",
            _maybe(_udev(tree, scripts)),
            blocking=False,
            detached=True,
        )
    )
    return [actor for actor in found if actor.events or actor.unit == NETWORKD]
