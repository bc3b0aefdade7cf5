"""Decide what a playbook will do. Its findings wait for check_hosts, so that all come together."""

from typing import Any

from ..module_utils.observe.inspection import Inspect, Inspection
from ..module_utils.observe.survey import Generate
from ..module_utils.serving import Rehearse
from ..plugin_utils.glue.action import Result, Secrets
from ..plugin_utils.glue.run import Asked, Outside, RunAction
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.preflight import hosts as host_checks
from ..plugin_utils.preflight import layout as layouts
from ..plugin_utils.procedures import planners
from ..plugin_utils.procedures import site as procedure


class ActionModule(RunAction):
    _requires_connection = False

    def _lay_out(self) -> None:
        hosts = {name: self.node(name) for name in (*self.cluster.control_plane, *self.selected)}
        facts = {name: found for name in hosts if (found := self.facts(name))}
        for name, found in host_checks.adopted(self.cluster, hosts, facts).items():
            facts[name] = found
            self.store.save(found, name)
        layout = planners.lay_out(self.playbook, self.cluster, hosts, facts, set(self.selected))
        self.store.save(layout)
        workers = (
            str(name) for name in self.variables["groups"].get(NODE_GROUP, ()) if name not in hosts
        )
        self.store.save(
            Outside([name for name in workers if layout.creating and self.node(name).live])
        )

    def act(self, **_: Any) -> Result:
        self.insist_on_one_batch()
        # It runs a second time once the hosts have answered its questions.
        if not self.store.has(layouts.Layout):
            self._lay_out()
        layout, site, planner = self.layout, self.site(), planners.BY_PLAYBOOK[self.playbook]
        self.store.save(Secrets(site.secrets()))
        self.store.save(draft := planner.draft(site))
        for name in layout.nodes:
            self.store.forget(Generate, name)
            self.store.forget(Rehearse, name)
        for name, request in (*draft.surveys.items(), *draft.rehearsals.items()):
            self.store.save(request, name)
        for name, requests in draft.questions.items():
            self.store.save(Asked(requests), name)
        asked = draft.asked
        self.store.forget(Inspect, layout.leader)
        if not self.store.has(Inspection) and (inspect := procedure.inspection(site)):
            self.store.save(inspect, layout.leader)
            asked = list(dict.fromkeys([layout.leader, *asked]))
        return {
            "changed": False,
            "leader": layout.leader,
            "creating": layout.creating,
            "offline": layout.offline,
            "new": layout.new,
            "joining": layout.joining,
            "unselected": [name for name in layout.nodes if name not in layout.selected],
            "witnesses": (self.store.load(Outside) or Outside([])).hosts,
            "adopted": layout.adopted,
            "surveys": asked,
            "tries": list(planner.tries),
            "restarting": list(draft.rehearsals),
            "changing": bool(draft.rehearsals)
            or any(s.kind == "configmaps" for s in draft.plan.summaries),
        }
