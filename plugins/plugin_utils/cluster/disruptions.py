"""What a plan's restarts would take from the nodes: their running state, or a protection."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from ...module_utils.archive import Index
from ...module_utils.findings import Finding
from ...module_utils.observe.containerd import CONFIG
from ...module_utils.observe.installed import PATHS
from ...module_utils.observe.membership import SHIPPED, STATIC_PODS
from ...module_utils.observe.observed import CONTAINERD, ETCD
from ...module_utils.observe.references import ENCRYPTION
from ..model import keyring
from ..model.config import API_SERVER, ARGS, CONTROL_PLANE, INIT, KUBELET, dig
from ..model.located import Place, listing
from ..render import containerd
from . import (
    encryption,
    fixed,
    kubelet,
    kubelet_state,
    next_start,
    protections,
    reading,
    runtime_state,
    settings,
    wiring,
)
from .model import Edit, Member, Texts, files_after
from .protections import Protection
from .reading import Reading
from .site import Site


class Restarting(Protocol):
    """What a step of a plan restarts, as its `Summary` has it."""

    @property
    def kind(self) -> str: ...

    @property
    def hosts(self) -> Sequence[str]: ...

    @property
    def restarts(self) -> Sequence[str]: ...


def _gathered(findings: Iterable[tuple[str, Finding]]) -> Iterator[Finding]:
    """One finding for all the hosts that have the same."""
    hosts: dict[Finding, dict[str, None]] = {}
    for host, finding in findings:
        hosts.setdefault(finding, {})[host] = None
    for finding, names in hosts.items():
        if len(names) == 1:
            yield replace(finding, host=next(iter(names)))
        else:
            yield replace(finding, message=f"On {listing(names)}: {finding.message}")


def _wiring(site: Site, host: str) -> Iterator[Finding]:
    if host in site.members:
        yield from wiring.of_kubelet(site.members[host])
    else:
        yield from wiring.of_unit(site.facts[host].files.kubelet_command)
    if containerd.is_managed(site.hosts[host]):
        yield from wiring.of_containerd(site.facts[host].containerd)


def unreached(site: Site) -> Iterator[Finding]:
    """For the run's hosts whose kubelet or containerd reads other files than Lockstep writes."""
    return _gathered((host, f) for host in site.layout.selected for f in _wiring(site, host))


def _texts(view: Reading) -> dict[str, str]:
    files = ((flag, file) for flag in protections.FILES for file in view.given_to(API_SERVER, flag))
    return {flag: file.text for flag, file in files if file.text}


def _of_pods(
    member: Member, components: Collection[str], edits: Sequence[Edit]
) -> tuple[set[Protection], set[Protection]]:
    """The static pods' protections now, and after the edits."""
    manifests = {**member.facts.files.texts, **files_after(edits)}
    texts = _texts(reading.as_it_is(member))
    # A file that cannot be read is taken to say what the present one does.
    new_texts = texts | _texts(reading.after(member, edits))
    before: set[Protection] = set()
    after: set[Protection] = set()
    for pod in (pod for pod in STATIC_PODS if pod in components and pod in manifests):
        before |= protections.of_pod(pod, reading.running_flags(member, pod), texts)
        after |= protections.of_pod(pod, reading.flags_in(manifests[pod]), new_texts)
    return before, after


def _of_member(
    member: Member, components: Collection[str], edits: Sequence[Edit]
) -> Iterator[Finding]:
    host = member.host
    before, after = _of_pods(member, components, edits) if host.control_plane else (set(), set())
    if KUBELET in components:
        running = next_start.now(member)
        starting = next_start.after(member, edits)
        yield from wiring.of_settings(member, starting)
        yield from kubelet_state.refusals(member, running, starting)
        before |= protections.of_kubelet(running)
        after |= protections.of_kubelet(starting)
    if CONTAINERD in components and containerd.is_managed(host):
        observed = member.facts.containerd
        present = observed["files"][CONFIG]
        text = next((edit.files[CONFIG].after for edit in edits if CONFIG in edit.files), present)
        place = host.place("containerd_configuration")
        yield from runtime_state.refusals(place, observed, text or "")
        before |= protections.of_containerd(present)
        after |= protections.of_containerd(text)
    yield from protections.removed(before, after, host.settings.allow)


def _upgrade_edits(site: Site, member: Member) -> list[Edit]:
    """An upgrade writes all of kubeadm's files anew, from the inventory."""
    files = member.facts.files
    edits = [
        Edit(component, {}, {}, {PATHS[component]: Texts(files.texts.get(component), text)})
        for component, text in (files.survey.wanted.items() if files.survey else ())
    ]
    flags = kubelet.with_flags(site.cluster.version.minor, member, None, [])
    return [*edits, flags] if flags else edits


def _etcd_moves(member: Member) -> Iterator[Finding]:
    """For an upgrade, which also overwrites an edit by hand once the user accepts that."""
    files = member.facts.files
    if not (files.survey and ETCD in files.survey.wanted and ETCD in files.texts):
        return
    before = settings.of_pod(ETCD, files.texts[ETCD])
    after = settings.of_pod(ETCD, files.survey.wanted[ETCD])
    for path in settings.differing(before, after):
        if fixed.ON_A_NODE.get(path) == fixed.ELSEWHERE:
            sides = (before.get(path), after.get(path))
            yield fixed.refusal(Place(), path, *sides, fixed.ELSEWHERE, ETCD)


def _of_upgrade(site: Site, member: Member, components: Collection[str]) -> Iterator[Finding]:
    yield from _of_member(member, components, _upgrade_edits(site, member))
    yield from _etcd_moves(member)
    if API_SERVER in components:
        before = protections.of_encryption_flag(reading.running_flags(member, API_SERVER))
        after = protections.of_encryption_flag(member.host.configs[member.mode].args(API_SERVER))
        yield from protections.removed(before, after, ())


def of_restarts(
    site: Site, steps: Iterable[Restarting], edits: Mapping[str, Sequence[Edit]]
) -> Iterator[Finding]:
    """`edits` has the files that the run writes. All others take effect as they are."""
    restarted: dict[str, set[str]] = {}
    upgraded = set()
    for step in steps:
        for host in (host for host in step.hosts if host in site.members):
            member = site.members[host]
            components = member.components if step.kind == "reboot" else step.restarts
            restarted.setdefault(host, set()).update(components)
            # Either can take the node's API server with it.
            if member.host.control_plane and {ETCD, CONTAINERD} & set(components):
                restarted[host].add(API_SERVER)
            if step.kind == "upgrade":
                upgraded.add(host)
    findings: list[tuple[str, Finding]] = []
    for host, names in restarted.items():
        member = site.members[host]
        if host in upgraded:
            findings += ((host, f) for f in _of_upgrade(site, member, names))
        elif names:
            findings += ((host, f) for f in _of_member(member, names, edits.get(host, ())))
    yield from _gathered(findings)
    servers = [host for host, names in restarted.items() if API_SERVER in names]
    yield from encryption.unseen_edit(site, servers)


def _in_archive(index: Index) -> set[Protection]:
    """The protections of a backup's cluster. Its record may be older than its files."""
    arguments = {c: dict(dig(dict(index.settings), ARGS, c, default={})) for c in CONTROL_PLANE}
    server = arguments[API_SERVER]
    for path in index.files:
        if path.startswith(prefix := f"{SHIPPED}/{API_SERVER}."):
            server[path.removeprefix(prefix)] = [path]
    if keyring.PATH in index.files:
        server[ENCRYPTION] = [keyring.PATH]
    return protections.of_arguments(arguments)


def of_rebuilds(site: Site, index: Index) -> Iterator[Finding]:
    """For a restore, whose fresh hosts get a control plane from the inventory alone."""
    members = [site.members[host] for host in site.control_plane]
    flags = [{c: reading.running_flags(m, c) for c in CONTROL_PLANE} for m in members]
    whole = [arguments for arguments in flags if arguments[API_SERVER]]
    before = protections.of_arguments(whole[0]) if whole else _in_archive(index)
    findings = []
    for name in site.layout.new:
        host = site.hosts[name]
        after = protections.of_config(host.configs[INIT])
        findings += [(name, f) for f in protections.removed(before, after, host.settings.allow)]
    return _gathered(findings)
