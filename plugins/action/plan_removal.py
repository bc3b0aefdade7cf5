"""Decide how nodes leave the cluster, or how the whole cluster is taken down."""

from dataclasses import replace
from typing import Any

from ..module_utils.findings import Finding, Refusal
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.preflight.hosts import adopted
from ..plugin_utils.procedures import remove, reset
from ..plugin_utils.run.plan import Plan


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"whole", "step"})
    _requires_connection = False

    def _concerned(self, whole: bool) -> list[str]:
        """The control plane, and the workers that are to go. A node's name may not be its host's."""
        names = self.host["remove"]
        if not (whole or names):
            raise Refusal("No node is named.", "add -e lockstep_remove=NAME[,NAME]")
        in_play, groups = self.variables["ansible_play_hosts_all"], self.variables["groups"]
        workers = [str(name) for name in groups.get(NODE_GROUP, ()) if name in in_play]
        if not whole and set(names) <= {*workers, *self.cluster.control_plane}:
            workers = [name for name in workers if name in names]
        return list(dict.fromkeys([*self.cluster.control_plane, *workers]))

    def _plan(self, whole: bool) -> Plan:
        concerned, cluster = self._concerned(whole), self.cluster
        workers = map(str, self.variables["groups"].get(NODE_GROUP, ()) if whole else ())
        hosts = {name: self.node(name) for name in (*concerned, *workers)}
        facts = {name: found for name in concerned if (found := self.facts(name))}
        facts |= adopted(cluster, hosts, facts)
        selected = set(map(str, self.variables["ansible_play_hosts_all"]))
        if whole:
            return reset.plan(cluster, hosts, facts, selected, self.host["confirm"])
        return remove.plan(cluster, self.host["remove"], hosts, facts, selected)

    def act(self, whole: bool = False, step: str = "plan", **_: Any) -> Result:
        self.insist_on_one_batch()
        if step == "hosts":
            return {"changed": False, "hosts": self._concerned(whole)}
        plan = self._plan(whole)
        result = self.report(plan.findings)
        plan = replace(plan, findings=[Finding(**finding) for finding in result["findings"]])
        return {**result, **self.publish(plan), "operations": self.operations(plan)}
