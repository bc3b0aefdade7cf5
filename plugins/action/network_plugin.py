"""Apply the manifests that the plan has read."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        if not self.plan.manifests:
            return {"skipped": True, "msg": "lockstep_network_manifests is empty."}
        return self.call("network_plugin", {"manifests": self.plan.manifests})
