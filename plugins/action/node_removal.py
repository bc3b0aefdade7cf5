"""One item of the loop that carries out remove_node or reset."""

from typing import Any

from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.output import outcome


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"operation"})

    def act(self, operation: str = "", **_: Any) -> Result:
        result = self.operate(last=operation == "end")
        done = self.progress.done if result["changed"] else []
        if done:
            self.say("\n".join(outcome.changed(done)))
        return {**result, "changes": [summary.title for summary in done]}
