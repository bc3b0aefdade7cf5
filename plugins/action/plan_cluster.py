"""Decide what a playbook will do. Its findings wait for check_hosts, so that all come together."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..module_utils.findings import Refusal, refuse_errors
from ..module_utils.observe.facts import NodeFacts
from ..module_utils.observe.inspection import Inspect, Inspection
from ..module_utils.observe.survey import Generate
from ..module_utils.serving import Rehearse
from ..plugin_utils.glue.action import Result, Secrets
from ..plugin_utils.glue.run import Asked, Outside, RunAction
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.model.located import Place
from ..plugin_utils.preflight import backups
from ..plugin_utils.preflight import hosts as host_checks
from ..plugin_utils.preflight import layout as layouts
from ..plugin_utils.procedures import planners, restore
from ..plugin_utils.procedures import site as procedure
from ..plugin_utils.procedures.restore import snapshots


class ActionModule(RunAction):
    _requires_connection = False

    def _archive(self, facts: Mapping[str, NodeFacts]) -> backups.Opened | None:
        if self.playbook != restore.PLAYBOOK:
            return None
        place, name = self.host.place("restore"), self.path_in("restore")
        try:
            if not name:
                raise Refusal("No archive is named.", "add -e lockstep_restore=FILE")
            source = backups.Source(name, self.path_in("backup_identity"))
            open_snapshot = partial(snapshots.as_archive, self.cluster, facts)
            opened = backups.open_archive(source, self.vault, open_snapshot)
        except Refusal as refusal:
            place = Place("", name) if name else place
            refuse_errors([place.error(backups.CODE, "archive", refusal.cause, refusal.fix)])
            raise
        self.store.save(opened)
        return opened

    def _lay_out(self) -> None:
        hosts = {name: self.node(name) for name in (*self.cluster.control_plane, *self.selected)}
        facts = {name: found for name in hosts if (found := self.facts(name))}
        for name, found in host_checks.adopted(self.cluster, hosts, facts).items():
            facts[name] = found
            self.store.save(found, name)
        layout = planners.lay_out(
            self.playbook, self.cluster, hosts, facts, set(self.selected), self._archive(facts)
        )
        self.store.save(layout)
        # For the tasks of one host, whose work must not grow with the cluster.
        for name in hosts:
            self.store.forget(layouts.Seat, name)
        for name, seat in layout.nodes.items():
            self.store.save(seat, name)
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
        inspect = planner.inspects and not self.store.has(Inspection) and procedure.inspection(site)
        if inspect:
            self.store.save(inspect, layout.leader)
            asked = list(dict.fromkeys([layout.leader, *asked]))
        return {
            "changed": False,
            "offline": layout.offline,
            "new": layout.new,
            "unselected": [name for name in layout.nodes if name not in layout.selected],
            "witnesses": (self.store.load(Outside) or Outside([])).hosts,
            "surveys": asked,
            "tries": list(planner.tries),
            "spared": [name for name in self.selected if site.archive and name not in layout.new],
            "restarting": list(draft.rehearsals),
        }
