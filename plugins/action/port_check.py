"""One step of trying the ports between nodes."""

from dataclasses import replace
from typing import Any

from ..module_utils.observe.membership import FRESH
from ..module_utils.observe.ports import Connect, Listen, StopListening
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.site import SiteAction
from ..plugin_utils.preflight import ports


class ActionModule(SiteAction):
    _VALID_ARGS = frozenset({"step"})

    def act(self, step: str = "", **_: Any) -> Result:
        name, layout = self.target.name, self.layout
        node, facts = layout.nodes.get(name), self.facts(name)
        trial = self.store.load(ports.PortTrial, name) or ports.PortTrial()
        if node and step == "connect" and (targets := ports.targets(layout, name)):
            self.store.save(replace(trial, blocked=self.ask(Connect(targets))), name)
        elif node and facts and step == "listen" and name in layout.new:
            ipv6 = ":" in (node.identity.address or "")
            taken = self.ask(Listen(list(node.ports), ipv6, 300 + 5 * len(layout.nodes)))
            # An unfinished attempt or another cluster holds its own ports, and is reported as that.
            self.store.save(ports.PortTrial(taken if facts.membership.state == FRESH else ()), name)
        elif step == "stop" and name in layout.new:
            self.ask(StopListening())
        return {"changed": False}
