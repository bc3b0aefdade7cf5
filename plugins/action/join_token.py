"""Make or delete this run's join token, on the control plane."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.model.config import INIT
from ..plugin_utils.render.kubeadm import render


class ActionModule(Action):
    _VALID_ARGS = frozenset({"state"})

    def act(self, state: str = "present", **_: Any) -> Result:
        plan = self.plan
        minutes = min(14 + len(plan.joining), 120)
        arguments = {
            "state": state,
            "token": plan.token,
            "minutes": minutes,
            "stale_nodes": plan.stale_nodes,
            "lock": plan.claim(60 * minutes),
        }
        if any(plan.nodes[name].control_plane for name in plan.joining):
            identity = plan.nodes[plan.leader].identity
            arguments["upload_config"] = render(
                self.cluster, self.target, identity, INIT, plan.certificate_key
            ).config
        result = self.call("join_token", arguments)
        if state == "present":
            self.keep("access", value={key: result.pop(key) for key in ("server", "ca")})
        return result
