"""Bring the admin kubeconfig to the controller."""

import base64
from pathlib import Path
from typing import Any

from ..module_utils.files import write_atomically
from ..module_utils.observe.membership import ADMIN_CONF, digest
from ..plugin_utils.glue.action import Action, Result


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        path = Path(self.plan.kubeconfig)
        current = self.store.get("facts", self.plan.leader).get("cluster", {}).get("kubeconfig")
        if (
            path.exists()
            and digest(path.read_text()) == current
            and path.stat().st_mode & 0o777 == 0o600
        ):
            return {"changed": False, "path": str(path)}
        if not self._task.check_mode:
            content = self.call("ansible.legacy.slurp", {"src": ADMIN_CONF})["content"]
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(str(path), base64.b64decode(content), 0o600)
        return {
            "changed": True,
            "path": str(path),
            "diff": {"prepared": f"write {path} on the controller"},
        }
