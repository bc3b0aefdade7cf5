"""A running cluster against the inventory: what each node and ConfigMap needs, or why it cannot have it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ...module_utils.observe.survey import GenerateFiles
from ..model import keyring
from ..model.config import KUBE_PROXY, KUBELET, leaves
from ..model.located import Place, listing
from . import edits, encryption, fixed, left_out, settings, shared, shipped, stale
from . import server_names as certificates
from .encryption import KeyStages, Rewrite
from .model import Edit, Texts
from .site import Site
from .surveys import Surveys


@dataclass(frozen=True)
class Needs:
    # By host.
    edits: Mapping[str, list[Edit]] = field(default_factory=dict)
    configmaps: Mapping[str, Texts] = field(default_factory=dict)
    # kube-proxy's configuration after the run.
    proxy: str | None = None
    staging: KeyStages = field(default_factory=KeyStages)
    # By host, the files that the inventory has dropped.
    dropped: Mapping[str, Sequence[str]] = field(default_factory=dict)


def refusals(site: Site) -> Iterator[Finding]:
    """What cannot change in place. With no API, the leader's record stands for the ConfigMaps."""
    if site.layout.offline:
        yield from fixed.of_record(site.cluster, dict(leaves(site.leader.record.settings)))
    else:
        yield from fixed.of_cluster(site.cluster, site.overview.configmaps.texts)
    for name, member in site.members.items():
        nodes = None if site.layout.offline else site.overview.nodes
        yield from (replace(finding, host=name) for finding in fixed.of_node(member, nodes))


def outdated_surveys(site: Site) -> dict[str, GenerateFiles]:
    """Return the questions for the hosts whose last survey is not of this inventory."""
    surveys = Surveys(site)
    asked = {*site.layout.selected, site.layout.leader}
    requests = {name: surveys.of(member) for name, member in site.members.items() if name in asked}
    return {
        name: request
        for name, request in requests.items()
        if not (kept := site.facts[name].files.survey) or kept.key != request.key
    }


def _rejected(site: Site) -> Iterator[Finding]:
    hosts: dict[str, list[str]] = {}
    for name, member in site.members.items():
        if (survey := member.facts.files.survey) and survey.error:
            hosts.setdefault(survey.error, []).append(name)
    for error, names in hosts.items():
        message = f"kubeadm on {listing(names)} refuses the settings: {error}"
        yield Place().error("change-rejected", "kubeadm", message, "correct what it names")


def _configmaps(
    site: Site, found: Mapping[str, list[Edit]], out: list[Finding]
) -> dict[str, Texts]:
    layout = site.layout
    changes = shared.differences(site.leader, site.members.values(), out)
    if left_out.nodes(site) and not site.everyone and configmaps.KUBELET in changes:
        kubelets = {
            name: (
                site.hosts[name],
                layout.nodes[name].mode,
                next((e for e in found.get(name, ()) if e.component == KUBELET), None),
            )
            for name in layout.selected
        }
        if shared.can_wait(site.cluster, changes[configmaps.KUBELET][1], kubelets, set(layout.new)):
            del changes[configmaps.KUBELET]
            message = f"The ConfigMap {configmaps.KUBELET} waits for a run on the whole cluster."
            out.append(
                Place().note("drift", configmaps.KUBELET, message, "run site without --limit")
            )
    out += left_out.of_configmaps(site, {name: paths for name, (_texts, paths) in changes.items()})
    return {name: texts for name, (texts, _paths) in changes.items()}


def _files_left_out(site: Site, staging: KeyStages) -> Iterator[Finding]:
    """All of the control plane must have the same files, also a node that joins it."""
    missing = left_out.nodes(site, control_plane=True)
    paths: dict[str, object] = {}
    for name in site.control_plane if missing else ():
        own = shipped.with_files(site.members[name], [], staging.along.get(name))
        paths |= {path: True for edit in own if edit.component != KUBELET for path in edit.ships}
    if staging.before or any(isinstance(stage, Rewrite) for stage in staging.after):
        paths[keyring.PATH] = True
    yield from left_out.refusals(site, ((shipped.FILE, path) for path in paths), missing)


def needs(site: Site, out: list[Finding]) -> Needs:
    """Compare a site whose surveys are current. With no API, only the nodes' files are compared."""
    if rejected := list(_rejected(site)):
        out += rejected
        return Needs()
    members = {name: site.members[name] for name in site.layout.selected if name in site.members}
    central = any(site.hosts[name].control_plane for name in site.layout.selected)
    staging = encryption.staging(site, out) if central else KeyStages()
    found = {}
    for name, member in members.items():
        own = edits.of_node(site.cluster, member, out)
        found[name] = shipped.with_files(member, own, staging.along.get(name))
    if site.layout.offline:
        return Needs(found)
    out += _files_left_out(site, staging) if central else ()
    maps = _configmaps(site, found, out)
    texts = maps.get(configmaps.PROXY)
    proxy = [settings.of_document(KUBE_PROXY, text or "") for text in texts or ()]
    for name, member in members.items():
        if proxy and stale.should_have_proxy(member):
            found[name].append(Edit(KUBE_PROXY, proxy[0], proxy[1]))
        edited = [edit.component for edit in found[name]]
        found[name] += stale.restarts(member, site.overview.configmaps, out, edited)
        found[name] = certificates.with_new_names(site, member, found[name], out)
    dropped = {name: list(shipped.dropped(member, found[name])) for name, member in members.items()}
    return Needs(
        found,
        maps,
        texts.after if texts else site.overview.configmaps.texts.get(configmaps.PROXY),
        staging,
        {name: paths for name, paths in dropped.items() if paths},
    )
