"""Ask a host what only it shows, and keep the answer for the report."""

from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.findings import Refusal
from ..module_utils.observe.host import AuditHost
from ..module_utils.outcome import Result
from ..plugin_utils.audit.hosts import HostReading
from ..plugin_utils.glue.audit import AuditAction, in_brief
from ..plugin_utils.inventory import file_search
from ..plugin_utils.inventory.probes import etcd_folder
from ..plugin_utils.render import pki


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        host = self.host
        wanted = self.host.kernel.as_arguments()
        options = {
            "sysctls": wanted["sysctls"],
            "modules": wanted["modules"],
            "root": host.settings.root,
            "node": host.in_cluster and host.live and self.has_cluster,
        }
        if options["node"]:
            options |= {"certificates_folder": pki.folder(host), "etcd_folder": etcd_folder(host)}
            options["balancer"] = host.control_plane and host.settings.virtual_address
        request = AuditHost(options, file_search.of(host) if options["node"] else None)
        try:
            result = self.converge_to(request)
            if inside := result.pop("inside", None):
                self.store.save(inside, host.name)
            seen = HostReading(host, result)
        except (Refusal, AnsibleError) as error:  # One host's silence must not end the audit.
            seen = HostReading(host, error=in_brief(error))
        self.store.save(seen, host.name)
        return {"changed": False, "read": not seen.error}
