"""What a component's decoder makes of a document: its kind, its API version and its fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ....module_utils.findings import WARNING, Finding, Refusal, errors
from ...files.loader import documents
from ...kubernetes import schemas
from ...kubernetes.version import Minor, dotted
from ...model.located import Located, describe, listing, nearest
from ..fields import wanted_type
from .field import Field, Reader

ALWAYS: Minor = (1, 0)
NEVER: Minor = (2, 0)
_STAGES = {"alpha": 0, "beta": 1, None: 2}


class Format(NamedTuple):
    # A pattern for the "API KIND" of its documents.
    headings: str
    rules: Callable[[Field], Iterator[Finding]]
    # From this minor on, an unknown or repeated field stops the component.
    strict_since: Minor = ALWAYS
    # The kind that the component takes a document without one for.
    default_kind: str = ""

    def known(self, minor: Minor) -> list[tuple[str, str]]:
        """Each API version and kind that the minor reads, the newest last."""
        found = (h.split() for h in schemas.file_fields(minor) if re.fullmatch(self.headings, h))
        return sorted(((api, kind) for api, kind in found), key=lambda pair: _age(pair[0]))


def _age(api: str) -> tuple[int, ...]:
    """For ordering API versions. One without a group is the oldest."""
    match = re.fullmatch(r".+/v(\d{1,3})(?:(alpha|beta)(\d{1,3}))?", api)
    return (int(match[1]), _STAGES[match[2]], int(match[3] or 0)) if match else ()


def _kind_of(value: object) -> str:
    """Without the value itself, which may be a secret."""
    if isinstance(value, str):
        return "text"
    return (
        "a number"
        if type(value) is not bool and isinstance(value, int | float)
        else describe(value)
    )


def _unknown(field: Field, siblings: Sequence[str], strict: bool) -> Finding:
    reader = field.reader
    guess = nearest(str(field.source.path[-1]), siblings)
    fix = f"did you mean {guess}?" if guess else "delete it, or check its indentation"
    if strict:
        cause = f"is not a field in {dotted(schemas.nearest_measured(reader.minor))}"
        return field.refused(cause, fix, reader.is_measured, "field-unknown")
    if reader.flag == "audit-policy-file" and field.source.path[0] == "rules":
        return field.risky("is not a field, so this rule matches more than it seems to", fix)
    return field.risky(f"is not a field, so {reader.component} ignores it", fix)


def shape(field: Field, schema: Any, strict: bool) -> Iterator[Finding]:
    """Values of a wrong type, and fields that the schema lacks."""
    if not field.is_set:
        return
    if wanted := wanted_type(schema, field.value):
        quote = wanted == "text" and not isinstance(field.value, dict | list)
        fix = "put it in quotes" if quote else f"write {wanted}"
        yield field.refused(f"is {_kind_of(field.value)}, not {wanted}", fix)
    elif isinstance(schema, list):
        for element in field:
            yield from shape(element, schema[0], strict)
    elif isinstance(schema, dict):
        for name in field.value:
            if name in schema or "*" in schema:
                yield from shape(field[name], schema.get(name, schema.get("*")), strict)
            else:
                yield _unknown(field[name], list(schema), strict)


def _wrong_version(api: Field, kind: str, form: Format) -> Finding:
    minor = api.reader.minor
    own = [one for one, other in form.known(minor) if other == kind]
    having = [m for m in schemas.measured() if (api.text, kind) in form.known(m)]
    fix = f"write apiVersion: {own[-1]}"
    if not api.value:
        return api.refused("is missing", fix)
    # A version that was not measured may have an API that is newer, or older, than those known.
    same_group = api.text.partition("/")[0] == own[-1].partition("/")[0] and bool(_age(api.text))
    is_newer = _age(api.text) > _age(own[-1])
    sure = api.reader.is_measured or not same_group or is_newer != (minor > schemas.measured()[-1])
    cause = f"has {api.shown}, but {dotted(schemas.nearest_measured(minor))} reads {kind} as {listing(own)}"
    if having and having[0] > minor:
        fix += f", or use {dotted(having[0])}"
    return api.refused(cause, fix, sure)


def _in_any_case(document: Field, name: str) -> Field:
    """The decoder finds the kind and the API version so, though no other field."""
    names: list[str] = list(document.value) if isinstance(document.value, dict) else []
    return document[next((own for own in reversed(names) if own.lower() == name.lower()), name)]


def heading(document: Field, form: Format) -> Iterator[Finding]:
    """What keeps the component from knowing the document's type."""
    known = form.known(document.reader.minor)
    newest_api, newest_kind = known[-1]
    api = _in_any_case(document, "apiVersion")
    stated = _in_any_case(document, "kind")
    kind = stated.text or form.default_kind
    if not isinstance(document.value, dict) or all(kind != other for _api, other in known):
        fix = f"check that it is the right file, and begin it with apiVersion: {newest_api} and kind: {newest_kind}"
        where = stated if stated.is_set else document
        verb = "is not" if stated.is_set else "is not of the kind"
        yield where.refused(f"{verb} {newest_kind}", fix)
    elif (api.text, kind) not in known:
        yield _wrong_version(api, kind, form)


def judge(document: Field, form: Format) -> list[Finding]:
    """As the component does, it comes to the values only when it can decode the document."""
    if found := list(heading(document, form)):
        return found
    minor = document.reader.minor
    api = _in_any_case(document, "apiVersion").text
    kind = _in_any_case(document, "kind").text or form.default_kind
    schema = schemas.file_fields(minor)[f"{api} {kind}"]
    found = list(shape(document, schema, minor >= form.strict_since))
    return found if errors(found) else [*found, *form.rules(document)]


# One text is judged for several versions, and for each host that has settings of its own.
@lru_cache(maxsize=32)
def _parsed(text: str, name: str) -> tuple[Located | None, tuple[Finding, ...]]:
    empty = Located(None, (), {(): (name, 1)})
    faults: list[Finding] = []
    try:
        found = next(documents(text, name, faults), empty)
    except Refusal as refusal:
        return None, (empty.place.error("yaml-syntax", "-", refusal.cause, "make it simpler"),)
    is_yaml = all(fault.code != "yaml-syntax" for fault in faults)
    return found if is_yaml else None, tuple(faults)


def first(text: str, name: str, out: list[Finding]) -> Located | None:
    """The document that a component reads. None if the text is not YAML."""
    found, faults = _parsed(text, name)
    out += faults
    return found


def lenient(findings: Sequence[Finding]) -> list[Finding]:
    """For a decoder that takes the last of two equal keys."""
    return [replace(f, severity=WARNING) if f.code == "key-duplicate" else f for f in findings]


def judge_text(text: str, name: str, form: Format, reader: Reader) -> list[Finding]:
    found: list[Finding] = []
    document = first(text, name, found)
    if reader.minor < form.strict_since:
        found = lenient(found)
    return found + judge(Field(document, reader), form) if document else found
