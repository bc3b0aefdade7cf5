"""What the role preflight has learnt, for the actions after it."""

from functools import cached_property

from ...module_utils.findings import Refusal
from ...module_utils.observe.facts import NodeFacts
from ..preflight.layout import Layout
from .action import Action


class SiteAction(Action):
    @cached_property
    def layout(self) -> Layout:
        if not (layout := self.store.load(Layout)):
            fix = "run the role lockstep.kubeadm.preflight in this play"
            raise Refusal("The hosts have not been checked.", fix)
        return layout

    def facts(self, host: str) -> NodeFacts | None:
        return self.store.load(NodeFacts, host)
