"""Give a control-plane host the files of haproxy and keepalived, or take them away."""

from typing import Any

from ..module_utils.outcome import Result
from ..plugin_utils.features.preparation import roles
from ..plugin_utils.glue import planned
from ..plugin_utils.glue.action import Action


class ActionModule(Action):
    converges_host = True

    def act(self, **_: Any) -> Result:
        if self.host.live:
            planned.require(self.store)
        return roles.virtual_address(self.as_target())
