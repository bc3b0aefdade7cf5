"""Draining and rebooting a batch of nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ....module_utils.apply import guards
from ....module_utils.features import reboot
from ....module_utils.findings import Refusal
from ...engine import runner
from ...engine.plan import Guard, NodeState, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from ...rolling.drain import drain

_SPARED = "needed no reboot"
_AWAY = "told to reboot, and not back"
_BACK = "rebooted, and not well"
_FAILED = "its maintenance command has failed"
_UNWELL = "not rebooted, and not well"
_DONE = "rebooted"
_POLL = 3


class Rebooting(NamedTuple):
    """What one host is to do, and to show afterwards."""

    maintenance: reboot.Maintain | None
    always: bool
    # Seconds until it must answer again.
    patience: int
    proof: reboot.ProveBoot
    kubelet_gates: Mapping[str, bool]
    was_ready: bool


@dataclass
class RebootBatch(Step):
    nodes: Mapping[str, Rebooting]
    drain: Sequence[str] = ()
    guard: Guard = Guard.LOCK
    lock_seconds: int = 0
    checked: bool = True
    # How each host is, in the words of the report.
    _states: dict[str, str] = field(default_factory=dict, init=False)
    # What the leader must still see of the hosts that are back.
    _back: dict[str, reboot.AwaitResidents] = field(default_factory=dict, init=False)

    def describe(self) -> Summary:
        hosts = list(self.nodes)
        maintained = [n for n in self.nodes.values() if n.maintenance]
        title = f"Drain and reboot {listing(hosts)}"
        if not all(node.always for node in maintained):
            title = f"Drain {listing(hosts)}, and reboot where that is needed"
        notes = ["lockstep_maintenance_command runs after the drain."] if maintained else []
        return Summary("reboot", title, hosts, reversible=False, notes=notes, major=True)

    def _await_new_boot(self, run: Run, host: str, old: reboot.Boot) -> None:
        patience = self.nodes[host].patience
        deadline = run.controller.monotonic() + patience
        why = ""
        while run.controller.monotonic() < deadline:
            # A connection that the host has not closed would hang for good.
            run.hang_up(host)
            run.controller.sleep(_POLL)
            try:
                if run.ask(host, reboot.ReadBoot()).id != old.id:
                    return
                why = "It still has its old boot id."
            except Refusal as refusal:
                why = refusal.cause
        fix = "look at its console. It stays cordoned until a later run finds it well"
        raise Refusal(f"The host is not back after {patience} s. {why}", fix)

    def _reboot(self, run: Run, host: str, residents: list[str]) -> None:
        own = self.nodes[host]
        states = self._states
        if own.maintenance:
            states[host] = _FAILED
            run.ask(host, own.maintenance)
        states[host] = _UNWELL
        boot = run.ask(host, reboot.ReadBoot(ask_if_due=not own.always))
        if not own.always and boot.due is False:
            run.ask(host, replace(own.proof, since=boot.now))
            states[host] = _SPARED
            run.say(f"{host} needs no reboot.")
            return
        states[host] = _AWAY
        run.ask(host, reboot.Reboot())
        self._await_new_boot(run, host, boot)
        states[host] = _BACK
        run.ask(host, replace(own.proof, since=boot.now))
        self._back[host] = reboot.AwaitResidents(
            run.leader(), run.plan.hosts[host], residents, boot.now
        )

    def perform(self, run: Run) -> None:
        nodes = {host: run.plan.hosts[host] for host in self.nodes}
        drain(run, nodes)
        residents = {
            host: run.ask_leader(reboot.ListResidents(run.leader(), node))
            for host, node in nodes.items()
        }
        runner.enforce(run, self)
        run.on_each(lambda host: self._reboot(run, host, residents[host]), list(nodes), len(nodes))

    def _prove(self, run: Run, host: str) -> None:
        own = self.nodes[host]
        back = self._back.pop(host)
        kubelet = guards.NewKubelet(back.since, own.was_ready, own.kubelet_gates)
        run.ask_leader(guards.ConfirmKubelets(run.leader(), {back.node: kubelet}))
        run.ask_leader(back)
        self._states[host] = _DONE

    def _uncordon(self, run: Run) -> None:
        """A node that is not known to be well stays cordoned."""
        well = [h for h in self.nodes if self._states.get(h) in (None, _SPARED, _DONE)]
        if well:
            run.ask_leader(guards.Uncordon(run.leader(), [run.plan.hosts[host] for host in well]))

    def confirm(self, run: Run) -> None:
        for host in [host for host in self.nodes if host in self._back]:
            self._prove(run, host)
        self._uncordon(run)
        run.ask_leader(guards.AwaitOwners(run.leader(), [run.plan.hosts[h] for h in self.nodes]))

    def undo(self, run: Run, fault: Refusal) -> None:
        """Prove and uncordon the nodes of the batch that are back, each whatever becomes of the others."""
        back = [host for host in self.nodes if host in self._back]
        try:
            run.on_each(lambda host: self._prove(run, host), back, at_once=1)
        finally:
            self._uncordon(run)

    def states(self, run: Run) -> Iterator[NodeState]:
        return (NodeState(host, "the host", self._states.get(host)) for host in self.nodes)
