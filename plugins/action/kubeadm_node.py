"""Adopt a host, or run kubeadm on it. The runner does that now; this serves playbooks that call it."""

from dataclasses import replace
from typing import Any

from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.run import RunAction
from ..plugin_utils.steps.membership import Adopt, Kubeadm


class ActionModule(RunAction):
    def act(self, **_: Any) -> Result:
        name = self.target.name
        adopting = [
            Adopt({name: s.records[name]}) for s in self.steps_of(Adopt) if name in s.records
        ]
        joining = [
            replace(s, requests={name: s.requests[name]})
            for s in self.steps_of(Kubeadm)
            if name in s.requests
        ]
        return self.perform([*adopting, *joining])
