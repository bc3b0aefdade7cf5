"""Report all that was found on the hosts, and stop the play on an error."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..module_utils.apply.journal import UNFINISHED
from ..module_utils.findings import WARNING, Finding
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import Outside, RunAction
from ..plugin_utils.preflight import lifetime, ports
from ..plugin_utils.preflight.layout import outside_workers
from ..plugin_utils.procedures.drafting import Draft
from ..plugin_utils.steps import jobs


class ActionModule(RunAction):
    _requires_connection = False

    def _gaps(self) -> Iterator[Finding]:
        answering = set(self.selected)
        for name in self.variables["ansible_play_hosts_all"]:
            if name not in answering:
                message = "The host did not answer, so the plan leaves it out."
                yield Finding(
                    "unverified", WARNING, "host", message, "make it reachable", host=str(name)
                )
            elif (facts := self.facts(name)) and facts.files.job in UNFINISHED:
                message = "An earlier run's step is unfinished here. A real run ends it first, and then plans."
                yield Finding("unverified", WARNING, "host", message, "run site", host=str(name))

    def act(self, **_: Any) -> Result:
        layout, draft = self.layout, self.store.load(Draft)
        if not draft or draft.asked:
            return self.report(
                [*layout.findings, *jobs.unanswered(draft.asked if draft else ["the hosts"])]
            )
        findings = [*draft.plan.findings, *self._gaps()]
        if layout.leader:
            place = self.host.place("kubernetes_version")
            findings += lifetime.check(self.cluster.version.minor, place, datetime.now(UTC).date())
        for name in layout.nodes if layout.new else ():
            findings += ports.findings(
                layout, name, self.store.load(ports.PortTrial, name) or ports.PortTrial()
            )
        outside = (self.store.load(Outside) or Outside([])).hosts
        findings += outside_workers(layout, {name: self.facts(name) for name in outside})
        findings += jobs.judge(
            {name: self.store.load(jobs.Rehearsal, name) for name in draft.rehearsals}
        )
        result = self.report(findings)
        accepted = [Finding(**finding) for finding in result["findings"]]
        self.store.save(replace(draft, plan=replace(draft.plan, findings=accepted)))
        return result
