"""Check the whole inventory, and report all of its faults together."""

from typing import Any

from ..module_utils.findings import Refusal
from ..module_utils.outcome import Result
from ..plugin_utils.glue.action import Action
from ..plugin_utils.glue.inventory import CLUSTER, KERNEL

_STATED = "stated"


class ActionModule(Action):
    _VALID_ARGS = frozenset({"scope"})
    _requires_connection = False

    def act(self, scope: str = CLUSTER, **_: Any) -> Result:
        if scope == _STATED:
            # With no host at all, the check must fail.
            has_cluster = not self.variables["groups"]["all"] or self.nodes_have(
                "kubernetes_version"
            )
            scope = (
                CLUSTER
                if has_cluster or "lockstep_kubernetes_version" in self.variables
                else KERNEL
            )
        if scope not in (CLUSTER, KERNEL):
            raise Refusal(f"There is no scope {scope}.", f"write {CLUSTER}, {KERNEL} or {_STATED}")
        self.scope = scope
        return self.report(self.inventory_findings)
