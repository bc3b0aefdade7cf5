"""Decide how nodes leave the cluster, or how the whole cluster is taken down."""

from dataclasses import replace
from typing import Any

from ..module_utils.findings import Finding, Refusal
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import Answers, Asked, RunAction
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.preflight.hosts import adopted
from ..plugin_utils.procedures import remove, reset
from ..plugin_utils.procedures.drafting import Draft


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

    def _draft(self, whole: bool, answered: bool) -> Draft:
        concerned, cluster = self._concerned(whole), self.cluster
        workers = map(str, self.variables["groups"].get(NODE_GROUP, ()) if whole else ())
        hosts = {name: self.node(name) for name in (*concerned, *workers)}
        facts = {name: found for name in concerned if (found := self.facts(name))}
        facts |= adopted(cluster, hosts, facts)
        selected = set(map(str, self.variables["ansible_play_hosts_all"]))
        if whole:
            return Draft(reset.plan(cluster, hosts, facts, selected, self.host["confirm"]))
        stored = {name: self.store.load(Answers, name) for name in facts if answered}
        answers = {name: own.by_kind for name, own in stored.items() if own}
        return remove.draft(cluster, self.host["remove"], hosts, facts, selected, answers)

    def act(self, whole: bool = False, step: str = "plan", **_: Any) -> Result:
        self.insist_on_one_batch()
        if step == "hosts":
            return {"changed": False, "hosts": self._concerned(whole)}
        draft = self._draft(whole, answered=step != "questions")
        if step == "questions":
            for name, requests in draft.questions.items():
                self.store.save(Asked(requests), name)
            return {"changed": False, "hosts": draft.asked}
        plan = draft.plan
        result = self.report(plan.findings)
        plan = replace(plan, findings=[Finding(**finding) for finding in result["findings"]])
        return {**result, **self.publish(plan), "operations": self.operations(plan)}
