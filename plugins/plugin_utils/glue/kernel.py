"""What the actions of the kernel and sysctl modules share."""

from collections.abc import Mapping
from typing import Any

from ...module_utils.findings import Finding, refuse_errors
from ...module_utils.outcome import Result
from ..features.preparation.roles import KERNEL_OPTIONS, kernel_options
from ..inventory.build import build
from ..inventory.model import RawHost
from ..inventory.variables import PREFIX
from ..model.located import Located
from .action import Action
from .inventory import KERNEL
from .reader import plain

_KEEP_SECONDS = f"{PREFIX}kernel_keep_seconds"
# A host with a scratch root is never changed live, unless the task itself says so.
_INHERITED = (f"{PREFIX}root", _KEEP_SECONDS)


class KernelAction(Action):
    scope = KERNEL

    def read_options(self, options: Mapping[str, object]) -> dict[str, Any]:
        """The module's arguments. Options are read exactly as the variables that they stand for."""
        raw = self.reader(with_origins=False).host(self.variables)
        variables = {name: value for name, value in raw.variables.items() if name in _INHERITED}
        variables |= {
            PREFIX + KERNEL_OPTIONS[name]: Located(plain(value), (name,))
            for name, value in options.items()
            if value is not None
        }
        inventory = build([RawHost("task", variables=variables)], kernel_only=True)
        refuse_errors(inventory.findings)
        arguments = kernel_options(inventory.hosts["task"])
        if _KEEP_SECONDS not in variables:
            del arguments["keep_seconds"]
        return arguments

    def converge(self, module: str, arguments: Mapping[str, Any]) -> Result:
        result = self.call(module, arguments)
        name = self.variables["inventory_hostname"]
        self.show(Finding(**finding | {"host": name}) for finding in result["findings"])
        return result
