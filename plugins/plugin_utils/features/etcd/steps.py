"""Steps for a cluster whose etcd is full, and so cannot give a run the lock."""

from dataclasses import dataclass

from ....module_utils.features.etcd import ClearNoSpace, RequireHealthyWithoutLock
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
    quota: int

    def describe(self) -> Summary:
        return Summary("clear-alarm", "Clear etcd's NOSPACE alarm", [self.host], major=True)

    def perform(self, run: Run) -> None:
        run.ask_leader(ClearNoSpace(self.quota))
