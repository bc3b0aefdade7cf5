"""Slips in a file's extraArgs: no name, no value, or a quote inside the value."""

from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding
from ..model.config import ARGS_FIELDS, dig
from ..model.located import Located, Path
from ..rules.checks import QUOTES


def as_kubeadm_reads(source: Located, path: Path, out: list[Finding]) -> Any:
    """An argument with an empty value has the empty text, and one with no name is refused."""
    value = source.value
    if isinstance(value, dict) and path in ARGS_FIELDS:
        return {flag: "" if given is None else given for flag, given in value.items()}
    if isinstance(value, dict) and any(field[: len(path)] == path for field in ARGS_FIELDS):
        return {key: as_kubeadm_reads(child, (*path, key), out) for key, child in source.items()}
    if not isinstance(value, list) or path not in ARGS_FIELDS:
        return value
    entries = []
    for entry in source.elements():
        name = dig(entry.value, "name")
        given = dig(entry.value, "value", default="")
        if name is None and isinstance(entry.value, dict | None):
            message = f"{entry.label} has no name: kubeadm refuses the file."
            out.append(
                entry.place.error(
                    "value-invalid",
                    str(path[-1]),
                    message,
                    "write `- name: FLAG`, with `value:` below it",
                )
            )
        entries.append({"name": name, "value": given})
    return entries


def without_quotes(finding: Finding) -> Finding:
    """A quote inside a flag's value is the whole fault."""
    given = finding.subject + finding.message.rpartition(" has the text ")[2][1:-2]
    if finding.code != "gate-value" or not set(given) & set(QUOTES):
        return finding
    return replace(finding, subject=finding.subject.strip(QUOTES), fix="take out the stray quote")
