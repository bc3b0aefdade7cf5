"""A plan, and what a step must be able to do. The text, the diff and the JSON are views of a plan."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils.findings import Finding, Refusal
from .health_check import HealthCheck

if TYPE_CHECKING:
    from ...module_utils.apply.guards import Leader
    from .run import Run


class Change(NamedTuple):
    component: str
    setting: str
    before: str | None = None
    after: str | None = None


class FileChange(NamedTuple):
    path: str
    before: str | None
    after: str | None
    # Empty for a ConfigMap.
    host: str = ""


@dataclass(frozen=True)
class Summary:
    """A step as people and programs see it."""

    kind: str
    title: str
    hosts: Sequence[str]
    restarts: Sequence[str] = ()
    reversible: bool = True
    changes: Sequence[Change] = ()
    notes: Sequence[str] = ()
    files: Sequence[FileChange] = ()
    # It takes time: it has a number in the plan, and a line of progress.
    major: bool = False
    # The workloads that its drain would evict now.
    evicts: Sequence[str] = ()


class Guard(Enum):
    # It writes nothing to the API, or no API can take a lock. The node's own file locks keep other runs away.
    OFFLINE = "offline"
    # The run holds the cluster's lock.
    LOCK = "lock"
    # And every API server is ready and etcd whole, before the step and after it.
    HEALTHY = "whole"


class NodeState(NamedTuple):
    host: str
    component: str
    # As a report words it. None if the step has not touched the component.
    state: str | None


class Step:
    """Its hosts and its order are fixed when the plan is made."""

    # There is no default, so that no step writes to the API without the lock by oversight.
    guard: Guard
    # The user's health check must pass after it.
    checked: bool = False
    # Nodes that are known to be down, and that the guard passes over before and after the step.
    excused_before: Sequence[str] = ()
    excused_after: Sequence[str] = ()
    # An etcd that is full takes writes again after it.
    clears_alarms: bool = False
    # How long the lock must last, if that is longer than for a restart.
    lock_seconds: int = 0
    # The hosts that it drains, and what the check of the plan has found on them.
    drain: Sequence[str] = ()
    evicts: Sequence[str] = ()

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "guard"):
            raise TypeError(f"The step {cls.__name__} must name its guard.")

    def describe(self) -> Summary | None:
        """None for a step that only serves another, or only reads."""
        return None

    def perform(self, run: "Run") -> None:
        """A fault is a Refusal."""
        raise NotImplementedError

    def confirm(self, run: "Run") -> None:
        """What follows once the guard has found the cluster well again."""

    def undo(self, run: "Run", fault: Refusal) -> None:
        """After a fault in this step or a later one of its procedure, the last step first."""

    def states(self, run: "Run") -> Iterator[NodeState]:
        """For the report of a run that has stopped."""
        return iter(())


@dataclass(frozen=True)
class Verification:
    """What the last check has read from the running system."""

    findings: list[Finding]
    logs: str
    processes: int
    # Whether each of the run's nodes is Ready.
    ready: Mapping[str, bool]
    # How many API servers have accepted a token from before the run.
    token_accepted: int = 0


class Procedure(NamedTuple):
    """A fault undoes the steps of its own procedure, and none of an earlier one."""

    steps: Sequence[Step]
    # What to do after a fault.
    advice: str = ""


@dataclass(frozen=True)
class Plan:
    playbook: str
    procedures: Sequence[Procedure] = ()
    findings: Sequence[Finding] = ()
    # The host that speaks to the API, and how.
    leader_host: str = ""
    leader: "Leader | None" = None
    # The hosts that the runner must reach, with their nodes' names.
    hosts: Mapping[str, str] = field(default_factory=dict)
    health_check: HealthCheck | None = None
    # What the roles before the runner will do, each host for itself.
    preparations: Sequence[Summary] = ()
    # The disruption budgets whose pods a drain may stop.
    may_stop: Sequence[str] = ()
    # The last check on the facts as they are, if no step is to restart or join anything.
    verification: Verification | None = None
    # The playbook carries it out before its roles, and then plans again.
    is_preliminary: bool = False

    def with_findings(self, findings: Iterable[Finding]) -> "Plan":
        return replace(self, findings=[*self.findings, *findings])

    @property
    def steps(self) -> list[Step]:
        return [step for procedure in self.procedures for step in procedure.steps]

    @property
    def summaries(self) -> list[Summary]:
        described = [(step.describe(), step.evicts) for step in self.steps]
        own = [replace(summary, evicts=evicts) for summary, evicts in described if summary]
        return [*self.preparations, *own]
