"""Give a host the inventory's settings of containerd."""

from typing import Any

from ..module_utils.outcome import Result
from ..plugin_utils.features.preparation import containerd
from ..plugin_utils.glue.action import Action


class ActionModule(Action):
    converges_host = True

    def act(self, **_: Any) -> Result:
        return containerd.prepare(self.as_target())
