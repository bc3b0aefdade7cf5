"""One step of trying the ports between nodes."""

from typing import Any

from ..module_utils.observe.membership import FRESH
from ..plugin_utils.glue.action import Action, Result


class ActionModule(Action):
    _VALID_ARGS = frozenset({"step"})

    def act(self, step: str = "", **_: Any) -> Result:
        name, plan = self.target.name, self.plan
        node = plan.nodes.get(name)
        if node and step == "connect" and (targets := plan.targets(name)):
            self.keep(
                "blocked",
                name,
                value=self.call("port_check", {"step": step, "targets": targets})["blocked"],
            )
        elif node and step != "connect" and name in plan.new:
            ipv6 = ":" in (node.identity.address or "")
            arguments = {
                "step": step,
                "ports": list(node.ports),
                "ipv6": ipv6,
                "seconds": 300 + 5 * len(plan.nodes),
            }
            result = self.call("port_check", arguments)
            # An unfinished attempt or another cluster holds its own ports, and is reported as that.
            if step == "listen" and self.store.get("facts", name)["state"] == FRESH:
                self.keep("taken", name, value=result["taken"])
        return {"changed": False}
