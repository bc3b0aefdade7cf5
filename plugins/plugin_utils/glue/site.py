"""What the role preflight has learnt, for the actions after it."""

from functools import cached_property
from typing import TypeVar

from ...module_utils.findings import Refusal
from ...module_utils.observe.facts import NodeFacts
from ..preflight.layout import Layout
from .action import Action

_Value = TypeVar("_Value")


class SiteAction(Action):
    def from_preflight(self, kind: type[_Value]) -> _Value:
        if not (value := self.store.load(kind)):
            fix = "run the role lockstep.kubeadm.preflight in this play"
            raise Refusal("The hosts have not been checked.", fix)
        return value

    @cached_property
    def layout(self) -> Layout:
        return self.from_preflight(Layout)

    def facts(self, host: str) -> NodeFacts | None:
        return self.store.load(NodeFacts, host)
