"""Ask a host what only it shows, and keep the answer for the report."""

from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.findings import Refusal
from ..module_utils.observe.host import AuditHost, AuditNode
from ..module_utils.outcome import Result
from ..plugin_utils.audit.hosts import HostReading
from ..plugin_utils.glue.audit import AuditAction, in_brief
from ..plugin_utils.inventory import file_search
from ..plugin_utils.inventory.model import Host
from ..plugin_utils.inventory.probes import etcd_folder
from ..plugin_utils.render import pki


def _node_question(host: Host) -> AuditNode:
    has_balancer = host.control_plane and host.settings.virtual_address
    return AuditNode(pki.folder(host), etcd_folder(host), file_search.of(host), has_balancer)


class ActionModule(AuditAction):
    def act(self, **_: Any) -> Result:
        host = self.host
        if host.settings.in_maintenance and host.in_cluster and self.reads_cluster:
            return {"changed": False, "read": False}
        wanted = host.kernel.as_arguments()
        is_node = host.in_cluster and host.live and self.has_cluster
        question = AuditHost(
            host.settings.root,
            wanted["sysctls"],
            wanted["modules"],
            _node_question(host) if is_node else None,
        )
        try:
            seen = HostReading(host, self.ask(question, host.settings.timeout))
        except (Refusal, AnsibleError) as error:  # One host's silence must not end the audit.
            seen = HostReading(host, error=in_brief(error))
        self.store.save(seen, host.name)
        return {"changed": False, "read": not seen.error}
