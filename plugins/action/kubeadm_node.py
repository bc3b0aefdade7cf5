"""Run kubeadm init or join on a host, as the plan says."""

from typing import Any

from ..plugin_utils.compare import record
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory import probes
from ..plugin_utils.model.config import INIT, JOIN, KUBE_PROXY
from ..plugin_utils.render.kubeadm import CONFIG_FILE, render


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host, plan = self.host, self.plan
        node = plan.nodes[host.name]
        config, local = host.configs[node.mode], probes.local(host, node.identity, node.mode)
        arguments = {
            "mode": node.mode,
            "config": CONFIG_FILE,
            "cri_socket": host.cri_socket(node.mode),
            "etcd_folder": probes.etcd_folder(host),
            # At init, a kube-proxy that cannot run is still a setting that can be mended.
            "probes": [
                probe for probe in local if node.mode == INIT or probe["component"] != KUBE_PROXY
            ],
            "keep_tokens": bool(config.get(INIT, "bootstrapTokens")),
            "timeout": host["timeout"],
            "record": {"settings": record.settings(host, node.identity, node.mode)},
            "adopt": host["cluster_ca"] if host.name in plan.adopted else None,
        }
        if node.mode == JOIN and (access := self.store.get("access")):
            path = config.text(JOIN, "discovery", "file", "kubeConfigPath")
            arguments["discovery"] = {**access, "token": plan.token, "path": path}
            if host.control_plane:
                arguments["private_config"] = render(
                    self.cluster, host, node.identity, JOIN, plan.certificate_key
                ).config
        return self.call("kubeadm_node", arguments)
