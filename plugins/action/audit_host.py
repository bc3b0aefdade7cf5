"""Ask a host what only it shows, and keep the answer for the report."""

from typing import Any

from ..plugin_utils.audit.action import AuditAction
from ..plugin_utils.audit.drift import config_of
from ..plugin_utils.glue.action import Result
from ..plugin_utils.inventory.probes import etcd_folder
from ..plugin_utils.model.config import CLUSTER


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        host, wanted = self.host, self.host.kernel.as_arguments()
        arguments = {
            "sysctls": wanted["sysctls"],
            "modules": wanted["modules"],
            "root": host["root"],
        }
        if host.in_cluster and host.live and self.has_cluster:
            folder = config_of(host).text(CLUSTER, "certificatesDir", default="/etc/kubernetes/pki")
            arguments |= {
                "node": True,
                "certificates_folder": folder,
                "etcd_folder": etcd_folder(host),
            }
        facts, error = self.ask("audit_host", arguments)
        self.keep("audit", host.name, value={"facts": facts, "error": error})
        return {"changed": False, "read": not error}
