"""Decide what `site` will do. Its findings wait for check_hosts, so that all come together."""

from typing import Any

from ..plugin_utils.action import Action, Result
from ..plugin_utils.site import plan


class ActionModule(Action):
    _requires_connection = False

    def act(self, **_: Any) -> Result:
        selected = list(map(str, self.variables["ansible_play_hosts"]))
        names = dict.fromkeys([*self.cluster.control_plane, *selected])
        facts = {name: found for name in names if (found := self.store.get("facts", name))}
        made = plan.make(
            self.cluster, {name: self.node(name) for name in facts}, facts, set(selected)
        )
        self.store.put("plan", value=made)
        return {
            "changed": False,
            "leader": made.leader,
            "creating": made.creating,
            "new": made.new,
            "joining": made.joining,
            "unselected": [name for name in made.nodes if name not in made.selected],
        }
