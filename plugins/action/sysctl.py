"""Check the sysctl module's options as the inventory's are checked."""

from typing import Any

from ..module_utils.findings import Refusal
from ..module_utils.outcome import Result
from ..plugin_utils.glue.kernel import KernelAction
from ..plugin_utils.glue.reader import plain

_SHARED = ("root", "may_edit", "allow", "keep_seconds")


class ActionModule(KernelAction):
    _VALID_ARGS = frozenset({"name", "value", "min", "state", *_SHARED})

    def act(self, **options: Any) -> Result:
        given = {name: plain(value) for name, value in options.items() if value is not None}
        name = given.get("name")
        state = given.get("state", "present")
        if not isinstance(name, str):
            raise Refusal("The task names no key.", "give one, as in `name: vm.max_map_count`")
        if state not in ("present", "absent"):
            raise Refusal(f"state: {state} is not known.", "write present or absent")
        if state == "absent":
            setting: object = 0  # Only the name is checked.
        elif ("value" in given) == ("min" in given):
            raise Refusal(f"{name} needs either `value` or `min`.", "give exactly one of the two")
        else:
            setting = given["value"] if "value" in given else {"min": given["min"]}
        shared = {option: given.get(option) for option in _SHARED}
        read = self.read_options({"sysctls": {name: setting}, **shared})
        ((key, value),) = read["sysctls"].items()
        arguments = {"name": key, "state": state} | {o: read[o] for o in _SHARED if o in read}
        return self.converge(
            "sysctl", arguments | (value if isinstance(value, dict) else {"value": value})
        )
