"""The systemd units that start at boot, and which of them waits for which."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...files import Tree
from .events import Setting, config_files, ini, is_true, lines

SYSCTL = "systemd-sysctl.service"
TMPFILES = "systemd-tmpfiles-setup.service"
_BASES = (
    "/etc/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
_TARGETS = (
    "default", "graphical", "multi-user", "basic", "sysinit", "local-fs", "remote-fs", "swap", "timers",
    "paths", "sockets", "network", "network-pre", "network-online", "cloud-init",
)  # fmt: skip
# What systemd's own units say, for a root that does not have them: each is after those that follow it.
_KNOWN_ORDER = (
    ("graphical.target", "multi-user.target"),
    ("default.target", "multi-user.target"),
    ("multi-user.target", "basic.target"),
    ("basic.target", "sysinit.target"),
    ("sysinit.target", SYSCTL, TMPFILES, "swap.target"),
    ("network-online.target", "network.target"),
    ("network.target", "network-pre.target"),
    ("rc-local.service", "network.target", "basic.target"),
)


@dataclass(frozen=True)
class Unit:
    name: str
    file: str
    settings: tuple[Setting, ...]

    def all(self, name: str) -> list[Setting]:
        """An empty assignment drops those before it."""
        found: list[Setting] = []
        for setting in self.settings:
            if setting.name == name and setting.section != "Install":
                found = [*found, setting] if setting.value else []
        return found

    def last(self, name: str, default: str = "") -> str:
        return next((setting.value for setting in reversed(self.all(name))), default)

    def words(self, *names: str) -> list[str]:
        return [
            word for name in names for setting in self.all(name) for word in setting.value.split()
        ]

    @property
    def default_dependencies(self) -> bool:
        return is_true(self.last("DefaultDependencies", "yes"))

    @property
    def conditional(self) -> bool:
        return any(
            self.all(s.name)
            for s in self.settings
            if re.match(r"Condition|Assert|ExecCondition", s.name)
        )


class Triggered(NamedTuple):
    service: Unit
    # None for a device.
    trigger: Unit | None


class Units:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._bases = list(dict.fromkeys(map(tree.resolve, _BASES)))
        self._entries = {base: set(tree.names(base)) for base in self._bases}
        self.started: dict[str, Unit] = {}
        # Services that a timer, a path unit or a device starts, at a time that we do not know.
        self.triggered: dict[str, Triggered] = {}
        self._after: dict[str, set[str]] = defaultdict(set)
        self._closures: dict[str, frozenset[str]] = {}
        self._start([SYSCTL, TMPFILES, *(f"{name}.target" for name in _TARGETS)])
        for name in self._wanted_by_devices():
            if name not in self.started and (unit := self.load(name)):
                self.triggered.setdefault(name, Triggered(unit, None))
        self._order()

    def _wanted_by_devices(self) -> Iterator[str]:
        for base, entries in self._entries.items():
            for folder in sorted(entries):
                if folder.endswith((".device.wants", ".device.requires")):
                    yield from self._tree.names(f"{base}/{folder}")
        for path in config_files(self._tree, "udev/rules.d", ".rules", ["/etc"]):
            for _, line in lines(self._tree.read(path)):
                for names in re.findall(r'SYSTEMD_WANTS\}\s*\+?=\s*"([^"]*)"', line):
                    yield from names.split()

    def _present(self, name: str) -> list[str]:
        return [base for base in self._bases if name in self._entries[base]]

    def masked(self, name: str) -> bool:
        paths = [f"{base}/{name}" for base in self._present(name)[:1]]
        return any(
            self._tree.resolve(path) == "/dev/null" or self._tree.read(path) == "" for path in paths
        )

    def load(self, name: str) -> Unit | None:
        """With its drop-ins; None if it is masked. `file` is empty if it has none."""
        if self.masked(name):
            return None
        stem, _, kind = name.rpartition(".")
        prefix, _, instance = stem.partition("@")
        names = [name, f"{prefix}@.{kind}"] if instance else [name]
        file = next(
            (self._tree.resolve(f"{base}/{n}") for n in names for base in self._present(n)), ""
        )
        folders = [f"{base}/{n}.d" for n in (*names, kind) for base in self._present(f"{n}.d")]
        drop_ins = config_files(self._tree, ".", bases=folders) if folders else []
        settings = [
            setting._replace(value=re.sub(r"%[iI]", lambda _: instance, setting.value))
            for setting in ini(self._tree, [*filter(None, [file]), *drop_ins])
        ]
        return Unit(name, file, tuple(settings))

    def _wanted(self, unit: Unit) -> Iterator[str]:
        yield from unit.words("Wants", "Requires", "BindsTo", "Upholds")
        for folder in (f"{unit.name}.{kind}" for kind in ("wants", "requires", "upholds")):
            for base in self._present(folder):
                yield from self._tree.names(f"{base}/{folder}")

    def _start(self, pending: list[str]) -> None:
        seen = set()
        while pending:
            if (name := pending.pop()) in seen or not (unit := self.load(name)):
                continue
            seen.add(name)
            real = unit.file.rpartition("/")[2]
            if real and real != name and "@" not in name and self._present(real):  # An alias.
                self._after[name].add(real)
                pending += [real, *self._wanted(unit)]
                continue
            self.started[name] = unit
            pending += self._wanted(unit)
            if name.endswith((".timer", ".path")):
                service = unit.last("Unit", f"{name.rpartition('.')[0]}.service")
                if triggered := self.load(service):
                    self.triggered[service] = Triggered(triggered, unit)

    def _order(self) -> None:
        for later, *earlier in _KNOWN_ORDER:
            self._after[later].update(earlier)
        for name, unit in self.started.items():
            self._after[name].update(unit.words("After"))
            for later in unit.words("Before"):
                self._after[later].add(name)
            if (
                name.endswith(".service")
                and unit.default_dependencies
                and name not in (SYSCTL, TMPFILES)
            ):
                self._after[name].add("basic.target")
        for name, unit in self.started.items():
            # A target waits for what it wants, unless that is ordered after the target.
            for wanted in self._wanted(unit) if name.endswith(".target") else ():
                if (
                    wanted in self.started
                    and self.started[wanted].default_dependencies
                    and name not in self._after[wanted]
                ):
                    self._after[name].add(wanted)

    def add(self, name: str, *after: str) -> None:
        """A unit that a generator makes."""
        self.started.setdefault(name, Unit(name, "", ()))
        self._after[name].update(after)
        self._closures.clear()

    def earlier(self, name: str) -> frozenset[str]:
        """All units that `name` waits for. Order passes only through units that start."""
        if name not in self._closures:
            found = set()
            pending = list(self._after[name])
            while pending:
                if (other := pending.pop()) not in found:
                    found.add(other)
                    pending += (
                        self._after[other]
                        if other in self.started or not other.endswith(".service")
                        else ()
                    )
            self._closures[name] = frozenset(found)
        return self._closures[name]
