"""All findings for kubeadm files."""

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils.findings import ERROR, Finding
from .. import rules
from ..kubernetes.version import Version
from ..model.config import JOIN, KINDS, Config
from ..rules import fields
from . import configs
from .reader import Document, File


class Group:
    """Documents that describe one cluster."""

    def __init__(self, files: Sequence[File], version: Version | None) -> None:
        self.files = files
        self.documents: list[Document] = [document for file in files for document in file.documents]
        self.template = any(file.is_template for file in files)
        self.findings = [finding for file in files for finding in file.findings]
        stated = configs.stated_version(self.documents, self.findings)
        self.version = version or stated

    def configs(self, version: Version | None, out: list[Finding]) -> list[Config]:
        return (
            configs.configs(self.documents, version, self.template, out) if self.documents else []
        )

    def check(self, version: Version | None) -> list[Finding]:
        out = list(self.findings)
        for kind, api, body, _ in self.documents:
            out += fields.api_version(body, kind, api, version)
            out += fields.check(body, kind, api, version and version.minor)
        shape = {(finding.code, finding.subject, finding.line) for finding in out}
        # What could not be parsed may hold whatever seems to be missing.
        whole = not self.template and not any(
            f.code == "yaml-syntax" and f.severity == ERROR for f in out
        )
        found: list[Finding] = []
        for config in self.configs(version, found):
            found += rules.check(config, whole)
        out += (
            finding
            for finding in found
            if (finding.code, finding.subject, finding.line) not in shape
        )
        order = {file.name: index for index, file in enumerate(self.files)}
        out = [
            finding if finding.file else replace(finding, file=self.files[0].name)
            for finding in out
        ]
        return sorted(
            once(out), key=lambda finding: (order.get(finding.file or "", 0), finding.line or 0)
        )


def once(findings: Sequence[Finding]) -> list[Finding]:
    """A gate that is wrong on five components is one fault, shown where it first appears."""
    first: dict[object, Finding] = {}
    for finding in findings:
        repeats = finding.code.startswith("gate-") or finding.code in (
            "not-checked",
            "address-in-cidr",
        )
        first.setdefault(
            (
                finding.code,
                finding.subject,
                finding.message,
                finding.file,
                None if repeats else finding.line,
            ),
            finding,
        )
    return list(first.values())


def groups(files: Sequence[File], version: Version | None) -> list[Group]:
    """kubeadm reads one file, so each stands alone. Only dumps of different ConfigMaps belong together."""
    dumps = [
        file
        for file in files
        if file.documents and all(document.dumped for document in file.documents)
    ]
    kinds = [
        document.kind
        for file in dumps
        for document in file.documents
        if document.kind != KINDS[JOIN]
    ]
    together = dumps if len(set(kinds)) == len(kinds) else []
    alone = [file for file in files if not any(file is dump for dump in together)]
    return [Group(group, version) for group in (*([file] for file in alone), together) if group]
