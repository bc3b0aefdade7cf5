"""Set labels and taints, and wait for Ready. The runner does that now; this serves playbooks that call it."""

from typing import Any

from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.steps.cluster import AwaitReady, MarkNodes


class ActionModule(RunAction):
    def act(self, **_: Any) -> Result:
        return self.perform([*self.steps_of(MarkNodes), *self.steps_of(AwaitReady)])
