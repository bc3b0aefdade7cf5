"""Findings for a component's own file, such as an audit policy, that is given to lint alone."""

import re
from dataclasses import replace

from ...module_utils.findings import ERROR, WARNING, Finding
from ..kubernetes import schemas
from ..kubernetes.version import Minor, Version, dotted
from ..model.config import API_SERVER
from ..model.located import Place
from ..model.secrets import conceal_finding
from ..rules import contents
from ..rules.contents import NamedFile
from ..rules.named import admission
from ..rules.named.field import Reader
from . import text
from .reader import File

_FILES = (
    *contents.FILES,
    *(NamedFile(API_SERVER, contents.ADMISSION, form) for form in admission.PLUGINS.values()),
)
# Other tools have kinds of these names too.
_COMMON_KINDS = ("Policy", "Configuration")
# What tells a file whose kind and API version are both wrong, or missing.
_SIGNS = {
    "audit-policy-file": r"(?m)^rules:\s*\n\s*- level:",
    "encryption-provider-config": r"(?m)^resources:\s*\n\s*- (resources|providers):",
    "authentication-config": r"(?m)^(jwt|anonymous):",
    "authorization-config": r"(?m)^authorizers:",
    contents.ADMISSION: r"(?m)^(plugins:\s*\n\s*- (name|path|configuration)|imagePolicy|podNodeSelectorPluginConfig):",
}


def recognise(file: File) -> NamedFile | None:
    """By its kind, or else by an API group that has no other, or else by its fields."""
    api, kind = file.heading
    group = api.partition("/")[0]
    # Those of Kubernetes end in k8s.io, and a slip may have left out the group.
    if "." in group and "k8s" not in group:
        return None
    latest = schemas.measured()[-1]
    known = [(named, *heading) for named in _FILES for heading in named.form.known(latest)]
    by_kind = (named for named, _api, own in known if own == kind and kind not in _COMMON_KINDS)
    by_group = (
        named
        for named, own, _kind in known
        if own.startswith(f"{group}/") and not group.startswith(("apiserver.", "kubelet."))
    )
    by_sign = (
        named for named in contents.FILES if re.search(_SIGNS.get(named.flag, "(?!)"), file.text)
    )
    return next((named for found in (by_kind, by_group, by_sign) for named in found), None)


def _filled_in(file: File) -> str:
    """The component reads a placeholder that is left in as it stands."""
    return text.STAND_IN.sub(lambda match: file.placeholders[int(match[1])], file.text)


def _of_template(findings: list[Finding], file: File) -> list[Finding]:
    """A placeholder's value is not known, and a conditional line may hold what is missing."""
    rows = file.text.split("\n")
    return [
        replace(finding, severity=WARNING)
        if file.has_blocks and finding.severity == ERROR
        else finding
        for finding in findings
        if not (
            finding.line and text.STAND_IN.search("".join(rows[finding.line - 1 : finding.line]))
        )
    ]


def check(file: File, version: Version | None) -> list[Finding]:
    if not (named := recognise(file)):
        return []
    is_template = file.has_blocks or any(own.startswith(("{{", "<%")) for own in file.placeholders)
    content = file.text if is_template else _filled_in(file)

    def judge_for(minor: Minor) -> list[Finding]:
        return contents.judge(
            content, file.name, named.form, Reader(named.component, named.flag, minor)
        )

    found = judge_for(version.minor) if version else contents.in_any_version(file.name, judge_for)
    if version and version.minor not in schemas.measured():
        nearest = dotted(schemas.nearest_measured(version.minor))
        message = (
            f"The file's fields were checked as {nearest} has them, the nearest version with data."
        )
        found.append(Place("", file.name).note("not-checked", dotted(version.minor), message))
    if file.document_count > 1:
        message = f"{named.component} reads only the first of the file's documents."
        found.append(
            Place("", file.name).warning("value-risky", named.flag, message, "split the file")
        )
    if is_template:
        found = [*(f for f in file.findings if f.code == "placeholder"), *_of_template(found, file)]
    concealed = (conceal_finding(finding, frozenset()) for finding in found)
    return sorted(concealed, key=lambda finding: finding.line or 0)
