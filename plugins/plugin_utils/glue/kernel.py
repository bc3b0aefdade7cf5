"""What the actions of the kernel and sysctl modules share."""

from collections.abc import Mapping
from typing import Any

from ...module_utils.findings import Finding, refuse_errors
from ..inventory.build import build
from ..inventory.model import Host, RawHost
from ..inventory.reader import Reader, plain
from ..inventory.variables import PREFIX
from ..model.located import Located
from .action import Action, Result
from .inventory import KERNEL

# Each option, and the variable that it stands for.
VARIABLES = {
    "sysctls": "sysctls",
    "modules": "kernel_modules",
    "swap": "swap",
    "root": "root",
    "may_edit": "kernel_may_edit",
    "allow": "allow",
    "keep_seconds": "kernel_keep_seconds",
}
_KEEP_SECONDS = f"{PREFIX}kernel_keep_seconds"
# A host with a scratch root is never changed live, unless the task itself says so.
_INHERITED = (f"{PREFIX}root", _KEEP_SECONDS)


def arguments_of(host: Host) -> dict[str, Any]:
    options = {name: host[variable] for name, variable in VARIABLES.items()}
    return options | host.kernel.as_arguments()


class KernelAction(Action):
    scope = KERNEL

    def read_options(self, options: Mapping[str, object]) -> dict[str, Any]:
        """The module's arguments. Options are read exactly as the variables that they stand for."""
        raw = Reader(self._templar).host(self.variables)
        variables = {name: value for name, value in raw.variables.items() if name in _INHERITED}
        variables |= {
            PREFIX + VARIABLES[name]: Located(plain(value), (name,))
            for name, value in options.items()
            if value is not None
        }
        inventory = build([RawHost("task", variables=variables)], kernel_only=True)
        refuse_errors(inventory.findings)
        arguments = arguments_of(inventory.hosts["task"])
        if _KEEP_SECONDS not in variables:
            del arguments["keep_seconds"]
        return arguments

    def converge(self, module: str, arguments: Mapping[str, Any]) -> Result:
        result = self.call(module, arguments)
        name = self.variables["inventory_hostname"]
        self.show(Finding(**finding | {"host": name}) for finding in result["findings"])
        return result
