"""The last check, for one host. The runner does that now; this serves playbooks that call it."""

from typing import Any

from ..module_utils.observe.facts import Reread
from ..module_utils.observe.inspection import Reinspect
from ..plugin_utils.compare import stale
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.model.config import KUBELET


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"kubelets"})

    def act(self, kubelets: bool = False, **_: Any) -> Result:
        site, name = self.site(), self.target.name
        if name not in site.layout.nodes or (self.checking and self.plan.summaries):
            return {"skipped": True, "msg": "The plan has not been carried out here."}
        own, patience = site.as_member(name), self.host["timeout"]
        found = []
        if not kubelets:
            reading = self.ask(Reread(own.components, patience))
            found += [
                (own, process)
                for component, process in reading.processes.items()
                if component != KUBELET
            ]
        if kubelets or name == site.layout.leader:
            members = {
                member.identity.name: member for member in map(site.as_member, site.layout.selected)
            }
            seen = self.ask(Reinspect(list(members), patience))
            found += [(members[node], process) for node, process in seen.kubelets.items()]
        return self.report(
            (f for member, process in found for f in stale.gate_findings(member, process)), ""
        )
