"""Merge Lockstep's settings into containerd's file, and let containerd judge it before it is written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from ..module_utils.apply.containerd import ContainerdFiles
from ..module_utils.findings import Finding
from ..module_utils.observe.containerd import CONFIG, READ_AT_START, ContainerdFacts
from ..module_utils.observe.membership import MEMBER
from ..plugin_utils.compare import protections, runtime_state, wiring
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.site import SiteAction
from ..plugin_utils.render import containerd


class ActionModule(SiteAction):
    def _observe(self, candidate: str | None = None) -> ContainerdFacts:
        question = {
            "root": self.host["root"],
            "version": str(self.cluster.version),
            "image_repository": containerd.image_repository(self.cluster),
            "candidate": candidate,
        }
        return cast(ContainerdFacts, self.call("containerd_info", question))

    def _dump_of(self, text: str, observed: ContainerdFacts) -> str | None:
        """containerd's own reading of the file `text`. A dry run asks only for files that it has not read."""
        present = observed["files"][CONFIG] or ""
        if not observed["version"]:
            return None
        if text == present:
            return observed["effective"]
        imports = [containerd.parse(side).get("imports") for side in (present, text)]
        if self.checking and imports[0] == imports[1]:
            return None
        return self._observe(text)["effective"]

    def _losses(self, observed: ContainerdFacts, text: str, dump: str | None) -> Iterator[Finding]:
        """What a start of containerd with the file `text` would take from the node."""
        place = self.host.place("containerd_configuration")
        yield from runtime_state.refusals(place, observed, text, dump)
        if observed.get("joined"):
            before = protections.of_containerd(observed["files"][CONFIG])
            yield from protections.removed(before, protections.of_containerd(text), ())

    def act(self, **_: Any) -> Result:
        host, cluster, facts = self.host, self.cluster, self.facts(self.host.name)
        if not containerd.is_managed(host):
            return {"skipped": True, "msg": "criSocket names another runtime."}
        record = facts.membership.record if facts and facts.membership.state == MEMBER else None
        # The facts will do if containerd ran then, and kubeadm could name the pause image.
        seen = facts and "effective" in facts.containerd and (record or facts.containerd["pause"])
        observed = facts.containerd if facts and seen else self._observe()
        wanted = containerd.wanted(cluster, host, observed, record)
        files, hand_edits = containerd.files(wanted, observed)
        old = observed["files"][CONFIG]
        text = files[CONFIG] or ""
        dump = self._dump_of(text, observed)
        findings = [*hand_edits, *wiring.of_containerd(observed)]
        # Whether a member's containerd restarts with the file that it has is for the plan to say.
        if not (record and seen and text == old):
            findings += self._losses(observed, text, dump)
        self.report(replace(finding, host=host.name) for finding in findings)
        if dump:
            containerd.judge(dump, wanted, text)
        if record:  # What takes a restart waits for this node's turn in the rolling change.
            files = {path: text for path, text in files.items() if path not in READ_AT_START}
        private = containerd.has_login(host)
        exposed = private and not observed.get("private")
        if (
            seen
            and not exposed
            and all(observed["files"].get(path) == text for path, text in files.items())
        ):
            return {"changed": False, "changes": [], "findings": []}
        old_folders = containerd.cni_bin_dirs(containerd.parse(old or ""))
        return self.converge_to(
            ContainerdFiles(host["root"], files, wanted.cni_bin_dir, old_folders, private)
        )
