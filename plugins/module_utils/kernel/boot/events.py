"""What happens to kernel settings during a boot, and who does it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from ...files import Tree

SET = "set"
LOAD = "load"
SWAP_ON = "swapon"
# At the end of a name, it stands for any rest: a script whose key we cannot work out.
ANY = "\0"
PROMPT, AFTER_SLEEP, BACKGROUND = range(3)
COMMAND_LINE, BEFORE_SYSCTL, WITH_SYSCTL, LATER = range(4)
ALL_OF_FSTAB = "swapon --all"
CMDLINE = "/proc/cmdline"


def _alternatives(pattern: str) -> Iterator[str]:
    if not (brace := re.search(r"\{([^{}]*)\}", pattern)):
        yield pattern.replace("[^", "[!")
        return
    for choice in brace[1].split(",")[:20]:
        yield from _alternatives(pattern[: brace.start()] + choice + pattern[brace.end() :])


class Event(NamedTuple):
    kind: str
    # A key, a glob of keys, a module or a swap device.
    name: str
    # None where it cannot be worked out.
    value: str | None
    file: str
    line: int | None = None
    # False if it may not happen.
    sure: bool = True
    # > only raises the value, < only lowers it.
    bound: str = ""
    timing: int = PROMPT
    # Keys that a glob leaves alone.
    spared: frozenset[str] = frozenset()
    # It surely happens again and again, at times that are not known. `sure` is then false.
    repeats: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def provided(self, certain: bool) -> Event:
        """As it is if what leads to it is certain, and else as something that only may happen."""
        return self if certain else self._replace(sure=False, repeats=False)

    def recurring(self) -> Event:
        return self._replace(sure=False, repeats=self.sure or self.repeats)

    @property
    def is_pattern(self) -> bool:
        return bool(re.search(r"[*?[\0]", self.name))

    def covers(self, key: str) -> bool:
        if ANY in self.name:
            head, *_, tail = self.name.split(ANY)
            return bool(re.search(r"[*?[]", head + tail)) or (
                key.startswith(head) and key.endswith(tail)
            )
        if not self.is_pattern:
            return self.name == key
        parts = key.split(".")
        choices = islice(_alternatives(self.name[:300]), 400)
        patterns = (pattern.split(".") for pattern in choices)
        return key not in self.spared and any(
            len(pattern) == len(parts) and all(map(fnmatchcase, parts, pattern))
            for pattern in patterns
        )


def unreadable(error: PermissionError) -> Event:
    """A file that this user may not read could set anything."""
    return Event(SET, ANY, None, f"{error.filename} (only root can read it)", sure=False)


class Actor(NamedTuple):
    """A unit, or a part of one, with its events in order."""

    unit: str
    events: Sequence[Event]
    rank: int = LATER
    # Whether units ordered after it wait for its events.
    blocking: bool = True
    # Nothing can be ordered after it: a cron job, a timer, a process left in the background.
    detached: bool = False
    # What makes it act again on a running system.
    again: str = ""


def lines(text: str | None) -> Iterator[tuple[int, str]]:
    """Numbered and stripped, without blank lines and comments."""
    for number, line in enumerate(re.split(r"\r\n|[\r\n\0]", text or ""), start=1):
        if (line := line.strip(" \t")) and line[0] not in "#;":
            yield number, line


def read_at_boot(tree: Tree, path: str) -> str | None:
    """/run is empty after a boot."""
    return None if tree.resolve(path).startswith(("/run/", "/dev/")) else tree.read(path)


def config_files(
    tree: Tree, folder: str, suffix: str = ".conf", bases: Sequence[str] = ()
) -> list[str]:
    """Sorted as bytes by name, across all bases. Of files with one name, the first base's hides the others."""
    found: dict[str, str] = {}
    for base in bases or ("/etc", "/usr/local/lib", "/usr/lib", "/lib"):
        for name in tree.names(f"{base}/{folder}"):
            if name.endswith(suffix) and not name.startswith("."):
                found.setdefault(name, f"{base}/{folder}/{name}")
    return [
        found[name]
        for name in sorted(found, key=lambda name: name.encode("utf-8", "surrogateescape"))
    ]


class Setting(NamedTuple):
    section: str
    name: str
    value: str
    file: str
    line: int


def ini(tree: Tree, paths: Sequence[str]) -> Iterator[Setting]:
    """The settings of systemd-style files, with continued lines joined."""
    for path in paths:
        section = ""
        pending = ""
        first = 0
        real = tree.resolve(path)
        for number, line in lines(tree.read(path)):
            first = first if pending else number
            if line.endswith("\\"):
                pending += f"{line[:-1]} "
                continue
            line, pending = pending + line, ""  # noqa: PLW2901
            if line.startswith("["):
                section = line[1:].partition("]")[0]
            elif "=" in line:
                name, _, value = line.partition("=")
                yield Setting(section, name.strip(), value.strip(), real, first)


def is_true(word: str) -> bool:
    return word.lower() in ("1", "y", "yes", "t", "true", "on")
