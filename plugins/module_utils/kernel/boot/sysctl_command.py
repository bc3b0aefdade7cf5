"""What a call of sysctl or systemd-sysctl writes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...files import Tree
from ..keys import normalise
from ..own_files import SYSCTL_FILE
from . import sysctl_files
from .events import ANY, SET, Event
from .shell import absolute


def _take(arguments: list[str], *names: str) -> tuple[list[str], list[str]]:
    """The values of an option, and the other arguments."""
    values = []
    rest = []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else next(words, ""))
        else:
            rest.append(word)
    return values, rest


def _matching(events: list[Event], pattern: str) -> list[Event]:
    try:
        wanted = re.compile(pattern)
    except (re.error, OverflowError):
        wanted = None
    if not wanted or ANY in pattern or "[:" in pattern:
        return [event.provided(False) for event in events]
    # A glob is passed over where the pattern surely names another top folder.
    top = re.match(r"\^(\w+)[^|]*$|\^(\w+)[\w.]*\([\w|]*\)$", pattern)
    start = (top[1] or top[2]) if top else ""
    return [
        event.provided(not event.is_pattern)
        for event in events
        if wanted.search(event.name) or (event.is_pattern and event.name.startswith(start))
    ]


def _replay(tree: Tree, paths: list[str]) -> list[Event]:
    """A line that Lockstep's own file overrides within the same command leaves no trace."""
    events = [event for path in paths for event in sysctl_files.as_procps(tree, [path])]
    ours = {event.name: at for at, event in enumerate(events) if event.file == SYSCTL_FILE}
    return [event for at, event in enumerate(events) if at >= ours.get(event.name, 0)]


def procps(
    tree: Tree, arguments: list[str], folder: str, file: str, line: int | None
) -> Iterator[Event]:
    patterns, arguments = _take(arguments, "--pattern", "-r")
    options = [word for word in arguments if word.startswith("-") and word != "-"]
    rest = [word for word in arguments if not word.startswith("-") or word == "-"]
    loads = [m for word in options if (m := re.fullmatch(r"--load=?(.*)|-[a-z]*?[pf](.*)", word))]
    if "--system" in options:
        paths = [*sysctl_files.folder_files(tree), sysctl_files.SYSCTL_CONF]
    elif loads:
        named = [*filter(None, loads[0].groups()), *rest] or [sysctl_files.SYSCTL_CONF]
        paths = [ANY if path == "-" else absolute(path, folder) for path in named]
    else:
        writes = any(re.fullmatch(r"--write|-[a-z]{0,5}w[a-z]{0,5}", word) for word in options)
        for name, equals, value in (word.partition("=") for word in rest):
            if equals or (writes and ANY in name):
                key = normalise(name)
                unknown = ANY in value or not equals
                yield Event(
                    SET, key, None if unknown else value.strip(), file, line, ANY not in key
                )
        return
    readable = [path for path in paths if not re.search(r"[*?[\0]|^/(dev|run|tmp)/", path)]
    if readable != paths:
        yield Event(SET, ANY, None, file, line, sure=False)
    events = _replay(tree, readable)
    yield from _matching(events, patterns[-1]) if patterns else events


def systemd(tree: Tree, arguments: list[str]) -> Iterator[Event]:
    prefixes, arguments = _take(arguments, "--prefix")
    starts = tuple(
        normalise(prefix.partition(ANY)[0].removeprefix("/proc/sys")) for prefix in prefixes
    )
    for event in sysctl_files.as_systemd(tree, [w for w in arguments if not w.startswith("-")]):
        if not prefixes or event.is_pattern or event.name.startswith(starts):
            yield event.provided(not prefixes)
