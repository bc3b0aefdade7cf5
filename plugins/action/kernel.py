"""Give the kernel module a host's settings: the inventory's, or the task's own."""

import re
from typing import Any

from ..module_utils.findings import Refusal
from ..module_utils.kernel.statements import INVENTORY, KERNEL
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.kernel import VARIABLES, KernelAction, arguments_of
from ..plugin_utils.inventory.reader import plain


class ActionModule(KernelAction):
    _VALID_ARGS = frozenset({*VARIABLES, "owner"})

    def act(self, **options: Any) -> Result:
        if not options:
            return self.converge("kernel", arguments_of(self.host) | {"owner": INVENTORY})
        owner = str(plain(options.pop("owner", None)) or KERNEL)
        if not re.fullmatch(r"[\w.-]{1,100}", owner):
            raise Refusal(f"owner: {owner!r} is not a name.", "use letters, digits, ., _ and -")
        return self.converge("kernel", self.read_options(options) | {"owner": owner})
