"""Give the kernel module a host's settings: the inventory's, or the task's own."""

from typing import Any

from ..module_utils.findings import Finding, refuse_errors
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.glue.inventory import KERNEL
from ..plugin_utils.inventory.build import build
from ..plugin_utils.inventory.model import Host, RawHost
from ..plugin_utils.inventory.reader import Reader, plain
from ..plugin_utils.inventory.variables import PREFIX
from ..plugin_utils.model.located import Located

_VARIABLES = {
    "sysctls": "sysctls",
    "modules": "kernel_modules",
    "swap": "swap",
    "root": "root",
    "may_edit": "kernel_may_edit",
    "allow": "allow",
}


def _from_options(options: dict[str, Any], raw: RawHost) -> Host:
    """Options are read exactly as the variables that they stand for."""
    # A host with a scratch root is never changed live, unless the task itself says so.
    variables = {name: value for name, value in raw.variables.items() if name == f"{PREFIX}root"}
    variables |= {
        PREFIX + _VARIABLES[name]: Located(plain(value), (name,))
        for name, value in options.items()
        if value is not None
    }
    inventory = build([RawHost("task", variables=variables)], kernel_only=True)
    refuse_errors(inventory.findings)
    return inventory.hosts["task"]


class ActionModule(Action):
    scope = KERNEL
    _VALID_ARGS = frozenset(_VARIABLES)

    def act(self, **options: Any) -> Result:
        host = (
            _from_options(options, Reader(self._templar).host(self.variables))
            if options
            else self.host
        )
        arguments = {
            name: host[variable] for name, variable in _VARIABLES.items()
        } | host.kernel.as_arguments()
        result = self.call("kernel", arguments)
        name = self.variables["inventory_hostname"]
        self.show(Finding(**finding | {"host": name}) for finding in result["findings"])
        return result
