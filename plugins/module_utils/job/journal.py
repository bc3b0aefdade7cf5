"""A node's last job and how far it got, so that the next run can go on with it after a power cut."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..files import Tree
from ..findings import Refusal
from ..messages import Message, decode, encode
from ..observe.membership import CHANGE_FOLDER, RECORD, SPARE_FOLDER, Record
from .actions import Action, CarryPlugins, Job, Restart, WriteFile
from .watch import Watch

JOURNAL, _SPARE = (f"{folder}/journal.json" for folder in (CHANGE_FOLDER, SPARE_FOLDER))
# The files from before the last job, for a person.
PREVIOUS = f"{CHANGE_FOLDER}/previous"
FORMAT = 2
# Whoever changes the node holds this: a job, or a request of a restore.
LOCK = "/run/lockstep/change.lock"
# The first two are under way. A stuck node has its previous files, and is not well with them either.
APPLYING = "applying"
UNDOING = "undoing"
DONE = "done"
UNDONE = "undone"
STUCK = "stuck"
# Its files could not all be put back.
MIXED = "mixed"
UNFINISHED = (APPLYING, UNDOING)
# These have the other actions, which most jobs lack.
_WITH_ACTIONS = ("..apply.certificates", "..features.endpoint", "..features.upgrade.actions")


@dataclass(frozen=True)
class Journal(Message):
    job: Job
    # The processes that must give way to new ones.
    old: Sequence[str]
    state: str = APPLYING
    error: str = ""
    # When it last began to apply or to undo, by the node's clock.
    since: float = 0


def _from_format_1(stored: dict[str, Any], tree: Tree) -> Journal:
    step = stored["step"]
    actions: list[Action] = [
        WriteFile(
            path, tree.read(PREVIOUS + path), text, 0o644 if path.endswith(".conf") else 0o600
        )
        for path, text in step["files"].items()
    ]
    old, new = (Record.of(side["record"]).text() for side in (stored, step))
    actions.append(WriteFile(RECORD, old, new))
    if plugins := step["plugins"]:
        actions.append(CarryPlugins(plugins["from"], plugins["to"]))
    actions += map(Restart, sorted(step["restart"]))
    after, before = (
        [
            Watch(w["component"], w["flags"], w["health"], w["gates"], w["bystander"])
            for w in step[key]
        ]
        for key in ("watches", "watches_before")
    )
    job = Job(step["id"], actions, after, before, step["timeout"], step["settle"])
    return Journal(job, stored["old"], stored["state"], stored["error"], stored.get("since", 0))


def _decoded(text: str) -> Any:
    try:
        return decode(text)
    except KeyError:
        for name in _WITH_ACTIONS:
            importlib.import_module(name, __package__)
        return decode(text)


def read(tree: Tree) -> Journal | None:
    if not (text := tree.read(_SPARE) or tree.read(JOURNAL)):
        return None
    try:
        stored = _decoded(text)
        if stored["format"] == 1:
            return _from_format_1(stored, tree)
        if stored["format"] == FORMAT:
            return Journal(*(stored[key] for key in ("job", "old", "state", "error", "since")))
    except (ValueError, KeyError, TypeError):
        raise Refusal(f"{JOURNAL} is damaged.", "delete it") from None
    cause = f"{JOURNAL} has format {stored['format']}, from a newer Lockstep."
    raise Refusal(cause, "upgrade Lockstep")


def _write(path: str, journal: Journal, tree: Tree) -> None:
    tree.write(path, encode({"format": FORMAT, **vars(journal)}), 0o600)


def write(journal: Journal, tree: Tree) -> None:
    _write(JOURNAL, journal, tree)
    tree.remove(_SPARE)


def note(journal: Journal, tree: Tree) -> None:
    """Never fails: a job that cannot say how far it is must still go on."""
    with contextlib.suppress(Exception):
        write(journal, tree)
        return
    with contextlib.suppress(Exception):
        _write(_SPARE, journal, tree)
        # Or the job would be taken up again after a reboot.
        if journal.state not in UNFINISHED:
            tree.remove(JOURNAL)
