"""Give a host the inventory's packages."""

from typing import Any

from ..module_utils.outcome import Result
from ..plugin_utils.features.preparation import roles
from ..plugin_utils.glue.action import Action


class ActionModule(Action):
    converges_host = True

    def act(self, **_: Any) -> Result:
        return roles.packages(self.as_target())
