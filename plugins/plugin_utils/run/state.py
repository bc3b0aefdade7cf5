"""A run under way: its plan, its hosts, and how far it has got."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...module_utils.apply.guards import Leader
from ...module_utils.apply.job import JobResult
from ...module_utils.apply.reboot import AwaitResidents
from ...module_utils.findings import Finding, Refusal
from ...module_utils.machine import Machine
from ...module_utils.messages import Request
from ..preflight.backups import Vault
from . import holder
from .plan import Plan, Summary

_Answer = TypeVar("_Answer")


class Abandoned(BaseException):
    """The playbook has been killed, and this process of it must do nothing more."""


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


@dataclass
class Progress:
    done: list[Summary] = field(default_factory=list)
    locked: bool = False
    # By a job's id and its host.
    jobs: dict[tuple[str, str], JobResult] = field(default_factory=dict)
    # How each host's kube-proxy is, if it has been replaced.
    proxies: dict[str, str] = field(default_factory=dict)
    # How each host is that was to reboot, and what the leader must still see of those that are back.
    reboots: dict[str, str] = field(default_factory=dict)
    returns: dict[str, AwaitResidents] = field(default_factory=dict)
    snapshot: str = ""
    backup: str = ""
    # A service account's, from before any API server restarted.
    token: str = field(default="", repr=False)
    # The kubeconfig that nodes join with.
    discovery: str = field(default="", repr=False)
    # What is wrong with the pod network, and what its pods were seen to reach.
    network: list[Finding] = field(default_factory=list)
    traffic: str = ""
    verification: Verification | None = None


@dataclass
class Run:
    plan: Plan
    # Has a host serve a request. Any fault is a Refusal.
    send: Callable[[str, Request[Any]], Any]
    say: Callable[[str], None] = print
    progress: Progress = field(default_factory=Progress)
    # How many hosts are asked at one time, unless they are one batch.
    forks: int = 5
    # Ends the connection to a host, so that the next request makes a new one.
    hang_up: Callable[[str], object] = str
    # If the run has been given a password.
    vault: Vault | None = None
    # For the clock, and for what the controller runs itself.
    controller: Machine = field(default_factory=Machine)

    def leader(self, lock_seconds: int = 0) -> Leader:
        if not (leader := self.plan.leader):
            raise Refusal("This plan has no cluster to ask.")
        seconds = max(leader.claim.seconds, lock_seconds)
        return replace(leader, claim=replace(leader.claim, seconds=seconds))

    def ask(self, host: str, request: Request[_Answer]) -> _Answer:
        if holder.orphaned():
            raise Abandoned
        answer: _Answer = self.send(host, request)
        return answer

    def ask_leader(self, request: Request[_Answer]) -> _Answer:
        return self.ask(self.plan.leader_host, request)

    def side_by_side(
        self, job: Callable[[str], _Answer], hosts: list[str], at_once: int = 0
    ) -> tuple[dict[str, _Answer], dict[str, Refusal]]:
        """The answers and the faults. Every host has its turn, whatever becomes of the others."""
        answers = {}
        faults = {}

        def attempt(host: str) -> None:
            try:
                answers[host] = job(host)
            except Refusal as refusal:
                faults[host] = refusal

        self.controller.side_by_side(attempt, hosts, at_once or self.forks)
        return (
            {host: answers[host] for host in hosts if host in answers},
            {host: faults[host] for host in hosts if host in faults},
        )

    def on_each(
        self, job: Callable[[str], _Answer], hosts: list[str], at_once: int = 0
    ) -> dict[str, _Answer]:
        """Refuses with the faults of all hosts."""
        answers, faults = self.side_by_side(job, hosts, at_once)
        if faults:
            raise Refusal("\n".join(f"On {host}: {fault}" for host, fault in faults.items()))
        return answers
