"""The operations on the whole cluster: ask, plan, carry out, and report."""

from dataclasses import replace
from typing import Any

from ..module_utils.apply.supplies import FindSupplies
from ..module_utils.findings import WARNING, Refusal, accept, errors
from ..module_utils.observe.inspection import Inspect
from ..module_utils.observe.survey import Generate
from ..module_utils.serving import Rehearse
from ..plugin_utils.compare import endpoint
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import Answers, Asked, RunAction
from ..plugin_utils.model.config import API_SERVER
from ..plugin_utils.output import outcome
from ..plugin_utils.procedures import reboot
from ..plugin_utils.procedures.drafting import Draft
from ..plugin_utils.run.plan import Plan
from ..plugin_utils.steps.jobs import Rehearsal


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"operation"})

    def _survey(self) -> Result:
        name = self.target.name
        if (request := self.store.load(Generate, name)) and (facts := self.facts(name)):
            survey = self.ask_delegate(replace(request, keep=not self.checking))
            self.store.save(replace(facts, files=replace(facts.files, survey=survey)), name)
        if asked := self.store.load(Asked, name):
            requests = (
                replace(request, keep=not self.checking)
                if isinstance(request, FindSupplies)
                else request
                for request in asked.requests
            )
            self.store.save(Answers({type(r): self.ask_delegate(r) for r in requests}), name)
        if inspect := self.store.load(Inspect, name):
            self.store.save(self.ask_delegate(inspect))
        return {"changed": False}

    def _rehearse(self) -> Result:
        if request := self.store.load(Rehearse, self.target.name):
            self.store.save(Rehearsal(self.ask_delegate(request)), self.target.name)
        return {"changed": False}

    def _plan(self) -> Result:
        draft = self.from_preflight(Draft)
        if self.playbook == reboot.PLAYBOOK:
            self.report(reboot.unprepared(self.preparations(done=False)))
        findings = [*self.inventory_findings, *draft.plan.findings]
        self.show(findings)
        unwell = []
        if draft.verification:
            # Only the end of the run fails on these, since a component may be just starting.
            unwell = errors(accept(draft.verification.findings, self.host["allow"]))
            findings += [replace(finding, severity=WARNING) for finding in unwell]
        plan = replace(draft.plan, findings=findings, preparations=self.preparations(done=False))
        self.store.save(replace(self.progress, verification=draft.verification))
        return self.publish(plan, bool(unwell))

    def _show(self) -> Result:
        result = {"changed": False} if self.store.has(Plan) else self._plan()
        plan, seen = self.plan, self.progress.verification
        # The processes were read a moment ago. They are read again only if anything may have moved.
        all_ready = seen and (all(seen.ready.values()) or not self.layout.manifests)
        settled = seen and all_ready and not errors(accept(seen.findings, self.host["allow"]))
        idle = (
            settled
            and not self.preparations(done=True)
            and not any(s.describe() for s in plan.steps)
        )
        return {**result, "operations": [] if idle else self.operations(plan)}

    def _report(self) -> Result:
        progress, layout = self.progress, self.layout
        result = Result(changed=False, findings=[])
        if found := progress.verification:
            result = self.report(
                found.findings, f"The cluster is not as it should be.\n{found.logs}".strip()
            )
        lines = (
            []
            if self.checking
            else list(outcome.changed([*self.preparations(done=True), *progress.done]))
        )
        if found:
            gates = self.cluster.config.gates(API_SERVER)
            lines += outcome.cluster(
                endpoint.url(layout, self.cluster.endpoint),
                layout.kubeconfig,
                found,
                gates,
                progress.traffic,
            )
            lines += outcome.left_out(self.variables["ansible_play_hosts_all"], found)
        if lines:
            self.say("\n".join(lines))
        return {**result, "snapshot": progress.snapshot, "backup": progress.backup}

    def act(self, operation: str = "", **_: Any) -> Result:
        if operation in ("begin", "end"):
            return self.operate(last=operation == "end")
        operations = {
            "survey": self._survey,
            "rehearse": self._rehearse,
            "plan": self._plan,
            "show": self._show,
            "report": self._report,
        }
        if operation not in operations:
            raise Refusal(
                f"There is no operation {operation!r}.", f"write one of {', '.join(operations)}"
            )
        return operations[operation]()
