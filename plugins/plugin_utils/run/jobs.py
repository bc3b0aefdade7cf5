"""What a node is told for its edits: the rehearsal, and the job that makes and watches them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.containerd import CONFIG
from ...module_utils.findings import Finding
from ...module_utils.observe.installed import KUBELET_CONFIG, KUBELET_FLAGS, PATHS
from ...module_utils.observe.membership import STATIC_PODS, digest
from ..compare import kubelet, record, settings, shared
from ..compare.model import CONTAINERD, ETCD, Edit, Member
from ..compare.settings import Settings
from ..inventory import probes
from ..kubernetes import catalogue
from ..kubernetes.version import Minor
from ..model.config import API_SERVER, ARGS, KUBE_PROXY, KUBELET, dig
from ..model.located import Place
from ..render import containerd as runtime
from ..rules.network import split_endpoint


def wanted_gates(minor: Minor, edit: Edit) -> dict[str, bool]:
    """Those that are set, and the defaults of those that are no longer."""
    given = settings.gates(edit.after)
    effect = catalogue.in_effect(minor, edit.component, given)
    return {name: effect[name] for name in settings.gates(edit.before) | given if name in effect}


def _probe(main: Mapping[str, Any]) -> str | None:
    """The kubelet's own probe: if that fails, it ends the component some minutes later."""
    if not (
        probe := dig(main, "readinessProbe", "httpGet") or dig(main, "livenessProbe", "httpGet")
    ):
        return None
    ports = {port.get("name"): port["containerPort"] for port in main.get("ports", ())}
    port = ports.get(probe["port"], probe["port"])
    return probes.url(
        probe.get("scheme", "http").lower(), probe.get("host", "127.0.0.1"), port, probe["path"]
    )


def _watch(member: Member, component: str, state: Settings, text: str | None) -> dict[str, Any]:
    def flag(name: str, default: Any = None) -> Any:
        return state.get((ARGS, component, name), [default])[-1]

    watch: dict[str, Any] = {
        "component": component,
        "flags": None,
        "health": None,
        "metrics": None,
        "gates": {},
        "bystander": False,
    }
    if component in STATIC_PODS:
        pod = settings.load(text or "")
        flags = settings.command(pod)
        # The kubelet expands $(NAME).
        watch.update(
            flags=None if "$" in "".join(flags) else flags, health=_probe(settings.container(pod))
        )
        if component != ETCD:
            address = flag(
                "bind-address", member.identity.address if component == API_SERVER else "127.0.0.1"
            )
            watch["metrics"] = probes.url(
                "https", address, flag("secure-port", probes.SECURE_PORTS[component])
            )
    elif component == KUBELET:
        port = int(flag("healthz-port", state.get((KUBELET, "healthzPort"), 10248)))
        address = flag(
            "healthz-bind-address", state.get((KUBELET, "healthzBindAddress"), "127.0.0.1")
        )
        watch["health"] = probes.url("http", address, port, "/healthz") if port else None
    elif component == KUBE_PROXY:
        local = {
            p["component"]: p["url"]
            for p in probes.local(member.host, member.identity, member.mode)
        }
        address, bound = split_endpoint(state.get((KUBE_PROXY, "healthzBindAddress"), ""))
        health = probes.url(
            "http", address or member.identity.address or "", bound or 10256, "/healthz"
        )
        watch.update(health=health, metrics=local[KUBE_PROXY])
    return watch


def step(minor: Minor, member: Member, edits: Sequence[Edit], name: str) -> dict[str, Any]:
    host, files = member.host, {path: texts for edit in edits for path, texts in edit.files.items()}
    after, before = [], []
    for edit in edits:
        texts = files.get(PATHS.get(edit.component, ""), (None, None))
        watch = _watch(member, edit.component, edit.after, texts[1])
        after.append(watch | {"gates": wanted_gates(minor, edit) if watch["metrics"] else {}})
        if edit.component != KUBE_PROXY:  # Its way back is through the API.
            before.append(_watch(member, edit.component, edit.before, texts[0]))
    components = [edit.component for edit in edits]
    # A new kubelet or containerd may start the static pods anew.
    exposed = (
        {API_SERVER, ETCD} & member.facts["files"].keys()
        if {KUBELET, CONTAINERD} & {*components}
        else set()
    )
    for component in sorted(exposed - {*components}):
        watch = _watch(member, component, {}, member.facts["files"][component])
        for watches in (after, before):
            watches.append(watch | {"flags": None, "bystander": True})
    changes: dict[str, Any] = {
        "written": {c: files[PATHS[c]].after for c in components if PATHS.get(c) in files},
        "stated": sorted(
            shared.ever_stated([member]) | set(record.paths(host, member.mode)), key=str
        ),
    }
    if KUBELET in components:
        changes["settings"] = record.settings(host, member.identity, member.mode)
    old_folders = CONFIG in files and runtime.cni_bin_dirs(
        runtime.parse(files[CONFIG].before or "")
    )
    moved = CONFIG in files and old_folders != runtime.cni_bin_dirs(
        runtime.parse(files[CONFIG].after or "")
    )
    return {
        "id": name,
        "files": {path: texts.after for path, texts in files.items()},
        "expected": {path: digest(texts.before) for path, texts in files.items()},
        "restart": [c for c in components if c in (CONTAINERD, KUBELET)],
        "plugins": moved and {"from": old_folders, "to": host["cni_bin_dir"]},
        "watches": after,
        "watches_before": before,
        "record": json.loads(json.dumps(changes)),
        "timeout": host["timeout"],
        "settle": host["settle_seconds"],
    }


def trials(
    member: Member, edits: Sequence[Edit], proxy_config: str | None
) -> dict[str, dict[str, Any]]:
    """The last of a component's edits is the one that counts."""
    found = {}
    for edit in edits:
        texts = {path: after for path, (_before, after) in edit.files.items()}
        config, flags = (
            {KUBE_PROXY: proxy_config, CONTAINERD: texts.get(CONFIG)}.get(edit.component),
            [],
        )
        if edit.component == KUBELET:
            config = texts.get(KUBELET_CONFIG) or member.facts["files"][KUBELET]
            flags = " ".join(
                kubelet.flags(texts.get(KUBELET_FLAGS, member.facts["kubelet_flags"]))
            ).split()
        elif edit.component in STATIC_PODS:
            flags = settings.command(settings.load(texts[PATHS[edit.component]] or ""))
        found[edit.component] = {
            "config": config,
            "flags": [flag for flag in flags if "$(" not in flag],
        }
    return found


def judge(verdicts: Mapping[str, Mapping[str, str | None]]) -> Iterator[Finding]:
    """change-rejected, on the first of the hosts that have the same complaint."""
    seen = set()
    for host, by_component in verdicts.items():
        for component, complaint in by_component.items():
            if complaint == "" or (component, complaint is None) in seen:
                continue
            seen.add((component, complaint is None))
            finding = (
                Place().error(
                    "change-rejected",
                    component,
                    f"{component} refuses the new settings: {complaint}",
                    "correct what it names",
                )
                if complaint
                else Place().note(
                    "not-checked",
                    component,
                    f"{component}'s binary cannot be run here, so its new settings are not rehearsed.",
                )
            )
            yield replace(finding, host=host)
