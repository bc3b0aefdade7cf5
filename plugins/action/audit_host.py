"""Ask a host what only it shows, and keep the answer for the report."""

from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.findings import Refusal
from ..module_utils.messages import unpack
from ..module_utils.serving import AuditHost
from ..plugin_utils.audit.hosts import Seen
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.audit import AuditAction, in_brief
from ..plugin_utils.inventory import sought
from ..plugin_utils.inventory.probes import etcd_folder
from ..plugin_utils.inventory.reader import plain
from ..plugin_utils.render import pki


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        host, wanted = self.host, self.host.kernel.as_arguments()
        options = {
            "sysctls": wanted["sysctls"],
            "modules": wanted["modules"],
            "root": host["root"],
            "node": host.in_cluster and host.live and self.has_cluster,
        }
        if options["node"]:
            options |= {"certificates_folder": pki.folder(host), "etcd_folder": etcd_folder(host)}
            options["balancer"] = host.control_plane and host["virtual_address"]
        request = AuditHost(options, sought.of(host) if options["node"] else None)
        try:
            seen = Seen(host, plain(self.converge_to(request)))
        except (Refusal, AnsibleError) as error:  # One host's silence must not end the audit.
            seen = Seen(host, error=in_brief(error))
        self.store.save(seen, host.name)
        if "inside" in seen.facts:
            self.store.save(unpack(seen.facts["inside"]), host.name)
        return {"changed": False, "read": not seen.error}
