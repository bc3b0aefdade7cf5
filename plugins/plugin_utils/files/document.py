"""One of kubeadm's documents, wherever in a file it was found."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils.findings import Finding
from ..model.located import Located, Place
from . import loader


class Patch(NamedTuple):
    """What a patch in kind's configuration is for. Without an API version it is for any."""

    kind: str
    api: str
    place: Place


class Document(NamedTuple):
    kind: str
    # Empty where the document names none.
    api: str
    body: Located
    # From a ConfigMap: the cluster's other documents may exist though they are not given.
    dumped: bool = False
    # The line of the object or the entry that holds it. Documents of one holder belong together.
    holder: int = 0
    # A fragment, which the named tool completes.
    tool: str = ""
    # The version that its holder states.
    version: str = ""
    # Gates that its holder sets on every component.
    gates: Located | None = None
    # Each top-level field in which a template may have more, or "" for any.
    hidden: frozenset[str] = frozenset()
    # All of its holder's patches.
    patches: tuple[Patch, ...] = ()


def embedded(
    entry: Located, rows: list[str], out: list[Finding], encoded: bool = False
) -> Iterator[Located]:
    """Below `key: |` the lines are the file's own. A quoted or encoded text is all on the key's line."""
    place = entry.place
    line = place.line or 1
    block = not encoded and re.search(r"\|[-+0-9]*\s*(#.*)?$", rows[line - 1][-200:])
    found: list[Finding] = []
    for document in loader.documents(entry.value, place.file or "", found, line):
        yield document if block else Located(document.value, (), {(): (place.file, line)})
    out += (
        found
        if block
        else [place.finding(f.severity, f.code, f.subject, f.message, f.fix) for f in found]
    )
