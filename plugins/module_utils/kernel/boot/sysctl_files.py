"""sysctl.d as systemd-sysctl applies it, and single files as `sysctl -p` does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...files import Tree
from ..keys import normalise
from . import release
from .events import SET, Event, config_files, lines, read_at_boot

SYSCTL_CONF = "/etc/sysctl.conf"
_CREDENTIAL = "/etc/credstore/sysctl.extra"


def assignments(tree: Tree, paths: Sequence[str]) -> Iterator[Event]:
    """Every line in order. `-key` alone has no value, and shields that key from globs."""
    for path in paths:
        file = tree.resolve(path)
        for number, line in lines(read_at_boot(tree, path)):
            name, equals, value = line.partition("=")
            if equals or name.startswith("-"):
                key = normalise(name.removeprefix("-"))
                yield Event(SET, key, value.strip(" \t") if equals else None, file, number)


def folder_files(tree: Tree) -> list[str]:
    """/etc/sysctl.conf is among them only through a link, and then under the link's name."""
    return config_files(tree, "sysctl.d")


def as_systemd(tree: Tree, paths: Sequence[str] = ()) -> list[Event]:
    """Only a key's last assignment is written. One that repeats the value keeps the earlier turn."""
    last: dict[str, Event] = {}
    events = list(assignments(tree, paths or [*folder_files(tree), *_credential(tree)]))
    if any(event.is_pattern for event in events) and not release.has_globs(tree):
        events = [event for event in events if not event.is_pattern and event.value is not None]
    for event in events:
        if event.name in last and last[event.name].value != event.value:
            del last[event.name]
        last[event.name] = event
    spared = frozenset(last)
    return [event._replace(spared=spared) for event in last.values() if event.value is not None]


def _credential(tree: Tree) -> list[str]:
    """The folder is closed to other users on every system, and nearly always empty."""
    try:
        return [_CREDENTIAL] if tree.exists(_CREDENTIAL) else []
    except PermissionError:
        return []


def as_procps(tree: Tree, paths: Sequence[str]) -> list[Event]:
    found = list(assignments(tree, paths))
    spared = frozenset(event.name for event in found)
    return [event._replace(spared=spared) for event in found if event.value]
