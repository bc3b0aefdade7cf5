"""Ask a host what a plan needs to know, and keep the answer."""

from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ..module_utils.apply.job import FinishJob, JobResult
from ..module_utils.apply.journal import UNFINISHED
from ..module_utils.kube.streams import url_of
from ..module_utils.observe.facts import Gather, NodeFacts
from ..module_utils.observe.inspection import Inspection
from ..plugin_utils.glue.action import Result, Unreachable
from ..plugin_utils.glue.site import SiteAction
from ..plugin_utils.inventory import hardening, probes, sought
from ..plugin_utils.inventory.model import Host
from ..plugin_utils.model.config import INIT, JOIN, KUBELET
from ..plugin_utils.preflight.layout import Layout
from ..plugin_utils.render import containerd, packages, pki
from ..plugin_utils.render.kubeadm import CONFIG_FILE, PATCH_FOLDER, PATCH_NAME
from ..plugin_utils.rules.network import split_endpoint
from ..plugin_utils.run.plan import Plan


class ActionModule(SiteAction):
    _VALID_ARGS = frozenset({"again"})

    def _is_current(self, name: str) -> bool:
        """What a host has seen of the cluster is outdated by a job that has ended since."""
        if name not in self.variables["ansible_play_hosts_all"]:
            return False
        return not (self.store.has(JobResult) and self.facts(name))

    def _gather(self, host: Host) -> NodeFacts:
        address, port = split_endpoint(self.cluster.endpoint)
        named = (
            host.configs[m].text(m, "patches", "directory")
            for m in (JOIN, INIT)
            if m in host.configs
        )
        folder = next(filter(None, named), PATCH_FOLDER)
        request = Gather(
            str(self.cluster.version),
            containerd.image_repository(self.cluster),
            probes.etcd_folder(host),
            url_of("https", address, port or 6443) if address and host.control_plane else None,
            folder,
            [CONFIG_FILE, f"{folder}/{PATCH_NAME}"],
            packages.wanted(self.cluster, host),
            pki.folder(host),
            sought.of(host),
            host["hardening"] == hardening.CIS,
            keep=not self.checking,
            drop_in_folder=host.configs[JOIN].arg(KUBELET, "config-dir"),
        )
        asked = self.controller.now()
        facts = self.ask_delegate(request) if self.delegated else self.ask(request)
        # The host read its clock at some moment between the question and the answer.
        return replace(facts, offset=(facts.time - self.controller.now(), facts.time - asked))

    def act(self, again: bool = False, **_: Any) -> Result:
        host, result = self.target, Result(changed=False)
        if not host.live:
            return {"skipped": True, "msg": "Only files are written under lockstep_root."}
        if again and self._is_current(host.name):
            return {"skipped": True, "msg": "The host has been read, or has not answered."}
        self.store.forget(NodeFacts, host.name)
        # Once the play's own hosts are read anew, what was made of their facts no longer holds.
        for kind in () if self.delegated else (Layout, Inspection, Plan):
            self.store.forget(kind)
        try:
            facts = self._gather(host)
        except Unreachable as error:
            # A host of the play that has frozen drops out, and fails the run, as one that is down does.
            if not self.delegated:
                raise AnsibleConnectionFailure(error.cause) from None
            Display().warning(error.cause)
            return {"changed": False, "state": "unreachable"}
        # Until a killed run's job has ended, the node's files say nothing of what it runs with.
        if facts.files.job in UNFINISHED and not self.checking:
            self.store.save(job := self.ask_delegate(FinishJob()))
            result = {
                "changed": True,
                "msg": f"An earlier run's change is {job.state}. {job.error}",
            }
            facts = self._gather(host)
        self.store.save(facts, host.name)
        return {**result, "state": facts.membership.state}
