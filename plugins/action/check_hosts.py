"""Report all that was found on the hosts, and stop the play on an error."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.preflight.layout import port_findings, witnesses
from ..plugin_utils.run import jobs


class ActionModule(Action):
    _requires_connection = False

    def act(self, **_: Any) -> Result:
        findings = list(self.plan.findings)
        for name in self.plan.nodes:
            taken, blocked = (self.store.get(kind, name) or () for kind in ("taken", "blocked"))
            findings += port_findings(self.plan, name, taken, blocked)
        if outside := self.store.get("witnesses"):
            findings += witnesses(self.plan, {n: self.store.get("facts", n) for n in outside})
        verdicts = {
            name: self.store.get("verdicts", name) for name in self.store.get("rehearsing") or ()
        }
        return self.report([*findings, *jobs.judge(verdicts)])
