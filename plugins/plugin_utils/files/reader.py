"""A file's kubeadm documents, wherever in it they are."""

import base64
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...module_utils.findings import ERROR, Finding
from ..model.config import KINDS, dig
from ..model.located import Located, Place, nearest
from . import holders, loader, templates, text
from .document import Document, embedded

OTHER_KINDS = ("ResetConfiguration", "UpgradeConfiguration")
_GROUPS = ("kubeadm.k8s.io/", "kubelet.config.k8s.io/", "kubeproxy.config.k8s.io/")
# The keys of kubeadm-config, kubelet-config and kube-proxy that hold a document.
_CONFIG_MAP_KEYS = ("ClusterConfiguration", "kubelet", "config.conf")


@dataclass
class File:
    name: str
    documents: list[Document] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    has_blocks: bool = False
    # Whether a template or a YAML error may hide whole documents.
    hides_documents: bool = False
    # For a file that is not kubeadm's: its YAML, and its first document's API version and kind.
    text: str = field(default="", repr=False)
    heading: tuple[str, str] = ("", "")
    document_count: int = 0

    @property
    def is_template(self) -> bool:
        return bool(self.placeholders) or self.has_blocks


def _rooted(source: Located) -> Located:
    """The same value as a document of its own."""
    depth = len(source.path)
    place = source.place
    inner = {
        path[depth:]: at for path, at in source.positions.items() if path[:depth] == source.path
    }
    return Located(source.value, (), {(): (place.file, place.line), **inner})


def _written_files(source: Located, rows: list[str], out: list[Finding]) -> Iterator[Document]:
    """The documents in cloud-init's write_files. Each entry is a file of its own."""
    for entry in holders.listed(source, "write_files"):
        content = str(dig(entry.value, "content", default=""))
        encoded = dig(entry.value, "encoding") in ("b64", "base64")
        if encoded:
            with contextlib.suppress(ValueError):
                content = base64.b64decode(content).decode()
        if not re.search(r"(?m)^apiVersion: .?kube(adm|let|proxy)\.", content):
            continue
        patch = "patch" in str(dig(entry.value, "path"))
        for part in embedded(entry.child("content").holding(content), rows, out, encoded):
            for document in _sort(part, rows, out):
                yield document._replace(
                    holder=entry.place.line or 1, tool="kubeadm" if patch else ""
                )


def _sort(
    source: Located, rows: list[str], out: list[Finding], dumped: bool = False
) -> Iterator[Document]:
    kind, api = (dig(source.value, key) for key in ("kind", "apiVersion"))
    items = (
        source.child("items")
        if str(kind).endswith("List") and dig(source.value, "items")
        else source
    )
    keys = [
        key
        for key in _CONFIG_MAP_KEYS
        if kind == "ConfigMap" and isinstance(dig(source.value, "data", key), str)
    ]
    if isinstance(items.value, list) or (keys and not dumped):
        inner = (
            [_rooted(item) for item in items.elements() if isinstance(item.value, dict)]
            if not keys
            else [d for key in keys for d in embedded(source.child("data").child(key), rows, out)]
        )
        found = [
            document for part in inner for document in _sort(part, rows, out, dumped or bool(keys))
        ]
        if found and (keys or not found[0].dumped):
            wrapper = "ConfigMap" if keys else "List"
            message = f"The configuration is inside a {wrapper}, which kubeadm cannot read."
            out.append(
                source.place.warning(
                    "file-form", wrapper, message, "give kubeadm the documents alone"
                )
            )
        yield from found
    elif holders.is_cluster_api(source) and (held := list(holders.cluster_api(source))):
        yield from held
    elif holders.is_kind(source):
        yield from holders.kind(source, rows, out)
    elif not kind and holders.listed(source, "write_files"):
        yield from _written_files(source, rows, out)
    elif kind in (*KINDS.values(), *OTHER_KINDS) and (
        str(api).startswith("kube") or "/" not in str(api) or ".k8s.io" in str(api)
    ):
        yield Document(kind, api if isinstance(api, str) else "", source, dumped)
    elif str(api).startswith(_GROUPS) and kind not in ("ClusterStatus", "CredentialProviderConfig"):
        guess = nearest(str(kind), [*KINDS.values(), *OTHER_KINDS])
        fix = (
            f"did you mean {guess}?"
            if guess
            else "give the document a kind, such as ClusterConfiguration"
        )
        place = source.child("kind").place if kind else source.place
        out.append(place.error("api-version", str(kind), f"{api} has no kind {kind}.", fix))
    elif kind and api:
        out.append(
            source.place.note(
                "not-checked",
                str(kind)[:80],
                f"This {str(kind)[:80]} is not for kubeadm, and was passed over.",
            )
        )
    else:
        out.append(
            source.place.error(
                "api-version",
                "-",
                "This document has no kind or apiVersion, so kubeadm refuses the file.",
                "add them, or remove a stray ---",
            )
        )


def _without_foreign_placeholders(file: File) -> list[Finding]:
    """In another tool's file, those outside kubeadm's settings are that tool's business."""
    if not file.documents or any(d.hidden or not d.holder for d in file.documents):
        return file.findings
    held = str([(d.body.value, d.version, d.gates and d.gates.value) for d in file.documents])
    numbers = set(text.STAND_IN.findall(held))
    own = {name for number, name in enumerate(file.placeholders) if str(number) in numbers}
    return [f for f in file.findings if f.code != "placeholder" or f.subject in own]


def read(data: bytes, name: str) -> File:
    """Raises a `Refusal` past the limits of size, depth and aliases."""
    file = File(name)
    prepared = text.prepare(data, name, file.findings)
    file.placeholders = prepared.placeholders
    file.has_blocks = bool(prepared.set_aside)
    rows = prepared.yaml.split("\n")
    found = list[Finding]()
    file.text = prepared.yaml
    versions = set()
    for source in loader.documents(prepared.yaml, name, found):
        if not file.document_count:
            api, kind = (str(dig(source.value, key, default="")) for key in ("apiVersion", "kind"))
            file.heading = (api, kind)
        file.document_count += 1
        file.documents += _sort(source, rows, found)
        versions.add(holders.cluster_api_version(source))
    if len(versions := versions - {""}) == 1:
        # The workers' template names no version, and the objects around it do.
        file.documents = [d._replace(version=d.version or min(versions)) for d in file.documents]
    file.documents = templates.with_hidden(file.documents, prepared.set_aside, rows)
    file.hides_documents = any(f.code == "yaml-syntax" for f in found) or any(
        re.match(r"kind:|---|\{%-?\s*include|\{\{|\$", row) for row in prepared.set_aside.values()
    )
    file.findings = text.summarised(_without_foreign_placeholders(file))
    if file.has_blocks:
        # With a template's conditional lines set aside, a broken shape proves nothing.
        fix = "fill in the template, and lint the result"
        found = [
            Place("", f.file, f.line).warning(
                "not-checked",
                "template",
                "This document cannot be read while it is a template.",
                fix,
            )
            if f.severity == ERROR and f.code in ("yaml-syntax", "api-version")
            else f
            for f in found
        ]
    file.findings += found
    seen = set()
    for document in [] if prepared.wrapped else file.documents:
        if (document.holder, document.kind) in seen and not document.dumped and not document.tool:
            message = (
                f"{document.kind} is in the file twice. kubeadm refuses that, or reads only one."
            )
            file.findings.append(
                document.body.place.error(
                    "key-duplicate", document.kind, message, "merge the two, or split the file"
                )
            )
        seen.add((document.holder, document.kind))
    if not file.documents and not any(
        (f.severity == ERROR and f.subject != "-") or f.code == "yaml-syntax" for f in file.findings
    ):
        file.findings = [f for f in file.findings if f.code not in ("api-version", "file-form")]
        message = "The file has no kubeadm document, so nothing was checked."
        fix = "give a file with a ClusterConfiguration or one that a flag names, or use -i for an inventory"
        file.findings.append(Place("", name).error("not-checked", "no-document", message, fix))
    return file
