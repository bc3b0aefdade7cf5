"""Kernel modules: what is there now, what loads at boot, and what forbids it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from ..files import Tree
from . import knowledge
from .boot import cmdline
from .boot.events import CMDLINE, LOAD, Event, config_files, lines
from .keys import module_name, to_path

# Enough to know without modules.dep that these bring connection tracking with them.
_NEED_CONNTRACK = re.compile(
    r"ip_vs|nf_nat|nf_conntrack_|xt_(conntrack|MASQUERADE|nat)|nft_(ct|nat|masq)|iptable_nat"
)
_GOES_ON = re.compile(r"--ignore-install|\binsmod\s|\bmodprobe\s(?:[^;&|]{0,200}\s)?-[a-z]*i")


class Modules:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def _index(self, name: str) -> str:
        """A file of depmod's: the running kernel's, or in an image the last one's."""
        release = (self._tree.read("/proc/sys/kernel/osrelease") or "").strip()
        for base in ("/usr/lib/modules", "/lib/modules"):
            for version in [release] if release else self._tree.names(base)[-1:]:
                if text := self._tree.read(f"{base}/{version}/{name}"):
                    return text.replace("-", "_")
        return ""

    @cached_property
    def _built_in(self) -> str:
        return self._index("modules.builtin")

    @cached_property
    def _dependencies(self) -> str:
        return self._index("modules.dep")

    @cached_property
    def loaded(self) -> dict[str, bool]:
        """Each loaded module, and whether something uses it."""
        rows = (row.split() for row in (self._tree.read("/proc/modules") or "").splitlines())
        return {row[0]: row[2:3] not in ([], ["0"]) for row in rows if row}

    def present(self, name: str) -> bool:
        """Loaded or built in. A container has no /proc/modules, and sees only what a module brings."""
        if name in self.loaded or f"/{name}.ko" in self._built_in:
            return True
        key = next(
            (
                key
                for key in knowledge.all_keys()
                if (about := knowledge.about(key)) and about.module == name
            ),
            None,
        )
        if key:
            return self._tree.exists(f"/proc/sys/{to_path(key)}")
        return f"\t{name}\n" in (self._tree.read("/proc/filesystems") or "") or self._tree.exists(
            f"/sys/module/{name}"
        )

    def built_in(self, name: str) -> bool:
        return f"/{name}.ko" in self._built_in or (
            self._tree.live and name not in self.loaded and self.present(name)
        )

    def missing(self, name: str) -> bool:
        """Whether the kernel's list of modules is there, and lacks this one, also as an alias."""
        listed = f"/{name}.ko" in self._dependencies or self.built_in(name)
        return (
            bool(self._dependencies)
            and not listed
            and f"alias {name} " not in self._index("modules.alias")
        )

    def brings(self, loading: str, name: str) -> bool:
        if loading == name or (name == "nf_conntrack" and _NEED_CONNTRACK.match(loading)):
            return True
        row = re.search(rf"/{re.escape(loading)}\.ko[.\w]*:(.*)", self._dependencies)
        return bool(row and f"/{name}.ko" in row[1])

    @cached_property
    def _rules(self) -> list[tuple[str, Event]]:
        rules = []
        for path in config_files(self._tree, "modprobe.d"):
            for number, line in lines(self._tree.read(path)):
                word, name, command = [*line.split(None, 2), "", ""][:3]
                # An install line that goes on to load the module is only a wrapper.
                if word == "blacklist" or (word == "install" and not _GOES_ON.search(command)):
                    rules.append(
                        (
                            word,
                            Event(LOAD, module_name(name), None, self._tree.resolve(path), number),
                        )
                    )
        for word, parameter in (
            ("blacklist", "modprobe.blacklist"),
            ("install", "module_blacklist"),
        ):
            rules += [
                (word, Event(LOAD, name, None, CMDLINE))
                for name in cmdline.listed(self._tree, parameter)
            ]
        return rules

    def bans(self, name: str, by_modprobe: bool = False) -> list[Event]:
        """The lines that keep a module from loading. `blacklist` stops modules-load.d, but not modprobe."""
        return [
            event
            for word, event in self._rules
            if (word == "install" and self.brings(name, event.name))
            or (event.name == name and not by_modprobe)
        ]

    def early(self) -> Iterator[Event]:
        """What systemd-modules-load and the initramfs load before systemd-sysctl runs."""
        listed = [
            Event(LOAD, name, "", CMDLINE)
            for name in cmdline.listed(self._tree, "modules_load", "rd.modules_load")
        ]
        for path in config_files(self._tree, "modules-load.d"):
            file = self._tree.resolve(path)
            listed += [
                Event(LOAD, module_name(line), "", file, number)
                for number, line in lines(self._tree.read(path))
            ]
        yield from (event for event in listed if not self.bans(event.name))
        # These count only if the initramfs was made again after the edit.
        for number, line in lines(self._tree.read(path := "/etc/initramfs-tools/modules")):
            yield Event(LOAD, module_name(line.split()[0]), "", path, number, sure=False)
