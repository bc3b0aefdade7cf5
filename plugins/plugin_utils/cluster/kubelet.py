"""The kubelet's flags and drop-ins, which beat its configuration file.

kubeadm writes kubeadm-flags.env only at the join, so it is edited, and flags of others stay in it.
"""

import re
from collections.abc import Iterator

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.kube import kubelet_flags
from ...module_utils.observe.installed import KUBELET_FLAGS, Line
from ..kubernetes import catalogue
from ..kubernetes.version import Minor
from ..model.config import ARGS, GATES, KUBELET, dig
from ..rules.gates import word
from . import settings
from .model import Edit, Member, Texts

_GATES_FLAG = re.compile(r"""--feature[-_]gates[= ]+\\?["']?([^\s"'\\]+)""")
_IDENTITY = ("node-ip", "hostname-override")


def gate_lines(member: Member) -> Iterator[tuple[Line, str, object]]:
    """Each gate that something other than the kubelet's file sets, with its value."""
    sources = member.facts.files.kubelet_sources
    for line in sources.gate_lines:
        for value in _GATES_FLAG.findall(line.text):
            yield from ((line, *gate) for gate in settings.gates_in(value).items())
    for path, text in sources.drop_ins.items():
        rows = [Line(path, number, row) for number, row in enumerate(text.splitlines(), 1)]
        for name, on in settings.gates(settings.of_document(KUBELET, text)).items():
            yield next((row for row in rows if str(name) in row.text), rows[0]), name, on


def _stale_gates(minor: Minor, member: Member, edit: Edit | None, out: list[Finding]) -> set[str]:
    """The gates to take out of kubeadm-flags.env. Other files are not Lockstep's, and are reported."""
    stated = member.host.configs[member.mode].gates(KUBELET)
    stale = set()
    changing = (
        {p[2] for p in settings.differing(edit.before, edit.after) if p[0] == GATES}
        if edit
        else set()
    )
    wanted = catalogue.in_effect(minor, KUBELET, stated)
    for line, name, value in gate_lines(member):
        wins = name in {*stated, *changing} and value != wanted.get(name)
        if (
            wins
            and line.path == KUBELET_FLAGS
            and (name in changing or KUBELET in member.record.written or not member.record.adopted)
        ):
            stale.add(name)
            continue
        here = (
            f"This line sets {name} to {str(value).lower()}, and beats the kubelet's configuration"
        )
        message = (
            f"{here}, where the inventory wants {word(wanted[name]) if name in wanted else 'it unset'}."
            if wins
            else f"{here} and the inventory."
        )
        fix = (
            f"take {name} out of it and restart the kubelet; state the gate in the inventory alone"
        )
        code, severity, subject = (
            ("drift", ERROR, name)
            if wins
            else ("hand-edit", WARNING, f"{member.host.name}/{KUBELET}")
        )
        out.append(
            Finding(code, severity, subject, message, fix, line.path, line.number, member.host.name)
        )
    return stale


def _without(flag: str, stale: set[str]) -> str:
    if not stale or not (match := _GATES_FLAG.match(flag)):
        return flag
    kept = [entry for entry in match[1].split(",") if not stale & settings.gates_in(entry).keys()]
    return f"--feature-gates={','.join(kept)}" if kept else ""


def _settings(words: list[str]) -> settings.Settings:
    found = settings.of_flags(KUBELET, words)
    gates = ",".join(f"{name}={str(on).lower()}" for name, on in settings.gates(found).items())
    flat = {path: value for path, value in found.items() if path[0] == ARGS}
    return flat | ({(ARGS, KUBELET, "feature-gates"): [gates]} if gates else {})


def with_flags(minor: Minor, member: Member, edit: Edit | None, out: list[Finding]) -> Edit | None:
    """`edit` is that of the configuration file."""
    config = member.host.configs[member.mode]
    text = member.facts.files.kubelet_flags
    stale = _stale_gates(minor, member, edit, out)
    wanted = config.args(KUBELET)
    earlier = dig(member.record.settings, ARGS, KUBELET, default={}).keys() - set(_IDENTITY)
    old = kubelet_flags.read(text)
    new = [
        _without(flag, stale) for flag in old if kubelet_flags.name(flag) not in {*earlier, *wanted}
    ]
    new = [
        *filter(None, new),
        *(f"--{name}={value}" for name in sorted(wanted) for value in wanted[name]),
    ]
    before = _settings(old)
    after = _settings(new)
    if not (paths := settings.differing(before, after)):
        return edit
    same = settings.of_document(KUBELET, member.facts.files.texts.get(KUBELET, ""))
    edit = edit or Edit(KUBELET, same, same)
    files = {**edit.files, KUBELET_FLAGS: Texts(text, kubelet_flags.written(text, new))}
    takes_back = edit.takes_back or any(path[2] in earlier for path in paths)
    return Edit(KUBELET, edit.before | before, edit.after | after, files, takes_back)
