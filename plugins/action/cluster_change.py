"""One operation of a change to a running cluster."""

import functools
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ..module_utils.findings import Finding, Refusal
from ..plugin_utils.compare.model import Member
from ..plugin_utils.glue.action import Action, ModuleFailed, Result
from ..plugin_utils.inventory.reader import plain
from ..plugin_utils.output import plan as wording
from ..plugin_utils.run.rolling import Progress, Roll


class ActionModule(Action):
    _VALID_ARGS = frozenset({"operation", "step"})

    def _member(self, name: str) -> Member:
        node = self.plan.nodes[name]
        return Member(self.node(name), node.identity, node.mode, self.store.get("facts", name))

    def _operate(self, operation: str, details: Mapping[str, Any]) -> Result:
        """A host that is lost is a fault like any other: the lock and the ConfigMaps still need care."""
        try:
            return dict(
                plain(self.call("cluster_change", {"operation": operation, "details": details}))
            )
        except ModuleFailed as failure:
            result = plain(failure.args[0])
            findings = [Finding(**finding) for finding in result.get("findings", ())]
            raise Refusal(str(result.get("msg")), findings=findings) from None
        except AnsibleConnectionFailure as error:
            raise Refusal(f"{self.target.name} does not answer: {error}") from None

    def _ask(self, operation: str) -> Result:
        name = self.target.name
        answer = self._operate(operation, self.store.get("request", operation, name))
        if operation == "survey":
            self.store.put(
                "facts", name, value=self.store.get("facts", name) | {"survey": answer["survey"]}
            )
        else:
            self.store.put("verdicts", name, value=answer["verdicts"])
        return {"changed": False}

    def act(self, operation: str = "", step: Any = -1, **_: Any) -> Result:
        if operation in ("survey", "rehearse"):
            return self._ask(operation)
        progress = self.store.get("progress") or Progress()
        plan, minor = self.plan, self.cluster.version.minor
        roll = Roll(self.store.get("change"), plan, minor, functools.cache(self._member), progress)
        if operation == "show":
            Display().display("\n".join(wording.plan(minor, roll.change, roll.needs_snapshot)))
            diff = {"diff": wording.diff(roll.change)} if self._task.diff else {}
            return {
                "changed": True,
                "operations": [] if self._task.check_mode else roll.operations(),
                **diff,
            }
        if operation == "report":
            roll.refuse_unless_ended()
            return {"changed": False, "snapshot": progress.snapshot}
        result = roll.perform(operation, int(step), self.target.name, self._operate)
        self.store.put("progress", value=progress)
        return result
