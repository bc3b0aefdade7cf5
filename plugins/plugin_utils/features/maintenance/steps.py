"""The steps with which a node's maintenance begins and ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....module_utils.apply import guards
from ....module_utils.features import maintenance
from ....module_utils.findings import Refusal, accept, refuse_errors
from ...cluster.health import IN_MAINTENANCE
from ...engine.plan import Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from ...rolling.drain import drain


@dataclass
class Hold(Step):
    host: str
    node: str
    # Empty for a node whose kubelet is silent, and so would end no pod.
    drain: Sequence[str]
    guard: Guard = Guard.LOCK

    def describe(self) -> Summary:
        title = f"{'Drain' if self.drain else 'Cordon'} {self.host}, and hold it for maintenance"
        return Summary("maintenance", title, [self.host], major=bool(self.drain))

    def _hold(self, run: Run) -> None:
        run.ask_leader(maintenance.HoldNode(run.leader(), self.node, self.host))

    def perform(self, run: Run) -> None:
        if self.drain:
            drain(run, {self.host: self.node})
            self._await_successors(run)
        self._hold(run)

    def _await_successors(self, run: Run) -> None:
        """A pod may have no other node. The drained one is held all the same."""
        try:
            run.ask_leader(guards.AwaitOwners(run.leader(), [self.node]))
        except Refusal as refusal:
            if not refusal.findings:
                raise
            self._hold(run)
            lines = [f"{self.host} is drained and held, but its pods do not all run elsewhere."]
            lines += (finding.message for finding in refusal.findings)
            fix = "give them a place, or end the maintenance. The next run does not wait for them"
            raise Refusal("\n".join(lines), fix, refusal.findings) from None

    def undo(self, run: Run, fault: Refusal) -> None:
        """A node that is held by now keeps its cordon."""
        run.ask_leader(guards.Uncordon(run.leader(), [self.node]))


@dataclass
class Release(Step):
    """It follows the last check, and goes by what that has found."""

    guard = Guard.LOCK
    hosts: Sequence[str]

    def describe(self) -> Summary:
        title = f"End the maintenance of {listing(self.hosts)}, and uncordon it"
        return Summary("maintenance", title, self.hosts)

    def perform(self, run: Run) -> None:
        checked = run.progress.verification
        outcome = f"{listing(self.hosts)} stays cordoned."
        if not checked:
            raise Refusal(f"The last check has not run. {outcome}")
        own = [finding for finding in checked.findings if finding.host in (None, *self.hosts)]
        refuse_errors(accept(own, run.leader().allowed), f"{checked.logs}\n{outcome}".strip())
        nodes = [run.plan.hosts[host] for host in self.hosts]
        run.ask_leader(maintenance.ReleaseNodes(run.leader(), nodes))
        rest = [finding for finding in checked.findings if finding.code != IN_MAINTENANCE]
        run.progress.verification = replace(checked, findings=rest)


@dataclass
class NoteMissedRenewal(Step):
    guard = Guard.LOCK
    nodes: Sequence[str]
    missed: bool

    def perform(self, run: Run) -> None:
        run.ask_leader(maintenance.NoteMissedRenewal(run.leader(), self.nodes, self.missed))
