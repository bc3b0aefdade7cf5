"""What the leader of a run does for the whole cluster, before and after each node's step.

A fault is a finding whose subject is the node at fault, so that the controller knows whom to roll back.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..findings import ERROR, Finding, Refusal
from ..job.watch import disagreement
from ..kube import configmaps, lock, storage
from ..kube.admin import Admin, epoch
from ..kube.client import NODES, SYSTEM, Access, ApiError
from ..kube.etcd import Etcd
from ..kube.urls import fault_of
from ..machine import Machine
from ..messages import Command, Message, Question
from ..observe import evictions, inspection, pods, running
from ..observe.overview import readiness
from . import drain, owners

# Each node at fault, with what is wrong.
Faults = list[tuple[str, str]]


def _insist(machine: Machine, faults: Callable[[], Faults], seconds: float) -> None:
    if found := machine.wait_for(faults, seconds):
        findings = [Finding("cluster-unhealthy", ERROR, name, text, "") for name, text in found]
        raise Refusal("\n".join(text for _name, text in found), findings=findings)


@dataclass(frozen=True)
class Leader(Message):
    """How the leader reaches the cluster, and as which run."""

    node: str
    # The URL of each control-plane node's API server, by the node's name.
    servers: Mapping[str, str]
    claim: lock.Claim
    timeout: int
    settle: int = 0
    # The findings that the user accepts.
    allowed: Sequence[str] = ()
    # The nodes in maintenance.
    absent: Sequence[str] = ()

    def api(self, machine: Machine) -> Admin:
        return Admin(machine, self.servers.values())

    def locked(self, machine: Machine) -> Admin:
        """No write goes past this unless the run still has the lock."""
        lock.take(machine, api := self.api(machine), self.claim)
        return api


@dataclass(frozen=True)
class TakeLock(Command[None]):
    leader: Leader

    def serve(self, machine: Machine) -> None:
        self.leader.locked(machine)


@dataclass(frozen=True)
class ReleaseLock(Command[None]):
    leader: Leader

    def serve(self, machine: Machine) -> None:
        lock.release(machine, self.leader.api(machine), self.leader.claim)


def _unready(machine: Machine, server: str, access: Access) -> str:
    return fault_of(machine, f"{server}/readyz", access) or storage.fault_of(
        machine, server, access
    )


@dataclass(frozen=True)
class RequireHealthyControlPlane(Command[None]):
    """Every API server must be ready and etcd whole, but on the nodes that are `excused`."""

    leader: Leader
    excused: Sequence[str]
    patience: int

    def _faults(self, machine: Machine) -> Faults:
        access = self.leader.api(machine).access
        own = self.leader.node
        excused = {*self.excused, *self.leader.absent}
        found = [
            (name, f"The API server on {name} is not ready: {fault}")
            for name, url in self.leader.servers.items()
            if name not in excused and (fault := _unready(machine, url, access))
        ]
        try:
            unwell = [m for m in Etcd(machine).members() if m.fault and m.name not in excused]
        except Refusal as error:
            return found if own in excused else [*found, (own, f"etcd on {own}: {error.cause}")]
        return found + [(m.name, f"etcd's member {m.name} is not well: {m.fault}") for m in unwell]

    def serve(self, machine: Machine) -> None:
        _insist(machine, lambda: self._faults(machine), self.patience)
        self.leader.locked(machine)


@dataclass(frozen=True)
class NewKubelet(Message):
    # When its job began, by its node's clock.
    since: float
    # Whether its node was Ready before.
    ready: bool
    gates: Mapping[str, bool]
    version: str = ""


@dataclass(frozen=True)
class ConfirmKubelets(Question[None]):
    leader: Leader
    kubelets: Mapping[str, NewKubelet]

    def _fault(self, machine: Machine, api: Admin, name: str) -> str:
        wanted = self.kubelets[name]
        try:
            state = readiness(api.get(f"{NODES}/{name}"))
        except ApiError as error:
            return f"cannot be asked: {error.cause}"
        # Both times are from that node's clock. Until this one moves, the status is the old kubelet's.
        if epoch(state.get("lastHeartbeatTime") or "1970-01-01T00:00:00") < int(wanted.since):
            return "has not reported to the API since its restart"
        if wanted.ready and state["status"] != "True":
            return f"is not Ready: {state.get('message')}"
        return disagreement(
            running.kubelets(machine, api, [name])[name], wanted.gates, wanted.version
        )

    def serve(self, machine: Machine) -> None:
        api = self.leader.api(machine)

        def faults() -> Faults:
            found = {name: self._fault(machine, api, name) for name in self.kubelets}
            return [(name, f"The kubelet on {name} {text}") for name, text in found.items() if text]

        _insist(machine, faults, self.leader.timeout)


@dataclass(frozen=True)
class SaveSnapshot(Command[str]):
    """Gives its path."""

    keep: int

    def serve(self, machine: Machine) -> str:
        return Etcd(machine).snapshot(self.keep)


@dataclass(frozen=True)
class Cordon(Command[list[evictions.Eviction]]):
    """Gives the pods that a drain would evict, now that no more can come."""

    leader: Leader
    nodes: Sequence[str]
    for_good: bool = False

    def serve(self, machine: Machine) -> list[evictions.Eviction]:
        api = self.leader.locked(machine)
        drain.cordon(machine, api, self.nodes, self.leader.timeout)
        return list(evictions.of_pods(api, pods.to_evict(api, self.nodes), self.for_good))


@dataclass(frozen=True)
class Drain(Command[None]):
    """Of nodes that are cordoned."""

    leader: Leader
    nodes: Sequence[str]
    may_stop: Sequence[str] = ()
    for_good: bool = False

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        for name in () if self.for_good else self.nodes:
            owners.note(api, name)
        drain.evict(machine, api, self.nodes, self.leader.timeout, self.may_stop)


@dataclass(frozen=True)
class AwaitOwners(Command[None]):
    """Until what was evicted from these nodes is whole again, and has stayed so."""

    leader: Leader
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> None:
        own = self.leader
        owners.await_whole(
            machine, own.locked(machine), self.nodes, own.timeout, own.settle, own.allowed
        )


@dataclass(frozen=True)
class ReadConfigMaps(Question[configmaps.ConfigMaps]):
    leader: Leader

    def serve(self, machine: Machine) -> configmaps.ConfigMaps:
        return configmaps.observe(self.leader.api(machine))


@dataclass(frozen=True)
class Uncordon(Command[None]):
    leader: Leader
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> None:
        drain.uncordon(self.leader.locked(machine), self.nodes)


@dataclass(frozen=True)
class WriteConfigMaps(Command[None]):
    leader: Leader
    texts: Mapping[str, str]
    # The nodes whose kube-proxy runs with its text already. None stands for all.
    current: Sequence[str] | None = ()

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        for name, text in self.texts.items():
            configmaps.write(api, name, text, self.current)


@dataclass(frozen=True)
class ReplaceProxies(Command[str]):
    """Ends when the old pods have, so any kube-proxy on those nodes is a new one.

    With `careful`, it deletes none if the API server would refuse their successors, and gives
    that refusal.
    """

    leader: Leader
    nodes: Sequence[str]
    careful: bool

    def serve(self, machine: Machine) -> str:
        api = self.leader.locked(machine)
        servers = list(self.leader.servers.values())
        if self.careful and (refusal := inspection.proxy_refusal(machine, servers)):
            return refusal

        def there() -> dict[str, str]:
            pods = {
                p["metadata"]["name"]: p["spec"]["nodeName"] for p in configmaps.proxy_pods(api)
            }
            return {name: node for name, node in pods.items() if node in self.nodes}

        old = there()
        for name in old:
            api.delete(f"{SYSTEM}/pods/{name}")
        if late := machine.wait_for(
            lambda: [old[n] for n in there() if n in old], self.leader.timeout
        ):
            cause = f"The old kube-proxy on {', '.join(late)} does not end."
            raise Refusal(cause, "check that kubelet")
        return ""
