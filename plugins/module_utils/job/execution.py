"""One step on one node: take its actions, watch, and undo them after any fault.

The job runs apart from Ansible's connection and needs no API, so a node rolls back even if the
playbook is killed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from ..apply import kubeadm
from ..files import Tree
from ..findings import Refusal, explained
from ..kube.etcd import Etcd
from ..machine import Machine
from ..messages import Command, Message
from ..observe import membership
from ..observe.observed import ETCD, KUBE_PROXY
from . import journal as journals
from . import restarts
from .actions import Job, RecordUpdate, WriteFile
from .draining import DrainingApiServer
from .journal import APPLYING, DONE, MIXED, PREVIOUS, STUCK, UNDOING, UNDONE, UNFINISHED, Journal
from .watch import Watch

_STARTS = 3
_HOLDER = "This node's last change"


@dataclass(frozen=True)
class JobResult(Message):
    """Of the node's last job. All is empty if it has had none."""

    id: str = ""
    state: str = ""
    error: str = ""
    since: float = 0


def _longest(timeout: int) -> int:
    """More than the deadlines of a job's commands and waits allow it, with those of its rollback."""
    return 2 * kubeadm.LONGEST + 8 * timeout


@contextlib.contextmanager
def _turn(machine: Machine) -> Iterator[int]:
    """Wait for a running job, for as long as its own timeout allows."""
    with contextlib.ExitStack() as held:
        try:
            lock = held.enter_context(machine.locked(journals.LOCK, 0, _HOLDER))
        except Refusal:
            last = journals.read(machine.tree)
            seconds = _longest(last.job.timeout if last else 0)
            lock = held.enter_context(machine.locked(journals.LOCK, seconds, _HOLDER))
        yield lock


def _files(job: Job) -> list[WriteFile]:
    return [action for action in job.actions if isinstance(action, WriteFile)]


def _spare_etcd_an_election(job: Job, machine: Machine) -> None:
    """A kubelet that makes etcd's pod anew can kill the old one before it has handed over.

    Every API server then waits for an election. A sick etcd must not block the change that mends it.
    """
    if any(watch.component == ETCD for watch in job.watches):
        with contextlib.suppress(Refusal):
            Etcd(machine).step_down()


def _await_followers(job: Job, machine: Machine) -> None:
    """They are judged only from now: until the API is back, each start of theirs fails."""
    if watches := [Watch(component, bystander=True) for component in job.followers]:
        restarts.settle(machine, watches, (), machine.now(), job.timeout, 0)


def _apply(journal: Journal, machine: Machine) -> Journal:
    job = journal.job
    since = machine.now()
    try:
        _spare_etcd_an_election(job, machine)
        draining = DrainingApiServer(machine)
        for action in job.actions:
            action.apply(machine)
        restarts.settle(machine, job.watches, journal.old, since, job.timeout, job.settle, draining)
        _await_followers(job, machine)
    except Exception as error:
        return replace(journal, state=UNDOING, error=explained(error))
    return replace(journal, state=DONE, since=since)


def _undo_actions(job: Job, machine: Machine) -> list[str]:
    """One action's fault does not keep the others from being undone."""
    faults = []
    for action in job.actions:
        try:
            action.undo(machine)
        except Exception as error:
            faults.append(explained(error))
    return faults


def _undo(journal: Journal, machine: Machine) -> Journal:
    job = journal.job
    since = machine.now()
    draining = DrainingApiServer(machine)
    for _try in range(2):
        if not (faults := _undo_actions(job, machine)):
            break
    try:
        seconds = min(job.settle, 5)
        restarts.settle(machine, job.watches_before, (), since, job.timeout, seconds, draining)
        _await_followers(job, machine)
    except Exception as error:
        faults.append(explained(error))
    if not faults:
        return replace(journal, state=UNDONE, since=since)
    restored = all(machine.tree.read(file.path) == file.before for file in _files(job))
    when = "With its previous files" if restored else "While putting its files back"
    text = "\n".join([journal.error, f"{when}: {faults[0]}", *faults[1:]]).strip()
    return replace(journal, state=STUCK if restored else MIXED, error=text)


def _tidy(job: Job, machine: Machine) -> None:
    for action in job.actions:
        with contextlib.suppress(Exception):
            action.tidy(machine)


def _work(journal: Journal, machine: Machine) -> None:
    if journal.state == APPLYING:
        journal = _apply(journal, machine)
        if journal.state == UNDOING:
            journals.note(journal, machine.tree)
    if journal.state == UNDOING:
        journal = _undo(journal, machine)
    # First, since nothing returns to a job that has ended.
    _tidy(journal.job, machine)
    journals.note(journal, machine.tree)


def _with_record(job: Job, update: RecordUpdate, tree: Tree) -> Job:
    """The record is one more of the job's files, and goes back with them."""
    record = membership.read_record(tree) or membership.Record()
    texts = {file.after: file.before for file in _files(job)}
    replaced = {name: texts.get(text) or "" for name, text in update.written.items()}
    record = replace(
        record,
        written={**record.written, **update.written},
        replaced={**record.replaced, **replaced},
        stated=update.stated,
        vaulted=update.vaulted,
        settings=update.settings or record.settings,
        names={**(record.names or {}), **update.names} or None,
    )
    writing = WriteFile(membership.RECORD, tree.read(membership.RECORD), record.text())
    return replace(job, actions=[writing, *job.actions])


def _begin(job: Job, machine: Machine) -> Journal:
    tree = machine.tree
    if (last := journals.read(tree)) and last.state in UNFINISHED:
        raise Refusal("Another run's change is unfinished on this node.", "run again")
    if moved := [file.path for file in _files(job) if tree.read(file.path) != file.before]:
        raise Refusal(f"{moved[0]} has changed since this run read it.", "run again")
    tree.make_folder(membership.CHANGE_FOLDER, private=True)
    tree.remove_all(PREVIOUS)
    for file in _files(job):
        if file.before is not None:
            tree.write(PREVIOUS + file.path, file.before, 0o600)
    for action in job.actions:
        action.prepare(machine)
    # kube-proxy has been replaced through the API by now.
    restarting = {watch.component for watch in job.watches if not watch.bystander} - {KUBE_PROXY}
    old = [process.identity for name in restarting for process in machine.processes(name)]
    journal = Journal(job, old)
    journals.write(journal, tree)
    return journal


def start(job: Job, update: RecordUpdate, machine: Machine) -> None:
    with _turn(machine) as turn:
        actions = [bound for action in job.actions for bound in action.bound(machine)]
        job = _with_record(replace(job, actions=actions), update, machine.tree)
        try:
            journal = _begin(job, machine)
        except OSError as error:
            _tidy(job, machine)
            raise Refusal(explained(error), "make room there, or mend it") from None
        machine.detach(partial(_work, journal, machine), turn)


def undo(job_id: str, machine: Machine) -> None:
    """Roll back a job that ended well, if it is still the node's last."""
    with _turn(machine) as turn:
        last = journals.read(machine.tree)
        if last and (last.state, last.job.id) == (DONE, job_id):
            journals.note(last := replace(last, state=UNDOING), machine.tree)
            machine.detach(partial(_work, last, machine), turn)


def finish(machine: Machine) -> JobResult:
    """Wait for the node's last job, start it again if it died, and say how it ended."""
    for starts_left in range(_STARTS, -1, -1):
        with _turn(machine) as turn:
            if not (last := journals.read(machine.tree)):
                return JobResult()
            if last.state not in UNFINISHED:
                _tidy(last.job, machine)
                return JobResult(last.job.id, last.state, last.error, last.since)
            if starts_left:
                machine.detach(partial(_work, last, machine), turn)
    cause = f"The change on this node stops half-way, as {journals.JOURNAL} shows."
    raise Refusal(cause, "run again")


class _AwaitsJob(Command[JobResult]):
    def time_limit(self, timeout: int) -> float:
        return _longest(timeout) + super().time_limit(timeout)


@dataclass(frozen=True)
class RunJob(_AwaitsJob):
    job: Job
    record: RecordUpdate

    def serve(self, machine: Machine) -> JobResult:
        start(self.job, self.record, machine)
        return finish(machine)


@dataclass(frozen=True)
class UndoJob(_AwaitsJob):
    id: str

    def serve(self, machine: Machine) -> JobResult:
        undo(self.id, machine)
        return finish(machine)


class FinishJob(_AwaitsJob):
    def serve(self, machine: Machine) -> JobResult:
        return finish(machine)
