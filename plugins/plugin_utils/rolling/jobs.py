"""What a node is told for its edits: the rehearsal, and the job that makes and watches them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.job.actions import (
    Action,
    CarryPlugins,
    Job,
    RecordUpdate,
    Restart,
    RestartProcess,
    Ship,
    WriteFile,
    WritePrivate,
)
from ...module_utils.job.execution import RunJob
from ...module_utils.job.watch import Watch
from ...module_utils.kube import kubelet_flags
from ...module_utils.kube.streams import url_of
from ...module_utils.messages import Object
from ...module_utils.observe.containerd import CONFIG, PROXY_DROP_IN
from ...module_utils.observe.installed import KUBELET_CONFIG, KUBELET_FLAGS, PATHS
from ...module_utils.observe.membership import STATIC_PODS
from ...module_utils.observe.observed import CONTAINERD, ETCD, NOT_RUNNING, SECURE_PORTS
from ...module_utils.observe.rehearsal import Rehearse, Verdicts
from ..cluster import reading, settings, shared
from ..cluster.edits import read
from ..cluster.model import Edit, Member, files_after, ships_after
from ..cluster.reading import Reading
from ..cluster.settings import Settings
from ..inventory import record
from ..inventory.model import Cluster
from ..kubernetes import catalogue
from ..kubernetes.version import Minor
from ..model.config import API_SERVER, ARGS, CONTROLLER_MANAGER, KUBE_PROXY, KUBELET, SCHEDULER, dig
from ..model.located import Place
from ..render import containerd
from ..rules.network import split_endpoint

# A new kubelet is ready before it has begun to make its static pods anew.
_STATIC_PODS_FOLLOW = 5


def wanted_gates(minor: Minor, edit: Edit) -> dict[str, bool]:
    """Those that are set, and the defaults of those that are no longer."""
    given = settings.gates(edit.after)
    effect = catalogue.in_effect(minor, edit.component, given)
    return {name: effect[name] for name in settings.gates(edit.before) | given if name in effect}


def unchanged(member: Member, component: str, proxy_config: str | None, reason: str = "") -> Edit:
    """A restart with the settings that the component's file has."""
    text = member.facts.files.texts.get(component)
    found = (
        settings.of_document(KUBE_PROXY, proxy_config or "")
        if component == KUBE_PROXY
        else read(component, text) or {}
    )
    if component == KUBELET:
        given = settings.of_flags(KUBELET, kubelet_flags.read(member.facts.files.kubelet_flags))
        found |= given
    return Edit(component, found, found, reason=reason)


def reverse(edit: Edit) -> Edit:
    return replace(edit, before=edit.after, after=edit.before)


def _probe(main: Object) -> str | None:
    """The kubelet's own probe: if that fails, it ends the component some minutes later."""
    if not (
        probe := dig(main, "readinessProbe", "httpGet") or dig(main, "livenessProbe", "httpGet")
    ):
        return None
    ports = {port.get("name"): port["containerPort"] for port in main.get("ports", ())}
    port = ports.get(probe["port"], probe["port"])
    return url_of(
        probe.get("scheme", "http").lower(), probe.get("host", "127.0.0.1"), port, probe["path"]
    )


def watch(member: Member, component: str, state: Settings, manifest: str | None = None) -> Watch:
    def setting(flag: str, field: str, default: Any) -> Any:
        return state.get((ARGS, component, flag), [state.get((component, field), default)])[-1]

    if component in STATIC_PODS:
        pod = settings.load(manifest or "")
        flags = settings.command(pod)
        # The kubelet expands $(NAME).
        return Watch(
            component, None if "$" in "".join(flags) else flags, _probe(settings.container(pod))
        )
    if component == KUBELET:
        address = setting("healthz-bind-address", "healthzBindAddress", "127.0.0.1")
        port = int(setting("healthz-port", "healthzPort", 10248))
        return Watch(component, health=url_of("http", address, port, "/healthz") if port else None)
    if component == KUBE_PROXY:
        address, bound = split_endpoint(state.get((KUBE_PROXY, "healthzBindAddress"), ""))
        return Watch(
            component,
            health=url_of(
                "http", address or member.identity.address or "", bound or 10256, "/healthz"
            ),
        )
    return Watch(component)


def _bystanders(member: Member, restarted: set[str]) -> set[str]:
    """The static pods that a job may restart although it does not mean to."""
    if restarted & {KUBELET, CONTAINERD}:
        return {API_SERVER, ETCD}
    # The job ends an API server that holds etcd up. A broken one must not block etcd's change.
    if ETCD in restarted and not member.facts.api_fault:
        return {API_SERVER}
    return set()


def _watches(
    minor: Minor, member: Member, edits: Sequence[Edit]
) -> tuple[list[Watch], list[Watch]]:
    """For after the job, and for after its rollback."""
    after = []
    before = []
    texts = member.facts.files.texts
    for edit in edits:
        component = edit.component
        unchanged = texts.get(edit.component)
        old, new = edit.files.get(PATHS.get(component, ""), (unchanged, unchanged))
        shows_gates = component in (*SECURE_PORTS, KUBE_PROXY)
        gates = wanted_gates(minor, edit) if shows_gates else {}
        after.append(
            replace(
                watch(member, component, edit.after, new),
                gates=gates,
                listeners=list(edit.listeners),
            )
        )
        if component != KUBE_PROXY:  # Its way back is through the API.
            before.append(watch(member, component, edit.before, old))
    components = {edit.component for edit in edits}
    for component in sorted(_bystanders(member, components) & texts.keys() - components):
        bystander = replace(
            watch(member, component, {}, texts[component]), flags=None, bystander=True
        )
        after.append(bystander)
        before.append(bystander)
    return after, before


def _followers(member: Member, watches: Sequence[Watch]) -> list[str]:
    """Only those that are well now, so that a broken one cannot block the change that mends it."""
    watched = {watch.component for watch in watches}
    if member.facts.api_fault or not watched & {API_SERVER, ETCD}:
        return []
    return [
        component
        for component in (CONTROLLER_MANAGER, SCHEDULER)
        if component not in watched and not member.process(component).error
    ]


def _actions(member: Member, edits: Sequence[Edit]) -> Iterator[Action]:
    yield from (action for edit in edits for action in edit.actions)
    # Before a manifest that names them.
    yield from (Ship(path, text) for path, text in ships_after(edits).items())
    for path, (before, after) in (entry for edit in edits for entry in edit.files.items()):
        if path == CONFIG:
            old, new = (
                containerd.cni_bin_dirs(containerd.parse(text or "")) for text in (before, after)
            )
            if old != new:
                yield CarryPlugins(old, member.host.settings.cni_bin_dir)
        if path == CONFIG and containerd.has_login(member.host):
            yield WritePrivate(path, before, after)
        else:
            yield WriteFile(
                path, before, after, 0o644 if path in (CONFIG, PROXY_DROP_IN) else 0o600
            )
    # The kubelet itself restarts a pod whose manifest changes, and the API replaces kube-proxy.
    for edit in (e for e in edits if e.component in STATIC_PODS and not e.files):
        alone = edit.on_request and member.process(edit.component).error != NOT_RUNNING
        yield (RestartProcess if alone else Restart)(edit.component)
    services = [c for c in (CONTAINERD, KUBELET) if any(edit.component == c for edit in edits)]
    yield from map(Restart, services)


def job(cluster: Cluster, member: Member, edits: Sequence[Edit], name: str) -> RunJob:
    host = member.host
    mode = member.mode
    vaulted = record.vaulted(host, mode, cluster.secrets) | set(map(tuple, member.record.vaulted))
    has_kubelet = any(edit.component == KUBELET and not edit.on_request for edit in edits)
    update = RecordUpdate(
        written=files_after(edits),
        stated=sorted(shared.ever_stated([member]) | set(record.paths(host, mode)), key=str),
        vaulted=sorted(vaulted, key=str),
        settings=record.settings(host, member.identity, mode) if has_kubelet else None,
        names={name: listed for edit in edits for name, listed in edit.names.items()},
    )
    after, before = _watches(cluster.version.minor, member, edits)
    actions = list(_actions(member, edits))
    followers = _followers(member, after)
    settle = host.settings.settle_seconds
    if any(edit.component == KUBELET for edit in edits) and any(own.bystander for own in after):
        settle = max(settle, _STATIC_PODS_FOLLOW)
    work = Job(name, actions, after, before, host.settings.timeout, settle, followers)
    return RunJob(work, update)


def expanded_flags(manifest: str) -> list[str]:
    """A pod's flags, with $(NAME) filled in where the pod gives the value."""
    pod = settings.load(manifest)
    given = {
        e["name"]: str(e["value"]) for e in settings.container(pod).get("env") or () if "value" in e
    }
    return [
        re.sub(r"\$\((\w+)\)", lambda m: given.get(m[1], m[0]), flag)
        for flag in settings.command(pod)
    ]


def _to_stage(view: Reading, component: str) -> dict[str, str]:
    """The sandbox finds certificates that the pod has at the host's own path."""
    files = (read.file for read in view.of(component))
    return {
        file.path: file.text
        for file in files
        if file.text is not None
        and (
            file.path in view.shipped or file.source != file.path or "-----BEGIN " not in file.text
        )
    }


def trial(
    component: str, config: str | None, flags: Sequence[str], view: Reading
) -> dict[str, Object]:
    """The component's entry in a rehearsal.

    It has none if only the kubelet knows a flag's value, since the rest might not go without it.
    """
    if any("$(" in flag for flag in flags):
        return {}
    return {component: {"config": config, "flags": flags, "files": _to_stage(view, component)}}


def rehearsal(member: Member, edits: Sequence[Edit], proxy_config: str | None) -> Rehearse:
    trials: dict[str, Object] = {}
    files = member.facts.files
    view = reading.after(member, edits)
    for edit in edits:
        component = edit.component
        texts = {path: after for path, (_before, after) in edit.files.items()}
        config = {KUBE_PROXY: proxy_config, CONTAINERD: texts.get(CONFIG)}.get(component)
        flags = []
        if component == KUBELET:
            config = texts.get(KUBELET_CONFIG) or files.texts.get(KUBELET)
            flags = " ".join(
                kubelet_flags.read(texts.get(KUBELET_FLAGS, files.kubelet_flags))
            ).split()
        elif component in STATIC_PODS:
            flags = expanded_flags(texts.get(PATHS[component]) or files.texts[component])
        trials |= trial(component, config, flags, view)
    return Rehearse(trials)


def judge(rehearsals: Mapping[str, Verdicts]) -> Iterator[Finding]:
    """change-rejected, on the first of the hosts that have a complaint about a component."""
    seen = set()
    for host, verdicts in rehearsals.items():
        for component, complaint in verdicts.items():
            if complaint == "" or (component, complaint is None) in seen:
                continue
            seen.add((component, complaint is None))
            if complaint:
                message = f"{component} refuses the new settings: {complaint}"
                finding = Place().error(
                    "change-rejected", component, message, "correct what it names"
                )
            else:
                message = f"{component}'s binary cannot be run here, so its new settings are not rehearsed."
                finding = Place().note("not-checked", component, message)
            yield replace(finding, host=host)
