"""cron and anacron. Nothing can be ordered after their jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...files import Tree
from .events import Actor, Event, lines, unreadable
from .scripts import Call, Scripts

CRONS = ("cron.service", "crond.service", "cronie.service")
_ANACRONTAB = "/etc/anacrontab"


def _job(scripts: Scripts, command: str, call: Call) -> list[Event]:
    # Debian's crontab leaves these folders to anacron if that is there. One of the two runs them.
    parts = re.fullmatch(r"test -x /usr/sbin/anacron \|\| [({] (.*?);? [)}]", command)
    return scripts.text(parts[1] if parts else command, call)


def _crontab(tree: Tree, scripts: Scripts, path: str, system: bool) -> Iterator[list[Event]]:
    text = tree.read(path) or ""
    has_sbin = re.search(r"(?m)^[ \t]*PATH\s*=.*sbin", text)
    for number, line in lines(text):
        if not re.match(r"[@*\d]", line):
            continue
        schedule = 1 if line[0] == "@" else 5
        *_, command = fields = line.split(None, schedule + 1 if system else schedule)
        if not system or fields[-2:-1] == ["root"] or "sudo" in command:
            # cron's own PATH has no sbin, so a bare sysctl may not be found.
            found = bool(has_sbin) or not re.search(r"(?<![/\w])sysctl\s", command)
            events = [e.provided(found) for e in _job(scripts, command, Call(path, number))]
            yield events if line.startswith("@reboot") else [event.recurring() for event in events]


def jobs(tree: Tree, scripts: Scripts, unit: str) -> Iterator[Actor]:
    # Debian's cron passes over names with a dot.
    pattern = r"[\w-]+" if unit == "cron.service" else r"[^.#].*(?<!~)(?<!\.rpmsave)(?<!\.rpmnew)"
    system = [
        "/etc/crontab",
        *(f"/etc/cron.d/{n}" for n in tree.names("/etc/cron.d") if re.fullmatch(pattern, n)),
    ]
    for path in (*system, "/var/spool/cron/crontabs/root", "/var/spool/cron/root"):
        try:
            found = list(_crontab(tree, scripts, path, path in system))
        except PermissionError as error:
            found = [[unreadable(error)]]
        yield from (Actor(unit, events, detached=True) for events in found)


def anacron(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    for number, line in lines(tree.read(_ANACRONTAB)):
        if re.match(r"[@\d]", line):
            command = line.split(None, 3)[-1]
            yield from (e.recurring() for e in scripts.text(command, Call(_ANACRONTAB, number)))
