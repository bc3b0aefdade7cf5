"""Ask a host what `site` needs to know, and keep the answer for the plan."""

import time
from typing import Any

from ..plugin_utils import runtime
from ..plugin_utils.action import Action, Result
from ..plugin_utils.site import probes


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host = self.target
        if not host.live:
            return {"skipped": True, "msg": "Only files are written under lockstep_root."}
        arguments = {
            "version": str(self.cluster.version),
            "image_repository": runtime.image_repository(self.cluster),
            "etcd_folder": probes.etcd_folder(host),
        }
        asked = time.time()
        facts = self.call("node_facts", arguments)
        # The host read its clock at some moment between the question and the answer.
        facts["offset"] = (facts["time"] - time.time(), facts["time"] - asked)
        self.keep("facts", host.name, value=facts)
        return {"changed": False, "state": facts["state"]}
