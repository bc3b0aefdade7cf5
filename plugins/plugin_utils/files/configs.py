"""Documents become `Config`s: one for each node that they describe."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes.version import Version, parse_version
from ..model.config import CLUSTER, CONTROL_PLANE, INIT, JOIN, KINDS, KUBE_PROXY, KUBELET, Config
from ..model.flags import put_document
from ..model.located import Located
from .loader import Number
from .reader import Document, File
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
    return None


def _known(value: Any) -> Any:
    """Without what is still a placeholder. A list keeps its length, so that lines stay right."""
    if isinstance(value, dict):
        return {key: _known(child) for key, child in value.items() if not STAND_IN.search(key)}
    if isinstance(value, list):
        return [_known(child) for child in value]
    return None if isinstance(value, str) and STAND_IN.search(value) else value


def _put(config: Config, document: Document, template: bool) -> Iterator[Finding]:
    section = SECTIONS[document.kind]
    body = {
        key: value
        for key, value in document.body.value.items()
        if key not in ("apiVersion", "kind")
    }
    source: Located = document.body.holding(_known(body) if template else body)
    config.values.setdefault(section, {})
    config.apis[section] = document.api
    for finding in put_document(config, (section,), source):
        if finding.code.startswith("gate-") and not (template and "has empty" in finding.message):
            # A gate whose value is unreadable is not also a gap.
            config.split |= {finding.subject}
            yield finding
        elif finding.code == "variable-conflict" and finding.subject in config.gates(KUBELET):
            message = f"{finding.message} The kubelet's flag wins over its configuration."
            yield replace(finding, code="gate-conflict", message=message, fix="keep one of the two")
        elif finding.code == "variable-invalid" and "is not the name of a flag" in finding.message:
            yield replace(finding, code="flag-unknown")


def configs(
    documents: Sequence[Document], version: Version | None, template: bool, out: list[Finding]
) -> list[Config]:
    """The init node's first. With neither an Init- nor a JoinConfiguration there is just one."""
    shared = Config(version, from_file=True)
    first = {d.kind: d for d in reversed(documents) if d.kind in SECTIONS}
    for section in (CLUSTER, KUBELET, KUBE_PROXY):
        if document := first.get(KINDS[section]):
            out += _put(shared, document, template)
    # kubeadm init takes what is not in its file as the default. Any other file says nothing of it.
    whole = any(KINDS[s] in first and not first[KINDS[s]].dumped for s in (INIT, CLUSTER))
    given = {*(CONTROL_PLANE if CLUSTER in shared.apis else ()), *shared.apis}
    shared.unseen = (
        frozenset() if whole else frozenset({*CONTROL_PLANE, KUBELET, KUBE_PROXY} - given)
    )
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
