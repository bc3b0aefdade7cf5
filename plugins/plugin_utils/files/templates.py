"""What a template's placeholders and conditional lines hide from the rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..model.config import ARGS, ARGS_FIELDS, GATES, GATES_FIELDS, dig
from ..model.located import Path
from .document import Document
from .text import STAND_IN

_STATEMENT = r"\s*(\{[%#]|%\{|<%[^=]|\{\{-?\s*(if|else|end|range|with)\b)"


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip())


def _fields_behind(document: Document, line: int, row: str, rows: Sequence[str]) -> set[str]:
    """The top-level fields that a line which was set aside may belong to."""
    starts = {child.place.line or 0: str(key) for key, child in document.body.items()}
    above = max((start for start in starts if start < line), default=None)
    depth = _indent(rows[min(starts) - 1]) if starts else 0
    key = re.match(r"\s*([\w-]+):", row)
    if _indent(row) > depth or row.lstrip().startswith("- "):
        return {starts[above]} if above else set()
    return {key[1] if key else ""}


def with_hidden(
    documents: Sequence[Document], set_aside: Mapping[int, str], rows: Sequence[str]
) -> list[Document]:
    """Each line belongs to the last document that begins above it."""
    hidden: list[set[str]] = [set() for _ in documents]
    starts = [(document.body.place.line or 0, index) for index, document in enumerate(documents)]
    top_level = False
    for line, row in set_aside.items() if documents else ():
        # Below a top-level field that was set aside whole, indented lines are that field's.
        top_level = top_level and line - 1 in set_aside
        if not row.strip() or re.match(_STATEMENT, row):
            continue
        index = max((start for start in starts if start[0] <= line), default=min(starts))[1]
        if not (top_level and row.startswith(" ")):
            hidden[index] |= _fields_behind(documents[index], line, row, rows)
        top_level = top_level or bool(re.match(r"[\w-]+:", row))
    return [
        d._replace(hidden=frozenset(fields)) for d, fields in zip(documents, hidden, strict=True)
    ]


def _stands_in(value: object) -> bool:
    return isinstance(value, str) and bool(STAND_IN.search(value))


def _placeholders(value: Any, path: Path) -> Iterator[Path]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from [path] if _stands_in(key) else _placeholders(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            if path not in ARGS_FIELDS:
                yield from _placeholders(child, (*path, index))
            elif _stands_in(child) or _stands_in(dig(child, "name")):
                yield path
            elif _stands_in(dig(child, "value")):
                yield (*path, str(dig(child, "name")))
    elif _stands_in(value):
        yield path


def with_lifted(path: Path) -> Iterator[Path]:
    """A path in a document, and those of the flags and gates that come from it."""
    yield path
    for section, fields in ((ARGS, ARGS_FIELDS), (GATES, GATES_FIELDS)):
        for field, component in fields.items():
            if field[: len(path)] == path[: len(field)]:
                name = path[len(field) :][:1]
                yield (section, component, *name)
                if section == ARGS and name in ((), ("feature-gates",)):
                    yield (GATES, component)


def unknown(document: Document, section: str) -> frozenset[Path]:
    paths = [(section, field) if field else (section,) for field in document.hidden]
    paths += _placeholders(document.body.value, (section,))
    return frozenset(lifted for path in paths for lifted in with_lifted(path))


def known(value: Any, name: object = "") -> Any:
    """Without what is still a placeholder. A list keeps its length, so that lines stay right."""
    if isinstance(value, dict):
        return {
            key: known(child, value.get("name") if key == "value" else key)
            for key, child in value.items()
            if not _stands_in(key)
        }
    if isinstance(value, list):
        return [known(child) for child in value]
    if not _stands_in(value):
        return value
    if name == "feature-gates":
        return ",".join(entry for entry in value.split(",") if not _stands_in(entry))
    return None
