"""Documents become `Config`s: one for each node that they describe."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes import schemas
from ..kubernetes.version import Version, parse_version
from ..model.config import (
    ARGS,
    CLUSTER,
    COMPONENTS,
    CONTROL_PLANE,
    GATES,
    INIT,
    JOIN,
    KINDS,
    KUBE_PROXY,
    KUBELET,
    Config,
)
from ..model.flags import put_document, put_gates, read_gates
from ..model.located import Located
from ..rules.setting import candidates
from . import arguments, templates
from .document import Document
from .loader import Number
from .reader import File
from .text import STAND_IN

SECTIONS = {kind: section for section, kind in KINDS.items()}
_LABEL = re.compile(r"(?:ci/)?(?:stable|latest)(?:-(\d+)(\.\d+)?)?")


def stated_version(documents: Sequence[Document], out: list[Finding]) -> Version | None:
    """`stable-1.32` gives a minor; `stable` alone gives none."""
    for document in documents:
        if document.kind == KINDS[CLUSTER] and (
            value := document.body.value.get("kubernetesVersion")
        ):
            text = value.text if isinstance(value, Number) else str(value)
            if label := _LABEL.fullmatch(text):
                return parse_version(label[1] + label[2]) if label[2] else None
            version = parse_version(text.removeprefix("ci/"))
            if (
                isinstance(value, str)
                and not STAND_IN.search(text)
                and (not version or version.patch is None)
            ):
                message = f"{text!r} is neither a full version nor a label such as stable-1.32, so kubeadm refuses it."
                place = document.body.child("kubernetesVersion").place
                out.append(
                    place.error(
                        "field-type",
                        "kubernetesVersion",
                        message,
                        "write all three numbers, as in v1.32.3",
                    )
                )
            return version
    return next(filter(None, (parse_version(document.version) for document in documents)), None)


def _shared_gates(config: Config, gates: Located, template: bool) -> list[Finding]:
    out: list[Finding] = []
    if template and templates.known(gates.value) != gates.value:
        config.unknown |= {(GATES,)}
    read = read_gates(gates.holding(templates.known(gates.value)), out, nullable=template)
    return out + [f for component in COMPONENTS for f in put_gates(config, component, read)]


def _put(config: Config, document: Document, template: bool) -> Iterator[Finding]:
    section = SECTIONS[document.kind]
    nameless: list[Finding] = []
    read = arguments.as_kubeadm_reads(document.body, (section,), nameless)
    body = {key: value for key, value in read.items() if key not in ("apiVersion", "kind")}
    # A conditional line may hold the name.
    yield from () if document.hidden else nameless
    source: Located = document.body.holding(templates.known(body) if template else body)
    if template:
        config.unknown |= templates.unknown(document, section)
    if document.gates:
        yield from _shared_gates(config, document.gates, template)
    config.values.setdefault(section, {})
    config.apis[section] = document.api
    config.places.setdefault((section,), source.place)
    for finding in put_document(config, (section,), source):
        if finding.code.startswith("gate-") and not (template and "has empty" in finding.message):
            # A gate whose value is unreadable is not also a gap.
            config.split |= {finding.subject}
            yield arguments.without_quotes(finding)
        elif finding.code == "variable-conflict" and finding.subject in config.gates(KUBELET):
            message = f"{finding.message} The kubelet's flag wins over its configuration."
            yield replace(finding, code="gate-conflict", message=message, fix="keep one of the two")
        elif finding.code == "variable-invalid" and "is not the name of a flag" in finding.message:
            # The flag that it stands for is not also missing.
            meant = re.split(r"[=\s]", finding.subject.lstrip("- "))[0]
            config.unknown |= {
                (ARGS, component, meant)
                for component in COMPONENTS
                if meant in schemas.flags(candidates(config)[-1], component)
            }
            yield replace(finding, code="flag-unknown")


def configs(
    documents: Sequence[Document],
    version: Version | None,
    template: bool,
    out: list[Finding],
    more_documents: bool = False,
) -> list[Config]:
    """The init node's first. With neither an Init- nor a JoinConfiguration there is just one.

    With `more_documents`, those that are not given may be hidden by a template or a YAML error.
    """
    shared = Config(version, from_file=True, partial=any(d.tool for d in documents))
    first = {d.kind: d for d in reversed(documents) if d.kind in SECTIONS}
    if more_documents:
        lacking = (section for section, kind in KINDS.items() if kind not in first)
        shared.unknown = frozenset(path for s in lacking for path in templates.with_lifted((s,)))
    for section in (CLUSTER, KUBELET, KUBE_PROXY):
        for document in (d for d in documents if d.kind == KINDS[section]):
            if document.tool or document is first[document.kind]:
                out += _put(shared, document, template)
    for document in (d for d in documents if d.kind not in SECTIONS):
        shared.put((document.kind,), document.body.holding(templates.known(document.body.value)))
    # kubeadm init takes what is not in its file as the default. Any other file says nothing of it.
    whole = any(KINDS[s] in first and not first[KINDS[s]].dumped for s in (INIT, CLUSTER))
    whole = whole and not shared.partial
    given = {*(CONTROL_PLANE if CLUSTER in shared.apis else ()), *shared.apis}
    shared.unseen = (
        frozenset() if whole else frozenset({*CONTROL_PLANE, KUBELET, KUBE_PROXY} - given)
    )
    if any(d.tool == "kubeadm" for d in documents):  # A patch says nothing of what it leaves out.
        shared.unseen = frozenset(COMPONENTS)
    found: list[Config] = []
    for document in sorted(
        (d for d in documents if d.kind in (KINDS[INIT], KINDS[JOIN])), key=lambda d: d.kind
    ):
        config = shared.copy()
        out += _put(config, document, template)
        if document.kind == KINDS[JOIN] and found:
            config.set(
                (INIT, "skipPhases"), found[0].items(INIT, "skipPhases"), found[0].place(INIT)
            )
        found.append(config)
    return found if KINDS[INIT] in first else [shared, *found]


def restored(files: Sequence[File]) -> list[Document]:
    """The documents with each placeholder back in place, as plain text."""

    def back(value: Any, texts: list[str]) -> Any:
        if isinstance(value, dict):
            return {back(key, texts): back(child, texts) for key, child in value.items()}
        if isinstance(value, list):
            return [back(child, texts) for child in value]
        if isinstance(value, str):
            return STAND_IN.sub(
                lambda found: "".join(texts[int(found[1]) :][:1]) or found[0], value
            )
        return float(value) if isinstance(value, float) else value

    return [
        d._replace(body=d.body.holding(back(d.body.value, f.placeholders)))
        for f in files
        for d in f.documents
    ]
