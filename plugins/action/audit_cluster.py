"""Read the running cluster from a control-plane host, unless another has already answered."""

from typing import Any

from ..plugin_utils.audit.action import AuditAction
from ..plugin_utils.glue.action import Result


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        if not (self.has_cluster and self.host.live) or self.store.get("observed"):
            return {"skipped": True, "msg": "There is nothing more to read."}
        result, error = self.ask("audit_cluster", {})
        if error:
            self.keep("cluster unread", value=f"{self.target.name}: {error}")
        else:
            self.keep("observed", value=result["observed"])
        return {"changed": False, "read": not error}
