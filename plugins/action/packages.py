"""Give a host the inventory's packages."""

from typing import Any

from ..module_utils.findings import Finding
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.site import SiteAction
from ..plugin_utils.inventory.reader import plain
from ..plugin_utils.render import packages


class ActionModule(SiteAction):
    def act(self, **_: Any) -> Result:
        host, cluster = self.host, self.cluster
        if not host.live:
            return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}
        wanted, facts = packages.wanted(cluster, host), self.facts(host.name)
        if facts and facts.packages == wanted.key:
            return {"changed": False, "changes": [], "findings": [], "versions": facts.versions}
        result = self.converge_to(wanted)
        findings = [Finding(**{**found, "host": host.name}) for found in plain(result["findings"])]
        return result | {"findings": self.report(findings)["findings"]}
