"""How planners and steps reach the hosts of a run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...module_utils.findings import Finding, Refusal
from ...module_utils.machine import Machine
from ...module_utils.messages import Convergence, Question
from ...module_utils.outcome import Result

_Answer = TypeVar("_Answer")


class Unreachable(Refusal):
    """A host is down, or has not answered in time."""


def succeeded(result: Result) -> Result:
    """Return a module's result, or raise its failure."""
    if result.get("failed"):
        cause = f"{result.get('msg')} {(result.get('module_stderr') or '')[-500:]}".strip()
        raise Refusal(cause, findings=[Finding(**own) for own in result.get("findings") or ()])
    return result


@dataclass(kw_only=True)
class Threads:
    """Does a job for several hosts at the same time."""

    # How many hosts are asked at one time, unless they are one batch.
    forks: int = 5
    # For the clock, and for what the controller runs itself.
    controller: Machine = field(default_factory=Machine)

    def side_by_side(
        self, job: Callable[[str], _Answer], hosts: Iterable[str], at_once: int = 0
    ) -> tuple[dict[str, _Answer], dict[str, Refusal]]:
        """Return the answers and the faults. Every host has its turn, whatever becomes of the others."""
        names = list(hosts)
        answers = {}
        faults = {}

        def attempt(host: str) -> None:
            try:
                answers[host] = job(host)
            except Refusal as refusal:
                faults[host] = refusal

        self.controller.side_by_side(attempt, names, at_once or self.forks)
        return (
            {host: answers[host] for host in names if host in answers},
            {host: faults[host] for host in names if host in faults},
        )

    def on_each(
        self, job: Callable[[str], _Answer], hosts: Iterable[str], at_once: int = 0
    ) -> dict[str, _Answer]:
        """Return the answers, or refuse with the faults of all hosts."""
        answers, faults = self.side_by_side(job, hosts, at_once)
        if faults:
            raise self._refusal(faults)
        return answers

    def _refusal(self, faults: Mapping[str, Refusal]) -> Refusal:
        return Refusal("\n".join(f"On {host}: {fault}" for host, fault in faults.items()))


@dataclass
class Asker(Threads):
    """A planner's way to the hosts. It takes only what changes nothing. Any fault is a Refusal."""

    send: Callable[[str, Question[Any]], Any]
    # Returns what a host would do to reach a state.
    dry_run: Callable[[str, Convergence], Result]
    # Whether a question may leave a cache on its host. False in check mode.
    may_keep: bool = False

    def ask(self, host: str, question: Question[_Answer]) -> _Answer:
        return self.ask_each({host: question})[host]

    def ask_each(self, questions: Mapping[str, Question[_Answer]]) -> dict[str, _Answer]:
        """Put each host's question to it, side by side."""
        return self.on_each(lambda host: self.send(host, questions[host]), questions)

    def _refusal(self, faults: Mapping[str, Refusal]) -> Refusal:
        findings = [finding for fault in faults.values() for finding in fault.findings]
        return Refusal(super()._refusal(faults).cause, findings=findings)
