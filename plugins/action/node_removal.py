"""One operation of remove_node or reset, as plan_removal has decided it."""

from pathlib import Path
from typing import Any

from ..module_utils.findings import Refusal
from ..plugin_utils.glue.action import Action, Result


class ActionModule(Action):
    _VALID_ARGS = frozenset({"step"})

    def act(self, step: Any = 0, **_: Any) -> Result:
        if not (operations := self.store.get("departure")):
            raise Refusal("Nothing has been planned.", "use the role lockstep.kubeadm.removal")
        chosen = operations[int(step)]
        result = self.call("node_removal", {key: chosen[key] for key in ("operation", "details")})
        for path in chosen.get("kubeconfigs", ()):
            result["changes"] = [*result["changes"], f"remove {path} on the controller"]
            if not self._task.check_mode:
                Path(path).unlink(missing_ok=True)
        return result
