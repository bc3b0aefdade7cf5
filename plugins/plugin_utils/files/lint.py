"""All findings for kubeadm files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...module_utils.findings import ERROR, Finding
from .. import rules
from ..kubernetes.version import Version
from ..model.config import CLUSTER, JOIN, KINDS, Config
from ..model.secrets import conceal_finding, environment_values
from ..rules import fields
from . import configs, holders, kind_patches
from .document import Document
from .reader import File


def _shape(document: Document, version: Version | None) -> Iterator[Finding]:
    kind = document.kind
    api = document.api
    body = document.body
    for patch in document.patches:
        yield from kind_patches.dropped(patch, version)
    if api or not document.tool:
        yield from fields.api_version(body, kind, api, version)
    if api or document.tool:
        for finding in fields.check(body, kind, api, version and version.minor):
            # Cluster API has fields of its own among kubeadm's.
            if document.tool != holders.CLUSTER_API or finding.code != "field-unknown":
                yield finding


class Group:
    """Documents that describe one cluster."""

    def __init__(self, files: Sequence[File], version: Version | None) -> None:
        self.files = files
        self.documents: list[Document] = [document for file in files for document in file.documents]
        self.template = any(file.is_template for file in files)
        self.findings = [finding for file in files for finding in file.findings]
        stated = configs.stated_version(self.documents, self.findings)
        self.version = version or stated
        self.overridden = bool(version)

    @property
    def version_is_unreadable(self) -> bool:
        """Whether a YAML error may hide the document that states the version."""
        broken = any(f.code == "yaml-syntax" and f.severity == ERROR for f in self.findings)
        return broken and all(document.kind != KINDS[CLUSTER] for document in self.documents)

    @property
    def is_a_components_file(self) -> bool:
        """Whether it is one that a flag names, such as an audit policy."""
        if self.documents:
            return False
        # A kubeadm file is linted sooner without the rules for these.
        from . import components

        return components.recognise(self.files[0]) is not None

    def _parts(self, version: Version | None) -> Iterator[tuple[list[Document], Version | None]]:
        """The documents of each holder. One that states a version of its own keeps it."""
        parts: dict[int, list[Document]] = {}
        for document in self.documents:
            parts.setdefault(document.holder, []).append(document)
        for documents in parts.values():
            own = (
                None
                if self.overridden or version != self.version
                else configs.stated_version(documents, [])
            )
            yield documents, own or version

    def configs(self, version: Version | None, out: list[Finding]) -> list[Config]:
        more = any(file.hides_documents for file in self.files)
        return [
            config
            for documents, own in self._parts(version)
            for config in configs.configs(documents, own, self.template, out, more)
        ]

    def check(self, version: Version | None) -> list[Finding]:
        if self.is_a_components_file:
            from . import components

            return components.check(self.files[0], version)
        out = list(self.findings)
        for documents, own in self._parts(version):
            out += (finding for document in documents for finding in _shape(document, own))
        shape = {(finding.code, finding.subject, finding.line) for finding in out}
        found: list[Finding] = []
        for config in self.configs(version, found):
            found += rules.check(config)
        if self.version_is_unreadable:
            found = [
                f for f in found if (f.code, f.subject) != ("not-checked", "kubernetesVersion")
            ]
        out += (
            finding
            for finding in found
            if (finding.code, finding.subject, finding.line) not in shape
        )
        order = {file.name: index for index, file in enumerate(self.files)}
        bodies = [document.body.value for document in self.documents]
        environment = frozenset(environment_values(bodies) if out else ())
        out = [
            conceal_finding(
                replace(finding, file=finding.file or self.files[0].name), frozenset(), environment
            )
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
