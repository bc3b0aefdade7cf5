"""Merge Lockstep's settings into containerd's file, and let containerd judge it before it is written."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.containerd import ContainerdFiles
from ....module_utils.findings import Finding
from ....module_utils.observe.containerd import (
    CONFIG,
    READ_AT_START,
    ContainerdFacts,
    ReadContainerd,
)
from ....module_utils.observe.membership import MEMBER
from ....module_utils.outcome import Result
from ...cluster import protections, runtime_state, wiring
from ...render import containerd
from .target import Target, unchanged


def _observe(target: Target, candidate: str | None = None) -> ContainerdFacts:
    cluster = target.cluster
    repository = containerd.image_repository(cluster)
    question = ReadContainerd(
        target.host.settings.root, str(cluster.version), repository, candidate
    )
    observed: ContainerdFacts = target.ask(question)
    return observed


def _dump_of(target: Target, text: str, observed: ContainerdFacts) -> str | None:
    """containerd's own reading of the file `text`. A dry run asks only for files that it has not read."""
    present = observed["files"][CONFIG] or ""
    if not observed["version"]:
        return None
    if text == present:
        return observed["effective"]
    imports = [containerd.parse(side).get("imports") for side in (present, text)]
    if target.checking and imports[0] == imports[1]:
        return None
    return _observe(target, text)["effective"]


def _losses(
    target: Target, observed: ContainerdFacts, text: str, dump: str | None
) -> Iterator[Finding]:
    """What a start of containerd with the file `text` would take from the node."""
    place = target.host.place("containerd_configuration")
    yield from runtime_state.refusals(place, observed, text, dump)
    if observed.get("joined"):
        before = protections.of_containerd(observed["files"][CONFIG])
        yield from protections.removed(before, protections.of_containerd(text), ())


def prepare(target: Target) -> Result:
    host = target.host
    facts = target.known.facts
    if not containerd.is_managed(host):
        return {"skipped": True, "msg": "criSocket names another runtime."}
    record = facts.membership.record if facts and facts.membership.state == MEMBER else None
    # The facts will do if containerd ran then, and kubeadm could name the pause image.
    seen = facts and "effective" in facts.containerd and (record or facts.containerd["pause"])
    observed = facts.containerd if facts and seen else _observe(target)
    wanted = containerd.wanted(target.cluster, host, observed, record)
    files, hand_edits = containerd.files(wanted, observed)
    old = observed["files"][CONFIG]
    text = files[CONFIG] or ""
    dump = _dump_of(target, text, observed)
    findings = [*hand_edits, *wiring.of_containerd(observed)]
    # Whether a member's containerd restarts with the file that it has is for the plan to say.
    if not (record and seen and text == old):
        findings += _losses(target, observed, text, dump)
    target.report(replace(finding, host=host.name) for finding in findings)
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
        return unchanged()
    old_folders = containerd.cni_bin_dirs(containerd.parse(old or ""))
    return target.converge(
        ContainerdFiles(host.settings.root, files, wanted.cni_bin_dir, old_folders, private)
    )
