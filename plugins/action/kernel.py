"""Give the kernel module a host's settings: the inventory's, or the task's own."""

import re
from typing import Any

from ..module_utils.findings import Refusal
from ..module_utils.kernel.statements import KERNEL
from ..module_utils.outcome import Result
from ..plugin_utils.features.preparation.roles import KERNEL_OPTIONS, kernel_settings
from ..plugin_utils.glue.kernel import KernelAction
from ..plugin_utils.glue.reader import plain


class ActionModule(KernelAction):
    converges_host = True
    _VALID_ARGS = frozenset({*KERNEL_OPTIONS, "owner"})

    def act(self, **options: Any) -> Result:
        if not options:
            return self.converge("kernel", kernel_settings(self.host).options)
        owner = str(plain(options.pop("owner", None)) or KERNEL)
        if not re.fullmatch(r"[\w.-]{1,100}", owner):
            raise Refusal(f"owner: {owner!r} is not a name.", "use letters, digits, ., _ and -")
        return self.converge("kernel", self.read_options(options) | {"owner": owner})
