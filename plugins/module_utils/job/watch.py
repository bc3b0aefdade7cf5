"""Whether restarted components are back: a new process, ready, with the right gates, that stays."""

from __future__ import annotations

import signal
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..findings import Refusal
from ..kube.urls import fault_of
from ..machine import Machine
from ..messages import Message, Question
from ..observe import diagnosis, running
from ..observe.certificates import Listener
from ..observe.observed import KUBE_PROXY, Instance
from ..processes import Process


@dataclass(frozen=True)
class Watch(Message):
    component: str
    # The arguments that its process must have, the URL of its probe, and the gates that it must show.
    flags: Sequence[str] | None = None
    health: str | None = None
    gates: Mapping[str, bool] = field(default_factory=dict)
    # The step may or may not restart it: any process of it will do.
    bystander: bool = False
    version: str = ""
    listeners: Sequence[Listener] = field(default_factory=list)


def disagreement(instance: Instance, wanted: Mapping[str, bool], version: str = "") -> str:
    """How a component's version or gates differ from the wanted ones, or nothing."""
    if instance.error:
        return f"does not show its gates: {instance.error}"
    if version and instance.version.removeprefix("v").partition("+")[0] != version:
        return f"is {instance.version or 'of no known version'}, not v{version}"
    for name, value in wanted.items():
        if name not in instance.gates:
            return f"does not know {name}"
        if instance.gates[name] != value:
            return f"runs with {name} {'off' if value else 'on'}"
    return ""


def _process(machine: Machine, watch: Watch, old: Collection[str]) -> Process | None:
    """The old process goes on answering for a while, and may even start again with its old flags."""
    for process in machine.processes(watch.component):
        if process.identity not in old and watch.flags in (None, process.argv[1:]):
            return process
    return None


def _identities(machine: Machine, watch: Watch, process: Process | None) -> list[str]:
    """A kubelet that makes a pod anew starts the new one beside the old, so each of a bystander's counts."""
    if watch.bystander:
        return sorted(own.identity for own in machine.processes(watch.component))
    return [process.identity] if process else []


class _Judge:
    """A process's gates never change, and an API server's metrics are megabytes: they are read once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._proved: set[str] = set()

    def fault(self, watch: Watch, process: Process | None) -> str:
        if not process:
            return "has no new process"
        if watch.health and (fault := fault_of(self._machine, watch.health)):
            return f"is not ready: {fault}"
        for listener in watch.listeners:
            if fault := listener.fault(self._machine):
                return fault
        if (watch.gates or watch.version) and process.identity not in self._proved:
            instance = running.of_process(watch.component, process, self._machine)
            running.ask(instance, self._machine)
            if fault := disagreement(instance, watch.gates, watch.version):
                return fault
            self._proved.add(process.identity)
        return ""


def _end_if_outdated(machine: Machine, proxy: Process) -> None:
    """A kubelet whose API server was away can give a new kube-proxy the former ConfigMap.

    It mends the file at its next sync, but kube-proxy reads that only when it starts.
    """
    if running.of_process(KUBE_PROXY, proxy, machine).newer_files:
        machine.signal(proxy, signal.SIGTERM)


def until_settled(
    machine: Machine,
    watches: Sequence[Watch],
    old: Collection[str],
    since: float,
    timeout: float,
    settle: float,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Return once all have been well for `settle` seconds on end. Refuse with the reason if not.

    `meanwhile` is called after each look that finds a fault.
    """
    names = [watch.component for watch in watches]
    judge = _Judge(machine)
    exits = diagnosis.Exits(machine, since, names)
    deadline = machine.monotonic() + timeout
    well_since = None
    well: dict[str, list[str]] = {}
    while True:
        found = {watch.component: _process(machine, watch, old) for watch in watches}
        identities = {w.component: _identities(machine, w, found[w.component]) for w in watches}
        ended = [name for name, identity in well.items() if identities[name] != identity]
        if any(watch.bystander for watch in watches if watch.component in ended):
            # Others exit when the API server does, so all begin again.
            well = {}
            well_since = None
        elif ended:
            cause = f"{ended[0]} was ready, and then exited."
            break
        faults = [
            f"{watch.component} {fault}"
            for watch in watches
            if (fault := judge.fault(watch, found[watch.component]))
        ]
        now = machine.monotonic()
        if not faults:
            well = identities
            well_since = well_since or now
            if now - well_since >= settle:
                return
        elif looping := exits.looping(2):
            cause = f"{looping} keeps exiting."
            break
        elif now > deadline:
            cause = f"After {timeout:.0f} s, {'; '.join(faults)}."
            break
        else:
            well_since = None
            meanwhile()
            if proxy := found.get(KUBE_PROXY):
                _end_if_outdated(machine, proxy)
        machine.sleep(0.5)
    raise Refusal(f"{cause}\n{diagnosis.explain(machine, since, names)}".strip())


@dataclass(frozen=True)
class AwaitSettled(Question[None]):
    """For what is restarted through the API."""

    watches: Sequence[Watch]
    timeout: int
    settle: int

    def serve(self, machine: Machine) -> None:
        until_settled(machine, self.watches, (), machine.now(), self.timeout, self.settle)
