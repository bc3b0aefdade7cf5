"""Carry out the plan, and report."""

from dataclasses import replace

from ..module_utils.outcome import Result
from ..plugin_utils.engine import runner
from ..plugin_utils.engine.plan import Summary
from ..plugin_utils.engine.run import Progress, Run
from ..plugin_utils.features.preparation import planner as preparation
from ..plugin_utils.features.preparation.planner import HostChanges
from ..plugin_utils.glue import planned
from ..plugin_utils.glue.connections import ManyHostsAction
from ..plugin_utils.model.config import API_SERVER
from ..plugin_utils.output import outcome


class ActionModule(ManyHostsAction):
    def _prepared(self) -> list[Summary]:
        """Return what the roles before the runner have done."""
        noted = {name: self.store.load(HostChanges, name) for name in self.play_hosts}
        changes = {name: own for name, own in noted.items() if own}
        return list(preparation.summaries(changes, merged=True))

    def step_run(self) -> Result:
        made = planned.load(self.store)
        if self.checking or (made.idle and not self._prepared()):
            return {"changed": False}
        run = Run(
            made.plan,
            self.send,
            self.say,
            self.store.load(Progress) or Progress(),
            self.hang_up_on,
            self.vault,
            forks=self.forks,
            controller=self.controller,
        )
        done_before = len(run.progress.done)
        runner.carry_out(run)
        self.store.save(run.progress)
        self.store.save(replace(made, plan=replace(made.plan, procedures=())))
        return {"changed": len(run.progress.done) > done_before}

    def step_report(self) -> Result:
        made = planned.load(self.store)
        progress = self.store.load(Progress) or Progress()
        checked = progress.verification
        result = Result(changed=False, findings=[])
        lines = [] if self.checking else list(outcome.changed([*self._prepared(), *progress.done]))
        if checked:
            verdict = f"The cluster is not as it should be.\n{checked.logs}".strip()
            result = self.report(checked.findings, verdict)
        if checked and checked.ready:
            gates = self.cluster.config.gates(API_SERVER)
            lines += outcome.cluster(
                made.endpoint, made.kubeconfig, checked, gates, progress.traffic
            )
            lines += outcome.left_out(self.play_hosts, checked)
        if lines:
            self.say("\n".join(lines))
        return result | {"snapshot": progress.snapshot, "backup": progress.backup}
