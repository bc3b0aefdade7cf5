"""Give the kernel module a host's settings from the inventory."""

from typing import Any

from ..module_utils.findings import Finding
from ..plugin_utils.action import KERNEL, Action, Result


class ActionModule(Action):
    scope = KERNEL

    def act(self, **_: Any) -> Result:
        host = self.host
        result = self.call("kernel", {**host.kernel.as_arguments(), "root": host["root"]})
        return result | {
            "findings": self.report(Finding(**f) for f in result["findings"])["findings"]
        }
