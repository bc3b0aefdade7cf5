"""The one runner: it locks, guards, stops, undoes and reports, and knows no component."""

from collections.abc import Callable, Iterator, Sequence

from ...module_utils.apply.guards import ReleaseLock, RequireHealthyControlPlane, TakeLock
from ...module_utils.findings import WARNING, Finding, Refusal, explained
from ..model.located import listing
from .plan import Guard, Procedure, Step
from .run import Run

# For a cluster that was found well a moment ago.
_SHORT_PATIENCE = 30


def enforce(run: Run, step: Step, after: bool = False) -> None:
    """A step's guard. It also renews the lock."""
    if step.guard is Guard.OFFLINE:
        return
    leader = run.leader(step.lock_seconds)
    run.progress.locked = True
    if step.guard is Guard.LOCK:
        run.ask_leader(TakeLock(leader))
    elif after:
        run.ask_leader(RequireHealthyControlPlane(leader, step.excused_after, leader.timeout))
    else:
        run.ask_leader(
            RequireHealthyControlPlane(
                leader, step.excused_before, min(leader.timeout, _SHORT_PATIENCE)
            )
        )


def release(run: Run) -> None:
    """The lock of another run is left alone."""
    if run.progress.locked:
        run.ask_leader(ReleaseLock(run.leader()))
        run.progress.locked = False


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


class _Clock:
    def __init__(self, run: Run) -> None:
        self._say = run.say
        self._now = run.controller.monotonic
        self._began = self._now()
        self._done = 0
        self._total = sum(summary.major for summary in run.plan.summaries)

    def announce(self, title: str) -> None:
        line = f"[{self._done + 1}/{self._total}] {title}"
        spent = self._now() - self._began
        if self._done:
            left = spent / self._done * (self._total - self._done)
            line += f" ({_duration(spent)} so far, about {_duration(left)} left)"
        self._done += 1
        self._say(line)


def _perform(run: Run, steps: Sequence[Step], begun: list[Step], clock: _Clock) -> None:
    check = run.plan.health_check if any(step.checked for step in steps) else None
    # A check that fails because a node is down must not stop the run that mends that node.
    if check and not any(step.excused_before for step in steps):
        check.before()
    just_guarded = False
    for step in steps:
        if (summary := step.describe()) and summary.major:
            clock.announce(summary.title)
        if not just_guarded or step.lock_seconds:
            enforce(run, step)
        begun.append(step)
        step.perform(run)
        if just_guarded := step.guard is Guard.HEALTHY:
            enforce(run, step, after=True)
        step.confirm(run)
        if summary:
            run.progress.done.append(summary)
        if check and summary and step.checked and not step.excused_after:
            check.after([run.plan.hosts[host] for host in summary.hosts])
            just_guarded = False


def _states(run: Run, steps: Sequence[Step]) -> Iterator[str]:
    """Hosts that are in the same state share a line."""
    hosts: dict[str, dict[str, list[str]]] = {}
    for host, component, state in (entry for step in steps for entry in step.states(run)):
        hosts.setdefault(host, {}).setdefault(state or "old", []).append(component)
    lines: dict[str, list[str]] = {}
    for host, by_state in hosts.items():
        parts = [
            f"{state} ({listing(dict.fromkeys(names), 9)})" for state, names in by_state.items()
        ]
        lines.setdefault("unchanged" if set(by_state) == {"old"} else "; ".join(parts), []).append(
            host
        )
    if set(lines) == {"unchanged"}:
        yield "The change has not begun: every node is as it was."
    elif lines:
        yield "The change has stopped. The nodes' settings:"
        yield from (f"  {', '.join(names)}: {text}" for text, names in lines.items())


def _as_refusal(error: Exception) -> Refusal:
    """A host's faults arrive as refusals, so any other is the controller's."""
    if isinstance(error, OSError):
        return Refusal(f"On the controller: {error}")
    return error if isinstance(error, Refusal) else Refusal(explained(error))


def _stop(run: Run, procedure: Procedure, begun: list[Step], fault: Refusal) -> Refusal:
    """Undo all that can be, and say how things stand."""
    lines = [str(fault) if procedure.advice else fault.cause]

    def attempt(what: str, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            lines.append(f"{what}: {_as_refusal(error)}")

    for step in reversed(begun):
        attempt("On the way back", lambda step=step: step.undo(run, fault))  # type: ignore[misc]
    attempt("The lock stays until it expires", lambda: release(run))
    lines += _states(run, procedure.steps)
    if run.progress.snapshot:
        lines.append(
            f"The snapshot of etcd from before is {run.progress.snapshot} on {run.plan.leader_host}."
        )
    return Refusal("\n".join(lines), procedure.advice or fault.fix, fault.findings)


def _release_or_warn(run: Run, is_last: bool) -> None:
    """The change is made by now, and must still be checked. Each later procedure tries again."""
    try:
        release(run)
    except Refusal as refusal:
        if is_last:
            message = f"The lock could not be released, and stays until it expires: {refusal.cause}"
            fix = "a run from this controller takes it over at once"
            run.say(str(Finding("cluster-locked", WARNING, "lock", message, fix)))


def carry_out(run: Run) -> None:
    """The first fault ends the plan. Its Refusal says truly what each node has then."""
    clock = _Clock(run)
    procedures = run.plan.procedures
    for number, procedure in enumerate(procedures, 1):
        begun: list[Step] = []
        try:
            _perform(run, procedure.steps, begun, clock)
        except Exception as error:
            raise _stop(run, procedure, begun, _as_refusal(error)) from error
        if all(
            step.guard is Guard.OFFLINE for later in procedures[number:] for step in later.steps
        ):
            _release_or_warn(run, is_last=number == len(procedures))
