"""Make or delete the join token. The runner does that now; this serves playbooks that call it."""

from typing import Any

from ..module_utils.apply.guards import ReleaseLock, TakeLock
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.steps.membership import DeleteNodes, OfferToken, WithdrawToken


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"state"})

    def act(self, state: str = "present", **_: Any) -> Result:
        offers = self.steps_of(OfferToken)
        if self.checking or not offers:
            return {"changed": bool(offers), "changes": []}
        leader = self.current_run().leader(60 * offers[0].minutes)
        if state == "present":
            self.ask(TakeLock(leader))
            result = self.perform([*self.steps_of(DeleteNodes), *offers], keep=True)
        else:
            result = self.perform(self.steps_of(WithdrawToken))
            self.ask(ReleaseLock(leader))
        return {**result, "changed": True}
