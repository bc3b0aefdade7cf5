"""Give the packages module a host's settings from the inventory."""

import json
from typing import Any

from ..module_utils.observe.membership import digest
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.render import packages


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host, cluster = self.host, self.cluster
        if not host.live:
            return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}
        arguments, facts = (
            packages.arguments(cluster, host),
            self.store.get("facts", host.name) or {},
        )
        if facts.get("packages") == digest(json.dumps(arguments, sort_keys=True)):
            return {"changed": False, "changes": [], "findings": [], "versions": facts["versions"]}
        return self.call("packages", arguments)
