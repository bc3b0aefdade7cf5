"""Render a host's kubeadm file on the controller, and write it on the host."""

from typing import Any

from ..module_utils.findings import Finding, refuse_errors
from ..module_utils.observe.membership import MEMBER, digest
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory import nodes, values
from ..plugin_utils.inventory.model import Identity
from ..plugin_utils.model.config import dig
from ..plugin_utils.model.located import Located
from ..plugin_utils.preflight import hosts
from ..plugin_utils.render.kubeadm import render


class ActionModule(Action):
    _VALID_ARGS = frozenset({"node_name", "node_address"})

    def _found(self, ask: bool) -> tuple[Identity, str]:
        host, cluster = self.host, self.cluster
        if (plan := self.store.get("plan")) and host.name in plan.nodes:
            return plan.nodes[host.name].identity, plan.nodes[host.name].mode
        if not (ask and host.live):
            return host.offline_identity, cluster.offline_mode(host)
        facts = self.call("node_facts", {"identity_only": True})
        joined = facts["state"] == MEMBER and facts["record"]["mode"] in host.configs
        return hosts.identify(cluster, host, facts), facts["record"][
            "mode"
        ] if joined else cluster.offline_mode(host)

    def act(self, node_name: Any = None, node_address: Any = None, **_: Any) -> Result:
        faults: list[Finding] = []
        name = node_name and values.node_name(Located(node_name, ("node_name",)), faults)
        addresses = node_address and values.node_address(
            Located(node_address, ("node_address",)), faults
        )
        refuse_errors(faults)
        found, mode = self._found(ask=not (name and addresses))
        identity = Identity(name or found.name, addresses or found.addresses)
        self.report(nodes.identities([(self.host, identity)], self.cluster.config))
        files = render(self.cluster, self.host, identity, mode).files()
        seen = dig(self.store.get("facts", self.host.name), "rendered")
        if seen == {path: digest(text) for path, text in files.items()}:
            return {"changed": False, "changes": [], "findings": []}
        return self.call("kubeadm_config", {"root": self.host["root"], "files": files})
