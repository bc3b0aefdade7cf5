"""Merge Lockstep's settings into containerd's file, and let containerd judge it before it is written."""

from typing import Any

from ..module_utils.containerd import CONFIG, READ_AT_START
from ..module_utils.observe.membership import MEMBER
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.render import containerd as runtime


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host, cluster = self.host, self.cluster
        if not runtime.is_managed(host):
            return {"skipped": True, "msg": "criSocket names another runtime."}
        question = {
            "root": host["root"],
            "version": str(cluster.version),
            "image_repository": runtime.image_repository(cluster),
        }
        facts = self.store.get("facts", host.name)
        record = facts["record"] if facts and facts["state"] == MEMBER else None
        # The facts will do if containerd ran then, and kubeadm could name the pause image.
        seen = (
            facts
            and "effective" in facts["containerd"]
            and (record or facts["containerd"]["pause"])
        )
        observed = facts["containerd"] if seen else self.call("containerd_info", question)
        wanted = runtime.wanted(cluster, host, observed, record)
        files, old = runtime.files(wanted, observed), observed["files"][CONFIG]
        if observed["version"] and files[CONFIG] == (old or ""):
            runtime.judge(observed["effective"], wanted)
        elif observed["version"] and not self._task.check_mode:
            runtime.judge(
                self.call("containerd_info", {**question, "candidate": files[CONFIG]})["effective"],
                wanted,
            )
        if record:  # What takes a restart waits for this node's turn in the rolling change.
            files = {path: text for path, text in files.items() if path not in READ_AT_START}
        if seen and all(observed["files"].get(path) == text for path, text in files.items()):
            return {"changed": False, "changes": [], "findings": []}
        arguments = {
            "root": host["root"],
            "files": files,
            "cni_bin_dir": wanted.cni_bin_dir,
            "old_cni_bin_dirs": runtime.cni_bin_dirs(runtime.parse(old or "")),
        }
        return self.call("containerd", arguments)
