"""Ask a host what `site` needs to know, and keep the answer for the plan."""

import time
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory import probes
from ..plugin_utils.inventory.model import Host
from ..plugin_utils.model.config import INIT, JOIN
from ..plugin_utils.preflight import hosts
from ..plugin_utils.render import containerd as runtime
from ..plugin_utils.render import packages
from ..plugin_utils.render.kubeadm import CONFIG_FILE, PATCH_FOLDER, PATCH_NAME
from ..plugin_utils.rules.network import split_endpoint


class ActionModule(Action):
    def _ask(self, host: Host) -> Result:
        address, port = split_endpoint(self.cluster.endpoint)
        named = (
            host.configs[m].text(m, "patches", "directory")
            for m in (JOIN, INIT)
            if m in host.configs
        )
        folder = next(filter(None, named), PATCH_FOLDER)
        arguments = {
            "version": str(self.cluster.version),
            "image_repository": runtime.image_repository(self.cluster),
            "etcd_folder": probes.etcd_folder(host),
            "adopt": host["cluster_ca"],
            "endpoint": probes.url("https", address, port or 6443, "")
            if address and host.control_plane
            else None,
            "patch_folder": folder,
            "rendered": [CONFIG_FILE, f"{folder}/{PATCH_NAME}"],
            "packages": packages.arguments(self.cluster, host),
        }
        asked = time.time()
        facts = self.call("node_facts", arguments)
        # The host read its clock at some moment between the question and the answer.
        facts["offset"] = (facts["time"] - time.time(), facts["time"] - asked)
        return facts

    def act(self, **_: Any) -> Result:
        host = self.target
        if not host.live:
            return {"skipped": True, "msg": "Only files are written under lockstep_root."}
        try:
            facts, result = self._ask(host), Result(changed=False)
        except AnsibleError as error:
            if not self._task.delegate_to:
                raise
            # In a run_once task an unreachable host ends the play, even with ignore_unreachable.
            Display().warning(f"{host.name} does not answer: {error}")
            return {"changed": False, "state": "unreachable"}
        # Until a killed run's job has ended, the node's files say nothing of what it runs with.
        if facts.get("unfinished") and not self._task.check_mode:
            job = self.call("cluster_change", {"operation": "finish"})["job"]
            result |= {
                "changed": True,
                "msg": f"An earlier run's change is {job['state']}. {job['error']}",
            }
            facts = self._ask(host)
        if hosts.adoptable(host, facts):
            facts = dict(hosts.as_adopted(self.cluster, host, facts))
        self.keep("facts", host.name, value=facts)
        return {**result, "state": facts["state"]}
