"""What the audit's action plugins share."""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..glue.action import Action, ModuleFailed, Result
from ..glue.inventory import CLUSTER, KERNEL


class AuditAction(Action):
    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        # An inventory that was checked for its kernel settings alone is audited for those.
        self.has_cluster = bool(self.store.get(CLUSTER) or not self.store.get(KERNEL))
        self.scope = CLUSTER if self.has_cluster else KERNEL
        return super().run(tmp, task_vars)

    def ask(self, module: str, arguments: Mapping[str, Any]) -> tuple[Result, str]:
        """A module's result, or why there is none. One host's silence must not end the audit."""
        try:
            return self.call(module, arguments), ""
        except ModuleFailed as failure:
            result = failure.args[0]
            why = f"{result.get('msg', '')} {result.get('module_stderr', '')[-300:]}"
        except AnsibleError as error:
            why = str(error)
        return {}, " ".join(why.split())[:600] or "the module failed."
