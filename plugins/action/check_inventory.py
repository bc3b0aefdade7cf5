"""Check the whole inventory, and report all of its faults together."""

from typing import Any

from ..module_utils.findings import Refusal
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.glue.inventory import CLUSTER, KERNEL


class ActionModule(Action):
    _VALID_ARGS = frozenset({"scope"})
    _requires_connection = False

    def act(self, scope: str = CLUSTER, **_: Any) -> Result:
        if scope not in (CLUSTER, KERNEL):
            raise Refusal(f"There is no scope {scope}.", f"write {CLUSTER} or {KERNEL}")
        self.scope = scope
        return self.report(self.inventory_findings)
