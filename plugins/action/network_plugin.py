"""Apply the network plugin. The runner does that now; this serves playbooks that call it."""

from typing import Any

from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.steps.cluster import ApplyNetwork


class ActionModule(RunAction):
    def act(self, **_: Any) -> Result:
        return self.perform(self.steps_of(ApplyNetwork))
