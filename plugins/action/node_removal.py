"""One item of the loop that carries out remove_node or reset."""

from typing import Any

from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.output import outcome


class ActionModule(RunAction):
    _VALID_ARGS = frozenset({"step"})

    def act(self, step: Any = 0, **_: Any) -> Result:
        result = self.operate(last=int(step) < 0)
        done = self.progress.done if result["changed"] else []
        if done:
            self.say("\n".join(outcome.changed(done)))
        return {**result, "changes": [summary.title for summary in done]}
