"""A component whose files are to stay as they are, against its process: does it run with them?"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...module_utils.findings import ERROR, WARNING, Finding, is_allowed
from ...module_utils.kube.configmaps import PROXY, ConfigMaps
from ...module_utils.observe.observed import CONTAINERD, NOT_RUNNING, Instance
from ..model.config import ARGS, GATES, KUBE_PROXY, KUBELET, same
from ..model.located import Path, listing
from ..rules.gates import word
from . import edits, fixed, kubelet, process, settings
from .model import Edit, Member
from .process import Difference
from .settings import Settings


def _restart(component: str, file: Settings, lag: list[Difference], reason: str) -> Edit:
    before = {**file, **{d.path: None if d.by_default else d.running for d in lag}}
    return Edit(component, {p: v for p, v in before.items() if v is not None}, file, reason=reason)


def _letters(name: object) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


def _overrider(member: Member, instance: Instance, path: Path) -> str:
    """What beats this field of the kubelet's file, so that no restart would help."""
    for file, text in member.facts.files.kubelet_sources.drop_ins.items():
        if path in settings.of_document(KUBELET, text):
            return file
    if path[0] == GATES:
        return next(
            (line.path for line, name, _on in kubelet.gate_lines(member) if name == path[2]), ""
        )
    field = "v" if path[1:] == ("logging", "verbosity") else _letters(path[1])
    flags = (flag for flag in instance.flags or () if path[0] != ARGS and _letters(flag) == field)
    return next((f"the flag --{flag}" for flag in flags), "")


def _beaten(member: Member, difference: Difference, overrider: str) -> Finding:
    path = difference.path
    host = member.host
    message = (
        f"The kubelet does not run as its file says (running -> inventory): {process.described([difference])}. "
        f"It is overridden by {overrider or 'a flag or a drop-in'}."
    )
    fix = "take that out of the kubelet's unit, drop-ins, "
    fix += "/etc/default/kubelet or /etc/sysconfig/kubelet, and restart it"
    place = host.configs[member.mode].place(*path)
    return replace(
        place.error("drift", settings.name(path).lstrip("-"), message, fix), host=host.name
    )


def _curable(
    member: Member, instance: Instance, lag: list[Difference], out: list[Finding]
) -> list[Difference]:
    """The kubelet's differences that a restart can end. Those of the others that matter are reported."""
    config = member.host.configs[member.mode]
    found = []
    stated = fixed.stated(config)
    own_flags = [f"the flag --{flag}" for flag in config.args(KUBELET)]
    for difference in lag:
        overrider = _overrider(member, instance, difference.path)
        # A gate in another file has been reported with its line.
        said = overrider in own_flags or (overrider and difference.path[0] == GATES)
        if instance.touched and not overrider:
            found.append(difference)
        elif difference.path in stated and not said:
            out.append(_beaten(member, difference, overrider))
    return found


def pending(member: Member, component: str, why: str, severity: str = WARNING) -> Finding:
    fix = (
        "run site again"
        if severity == ERROR
        else f"restart {component} if that is what you want, or undo the edit"
    )
    message = f"{component} does not run with its settings: {why}."
    return Finding("restart-pending", severity, component, message, fix, host=member.host.name)


def _of_file(
    member: Member, component: str, wanted_text: str | None, out: list[Finding]
) -> Edit | None:
    instance = member.process(component)
    config = member.host.configs[member.mode]
    file = edits.read(component, member.facts.files.texts.get(component)) or {}
    wanted = edits.read(component, wanted_text) or file
    by_hand = edits.real_differences(file, wanted, set())
    if component == KUBELET:
        flags = {(ARGS, KUBELET, flag): sorted(v) for flag, v in config.args(KUBELET).items()}
        # systemd splits a value at spaces, and takes its quotes off.
        plain = {path: v for path, v in flags.items() if not re.search(r"""[\s"'\\]""", "".join(v))}
        file = file | plain
        wanted = wanted | plain
    lag = process.differences(instance, file)
    if component == KUBELET:
        lag = _curable(member, instance, lag, out)
    if any(same(d.wanted, wanted.get(d.path)) for d in lag):
        return _restart(component, file, lag, "its file has this already, and the process does not")
    age = f"it is older than {listing(instance.newer_files)}" if instance.newer_files else ""
    # A restart would put somebody's edit into effect.
    unasked = by_hand or (member.record.adopted and component not in member.record.written)
    if age and not unasked:
        return _restart(component, file, lag, age)
    if lag or age:
        out.append(
            pending(
                member, component, f"(running -> file) {process.described(lag)}" if lag else age
            )
        )
    return None


def _of_containerd(member: Member, out: list[Finding]) -> Edit | None:
    if not (newer := member.process(CONTAINERD).newer_files):
        return None
    age = f"it is older than {listing(newer)}"
    if member.record.adopted:
        out.append(pending(member, CONTAINERD, age))
        return None
    return Edit(CONTAINERD, {}, {}, reason=age)


def should_have_proxy(member: Member) -> bool:
    """False for a node that has none, where the user accepts that."""
    accepted = is_allowed("unverified", KUBE_PROXY, member.host.settings.allow)
    return not accepted or member.process(KUBE_PROXY).error != NOT_RUNNING


def of_proxy(member: Member, maps: ConfigMaps) -> Edit | None:
    instance = member.process(KUBE_PROXY)
    file = settings.of_document(KUBE_PROXY, maps.texts[PROXY] or "")
    if instance.error == NOT_RUNNING:
        # With no kubelet, it cannot get one.
        possible = should_have_proxy(member) and member.process(KUBELET).error != NOT_RUNNING
        return Edit(KUBE_PROXY, file, file, reason=NOT_RUNNING) if possible else None
    lag = process.differences(instance, file)
    # Its pod's copy follows the ConfigMap within a minute, and kube-proxy does not read that again.
    behind = (
        instance.mounted is not None and settings.of_document(KUBE_PROXY, instance.mounted) != file
    )
    edited = not maps.list_is_whole and (behind or instance.newer_files)
    if lag or edited or member.identity.name in maps.outdated_proxies:
        return _restart(KUBE_PROXY, file, lag, "it is older than its ConfigMap")
    return None


def restarts(
    member: Member, maps: ConfigMaps, out: list[Finding], edited: Collection[str] = ()
) -> Iterator[Edit]:
    """Of the components that are not `edited`, and so would not restart anyway."""
    survey = member.facts.files.survey
    for component in (name for name in member.components if name not in edited):
        if component == KUBE_PROXY:
            edit = of_proxy(member, maps) if maps.texts.get(PROXY) else None
        elif component == CONTAINERD:
            edit = _of_containerd(member, out)
        else:
            edit = _of_file(
                member, component, survey.wanted.get(component) if survey else None, out
            )
        if edit:
            yield edit


def gate_findings(member: Member, instance: Instance) -> Iterator[Finding]:
    """unverified for a component that is silent, and drift for a gate that is not the inventory's."""
    component = instance.component
    config = member.host.configs[member.mode]
    if instance.error:
        message = f"{component} does not show what it runs with: {instance.error}."
        yield Finding(
            "unverified",
            ERROR,
            component,
            message,
            "get it running, and run again",
            host=member.host.name,
        )
        return
    for gate, wanted in config.gates(component).items():
        if instance.gates.get(gate) is not wanted:
            has = (
                f"runs with {word(instance.gates[gate])} for"
                if gate in instance.gates
                else "does not know"
            )
            message = f"{component} {has} {gate}, and the inventory wants {word(wanted)}."
            fix = "look for a feature-gates flag or field that was set by hand, and remove it"
            yield replace(
                config.place(GATES, component, gate).error("drift", gate, message, fix),
                host=member.host.name,
            )


def verify(member: Member, maps: ConfigMaps, out: list[Finding]) -> None:
    """The last check: every component runs, with its files and with the inventory's gates."""
    silent = [component for component in member.components if member.process(component).error]
    for component in member.components:
        out += gate_findings(member, member.process(component))
    for edit in restarts(member, maps, out, silent):
        changes = settings.describe(
            settings.differing(edit.before, edit.after), edit.before, edit.after
        )
        out.append(pending(member, edit.component, listing(changes, 8) or edit.reason, ERROR))
