"""One step on one node: swap files, restart, watch, and put the files back if that fails.

The job runs apart from Ansible's connection and needs no API, so a node rolls back even if the
playbook is killed. Its journal lets the next run go on with it after a power cut.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from typing import Any

from .. import containerd
from ..commands import run
from ..files import Tree, make_folder, write_atomically
from ..findings import Refusal
from ..observe import membership, processes
from ..observe.membership import CHANGE_FOLDER, digest
from ..outcome import Outcome
from . import watch

JOURNAL, PREVIOUS = f"{CHANGE_FOLDER}/journal.json", f"{CHANGE_FOLDER}/previous"
FORMAT = 1
# The first two are under way. A stuck node has its previous files, and is not well with them either.
APPLYING, UNDOING, DONE, UNDONE, STUCK = "applying", "undoing", "done", "undone", "stuck"
Journal = dict[str, Any]


def _read() -> Journal:
    try:
        journal: Journal = json.loads(Tree().read(JOURNAL) or '{"format": 1, "state": null}')
        written = journal["format"]
    except (ValueError, KeyError, TypeError):
        raise Refusal(f"{JOURNAL} is damaged.", "delete it") from None
    if written != FORMAT:
        raise Refusal(f"{JOURNAL} has format {written}, from a newer Lockstep.", "upgrade Lockstep")
    return journal


def _note(journal: Journal, **changes: Any) -> None:
    journal.update(changes, format=FORMAT)
    write_atomically(JOURNAL, json.dumps(journal).encode(), 0o600)


def unfinished() -> bool:
    return _read()["state"] in (APPLYING, UNDOING)


@contextlib.contextmanager
def _turn() -> Iterator[int]:
    """Waits for a running job. The lock lasts while any process has the file open."""
    make_folder("/run/lockstep")
    with open("/run/lockstep/change.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def _put(files: Mapping[str, str | None], record: dict[str, Any], restart: list[str]) -> None:
    tree = Tree()
    for path, text in files.items():
        if text is None or path in containerd.READ_AT_START:
            containerd.stage(tree, path, text)
        else:
            tree.edit(path, text)
    membership.write_record(record)
    tree.commit()
    if "containerd" in restart and (fault := containerd.restart()):
        raise Refusal(fault)
    if "kubelet" in restart:
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", "kubelet")


def _apply(journal: Journal) -> None:
    step, since = journal["step"], time.time()
    try:
        if plugins := step["plugins"]:
            containerd.carry_plugins(plugins["from"], plugins["to"], Outcome())
        _put(step["files"], step["record"], step["restart"])
        watch.until_settled(step["watches"], journal["old"], since, step["timeout"], step["settle"])
    except (Refusal, OSError) as error:
        _note(journal, state=UNDOING, error=str(error))
    else:
        _note(journal, state=DONE, since=since)


def _undo(journal: Journal) -> None:
    step, since = journal["step"], time.time()
    try:
        files = {path: Tree().read(PREVIOUS + path) for path in step["files"]}
        _put(files, journal["record"], step["restart"])
        watch.until_settled(
            step["watches_before"], (), since, step["timeout"], min(step["settle"], 5)
        )
    except (Refusal, OSError) as error:
        _note(
            journal,
            state=STUCK,
            error=f"{journal['error']}\nWith its previous files: {error}".strip(),
        )
    else:
        _note(journal, state=UNDONE)


def _detach(journal: Journal, lock: int) -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            os.chdir("/")
            for stream in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            os.closerange(3, lock)
            os.closerange(lock + 1, 1024)
            if journal["state"] == APPLYING:
                _apply(journal)
            if journal["state"] == UNDOING:
                _undo(journal)
    finally:
        os._exit(0)


def start(step: Mapping[str, Any]) -> None:
    tree = Tree()
    with _turn() as lock:
        if unfinished():
            raise Refusal("Another run's change is unfinished on this node.", "run again")
        before = {path: tree.read(path) for path in step["files"]}
        if moved := [
            path for path, text in before.items() if digest(text) != step["expected"][path]
        ]:
            raise Refusal(f"{moved[0]} has changed since this run read it.", "run again")
        os.makedirs(CHANGE_FOLDER, 0o700, exist_ok=True)
        shutil.rmtree(PREVIOUS, ignore_errors=True)
        for path, text in before.items():
            if text is not None:
                write_atomically(PREVIOUS + path, text.encode("utf-8", "surrogateescape"), 0o600)
        record = membership.read_record(tree) or {}
        written = {**record.get("written", {}), **step["record"]["written"]}
        step = {**step, "record": {**record, **step["record"], "written": written}}
        # kube-proxy has been replaced through the API by now.
        replaced = {w["component"] for w in step["watches"] if not w["bystander"]} - {"kube-proxy"}
        old = [process.identity for name in replaced for process in processes.find(name)]
        journal: Journal = {"step": step, "record": record, "old": old, "error": ""}
        _note(journal, state=APPLYING)
        _detach(journal, lock)


def undo(step_id: str) -> None:
    """Roll back a step that ended well here, if it is still the node's last."""
    with _turn() as lock:
        journal = _read()
        if journal["state"] == DONE and journal["step"]["id"] == step_id:
            _note(journal, state=UNDOING)
            _detach(journal, lock)


def finish() -> dict[str, Any]:
    """Wait for the node's last job, start it again if it died, and say how it ended."""
    with _turn() as lock:
        if unfinished():
            _detach(_read(), lock)
    with _turn():
        journal = _read()
    if unfinished():
        raise Refusal(f"The change on this node stops half-way, as {JOURNAL} shows.", "run again")
    found = {key: journal.get(key) for key in ("state", "error", "since")}
    return {**found, "id": journal.get("step", {}).get("id")}
