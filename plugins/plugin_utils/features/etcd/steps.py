"""The steps that give etcd space. One that is full cannot give a run the lock."""

from dataclasses import dataclass

from ....module_utils.features.etcd import ClearNoSpace, DefragmentMember, RequireHealthyWithoutLock
from ....module_utils.kube.etcd import Space, mebibytes
from ...engine.plan import Guard, Step, Summary
from ...engine.run import Run
from ...rolling.steps import Snapshot


class AwaitHealthy(Step):
    """What the guard of a restart asks for, without the lock."""

    guard = Guard.OFFLINE

    def perform(self, run: Run) -> None:
        leader = run.leader()
        run.ask_leader(RequireHealthyWithoutLock(leader, (), leader.timeout))


class SnapshotWithoutLock(Snapshot):
    guard = Guard.OFFLINE


@dataclass
class ClearAlarm(Step):
    guard = Guard.OFFLINE
    clears_alarms = True
    host: str

    def describe(self) -> Summary:
        return Summary("clear-alarm", "Clear etcd's NOSPACE alarm", [self.host], major=True)

    def perform(self, run: Run) -> None:
        run.ask_leader(ClearNoSpace())


class ProveWrite(Step):
    """Its guard waits for the API servers, and takes the lock, which is a write."""

    guard = Guard.HEALTHY

    def perform(self, run: Run) -> None:
        run.say("The cluster takes writes again.")


@dataclass
class Defragment(Step):
    host: str
    space: Space
    revision: int
    least_gain: int
    guard: Guard = Guard.HEALTHY

    def describe(self) -> Summary:
        title = f"Compact etcd, and defragment its member on {self.host}"
        notes = [
            f"Its file has {mebibytes(self.space.size)}, with {mebibytes(self.space.in_use)} in use, "
            f"and its quota is {mebibytes(self.space.quota)}."
        ]
        if self.least_gain:
            title += " if that pays"
            notes.append(f"It pays if the compaction leaves {mebibytes(self.least_gain)} unused.")
        return Summary("defragment", title, [self.host], reversible=False, notes=notes, major=True)

    def perform(self, run: Run) -> None:
        request = DefragmentMember(self.revision, self.least_gain, run.leader().timeout)
        run.say(f"etcd on {self.host} is {run.ask(self.host, request)}.")
