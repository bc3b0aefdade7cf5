"""A run under way: its plan, its hosts, and how far it has got."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...module_utils.apply.guards import Leader
from ...module_utils.findings import Finding, Refusal
from ...module_utils.job.execution import JobResult
from ...module_utils.messages import Request
from . import lock_holder
from .hosts import Threads
from .plan import Plan, Summary, Verification
from .vault import Vault

_Answer = TypeVar("_Answer")


class Abandoned(BaseException):
    """The playbook has been killed, and this process of it must do nothing more."""


@dataclass
class Progress:
    done: list[Summary] = field(default_factory=list)
    locked: bool = False
    # By a job's id and its host.
    jobs: dict[tuple[str, str], JobResult] = field(default_factory=dict)
    # How each host's kube-proxy is, if it has been replaced.
    proxies: dict[str, str] = field(default_factory=dict)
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
class Run(Threads):
    plan: Plan
    # Has a host serve a request. Any fault is a Refusal.
    send: Callable[[str, Request[Any]], Any]
    say: Callable[[str], None] = print
    progress: Progress = field(default_factory=Progress)
    # Ends the connection to a host, so that the next request makes a new one.
    hang_up: Callable[[str], object] = str
    # If the run has been given a password.
    vault: Vault | None = None

    def leader(self, lock_seconds: int = 0) -> Leader:
        if not (leader := self.plan.leader):
            raise Refusal("This plan has no cluster to ask.")
        seconds = max(leader.claim.seconds, lock_seconds)
        return replace(leader, claim=replace(leader.claim, seconds=seconds))

    def ask(self, host: str, request: Request[_Answer]) -> _Answer:
        if lock_holder.orphaned():
            raise Abandoned
        answer: _Answer = self.send(host, request)
        return answer

    def ask_leader(self, request: Request[_Answer]) -> _Answer:
        return self.ask(self.plan.leader_host, request)
