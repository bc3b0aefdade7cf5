"""Read the running cluster from a control-plane host, unless another has already answered."""

from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.findings import Refusal
from ..module_utils.observe.inspection import ReadCluster
from ..module_utils.outcome import Result
from ..plugin_utils.glue.audit import AuditAction, ClusterReading, in_brief


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        earlier = self.store.load(ClusterReading)
        if (
            not self.reads_cluster
            or (earlier and earlier.observed)
            or self.target.settings.in_maintenance
        ):
            return {"skipped": True, "msg": "There is nothing more to read."}
        try:
            reading = ClusterReading(self.ask(ReadCluster(), self.host.settings.timeout))
        except (Refusal, AnsibleError) as error:
            reading = ClusterReading(None, f"{self.target.name}: {in_brief(error)}")
        self.store.save(reading)
        return {"changed": False, "read": not reading.error}
