"""Give a control-plane host the files of haproxy and keepalived, or take them away."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.model.config import dig
from ..plugin_utils.preflight import virtual_address
from ..plugin_utils.render import containerd as runtime


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host, plan = self.host, self.plan
        if not (facts := self.store.get("facts", host.name)):
            return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}
        registered = dig(self.store.get("facts", plan.leader), "cluster", "nodes", default={})
        files = virtual_address.files(self.cluster, host, plan, facts, registered)
        if facts["balancer"] == {"files": files, "running": bool(files)}:
            return {"changed": False}
        arguments = {
            "files": files,
            "install": host["packages"] == "install",
            "proxy": runtime.proxy_environment(self.cluster, host),
            "timeout": host["timeout"],
        }
        return self.call("virtual_address", arguments)
