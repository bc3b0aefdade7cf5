"""A document's shape: its API version, and its fields and their types."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...module_utils.findings import Finding
from ..files.text import STAND_IN
from ..kubernetes import go, schemas
from ..kubernetes.version import V1BETA3, V1BETA4, Minor, Version, dotted
from ..model.config import COMPONENT_APIS, KINDS
from ..model.located import Located, describe, nearest

_APIS = {KINDS[section]: api for section, api in COMPONENT_APIS.items()}
_MOVED = {
    "timeoutForControlPlane": "it is now timeouts.controlPlaneComponentHealthCheck in InitConfiguration",
    "timeout": "it is now timeouts.discovery in JoinConfiguration",
}


def api_version(body: Located, kind: str, api: str, version: Version | None) -> Iterator[Finding]:
    place = body.child("apiVersion").place if "apiVersion" in body.value else body.place
    right = _APIS.get(kind) or (
        version.kubeadm_api if version and kind in KINDS.values() else V1BETA4
    )
    if STAND_IN.search(api) or api == _APIS.get(kind):
        return
    if (
        kind in _APIS
        or api not in schemas.KUBEADM_APIS
        or (kind not in KINDS.values() and api != V1BETA4)
    ):
        yield place.error(
            "api-version",
            api or kind,
            f"There is no {kind} in {api or 'a document with no apiVersion'}.",
            f"write apiVersion: {right}",
        )
        return
    first, gone = schemas.KUBEADM_APIS[api]
    convert = f"move to {right}; `lockstep import` converts it"
    if gone and gone <= (1, 22):
        convert = f"change apiVersion to {right}, and mend the fields that lint then names"
    if version and gone and version.minor >= gone:
        message = (
            f"kubeadm has not read {api} since {dotted(gone)}, and this is {dotted(version.minor)}."
        )
        yield place.error("api-version", api, message, convert)
    elif version and version.minor < first:
        message = (
            f"{api} needs kubeadm {dotted(first)} or later, and this is {dotted(version.minor)}."
        )
        fix = f"use {right}, whose extraArgs are a mapping"
        # A kubeadm also deploys the minor before its own.
        if version.minor == (first[0], first[1] - 1):
            yield place.warning(
                "api-version", api, message, f"run kubeadm {dotted(first)}, or {fix}"
            )
        else:
            yield place.error("api-version", api, message, fix)
    elif not version and gone and api != V1BETA3:
        yield place.warning(
            "api-version", api, f"kubeadm has not read {api} since {dotted(gone)}.", convert
        )


def wanted_type(schema: Any, value: Any) -> str | None:
    """What the value would have to be, or None if it is that."""
    if isinstance(schema, dict | list):
        return (
            None
            if isinstance(value, type(schema))
            else "a mapping"
            if isinstance(schema, dict)
            else "a list"
        )
    if integer := re.fullmatch(r"(u?)int(\d+)", schema):
        low = 0 if integer[1] else -(2 ** (int(integer[2]) - 1))
        whole = not isinstance(value, bool) and isinstance(value, int | float) and value % 1 == 0
        return (
            None
            if whole and low <= value < low + 2 ** int(integer[2])
            else f"a whole number ({schema})"
        )
    number = isinstance(value, int | float) and not isinstance(value, bool)
    good, words = {
        "string": (isinstance(value, str), "text"),
        "bool": (isinstance(value, bool), "true or false"),
        "float": (number, "a number"),
        "duration": (
            isinstance(value, str) and go.duration(value) is not None,
            "a duration such as 5m0s",
        ),
        "bytes": (isinstance(value, str) and go.base64(value) is not None, "text in base64"),
        "scalar": (number or isinstance(value, str), "a number or text"),
    }.get(schema, (True, ""))
    return None if good else words


def _type_fault(source: Located, schema: Any, wanted: str) -> Finding:
    name = next(str(part) for part in reversed(source.path) if isinstance(part, str))
    fix = f"write {wanted}"
    if wanted == "text" and not isinstance(source.value, dict | list):
        fix = "put it in quotes"
    elif wanted == "true or false" and isinstance(source.value, str):
        fix += ", with no quotes"
    elif name.lower().endswith("extraargs"):
        fix = (
            "v1beta4 has `- name: FLAG` with `value: VALUE` below it"
            if isinstance(schema, list)
            else "v1beta3 has `FLAG: VALUE`"
        )
    code = "gate-value" if source.path[-2:-1] == ("featureGates",) else "field-type"
    return source.place.error(
        code, name, f"{source.label} must be {wanted}, but is {describe(source.value)}.", fix
    )


def _homes(schema: Any, key: str, path: str) -> Iterator[str]:
    """Each mapping below `schema` that has the field."""
    if isinstance(schema, dict):
        if key in schema:
            yield path
        for name, child in schema.items():
            yield from _homes(child, key, f"{path}.{name}")


def _unknown_fix(key: str, siblings: Iterable[str], here: str) -> str:
    guess = nearest(key, siblings)
    if key in _MOVED:
        return _MOVED[key]
    homes = [
        home
        for section, kind in KINDS.items()
        for home in _homes(
            schemas.fields(schemas.measured()[-1], COMPONENT_APIS.get(section, V1BETA4), kind),
            key,
            kind,
        )
    ]
    if here in homes:
        return "delete it: only a later version, or v1beta4, has it"
    if 0 < len(homes) < 5 and (guess or "").lower() != key.lower():
        return f"it belongs in {' or '.join(homes)}"
    return f"did you mean {guess}?" if guess else "delete it, or check its indentation"


def _walk(
    source: Located, known: Sequence[Any], sure: bool, kind: str, where: str
) -> Iterator[Finding]:
    """`known` has this value's type in each version that applies. Only what all of them refuse is reported."""
    value = source.value
    if value is None or (isinstance(value, str) and STAND_IN.search(value)):
        return
    fitting = [schema for schema in known if not wanted_type(schema, value)]
    if not fitting:
        yield _type_fault(source, known[-1], wanted_type(known[-1], value) or "")
    elif isinstance(value, list) and isinstance(fitting[0], list):
        for element in source.elements():
            yield from _walk(element, [schema[0] for schema in fitting], sure, kind, where)
    elif isinstance(value, dict) and isinstance(fitting[0], dict):
        for key, child in source.items():
            if types := [
                schema.get(key) or schema["*"]
                for schema in fitting
                if key in schema or "*" in schema
            ]:
                yield from _walk(child, types, sure, kind, where)
            elif not STAND_IN.search(str(key)):
                fix = _unknown_fix(str(key), fitting[-1], f"{kind}.{source.label}".rstrip("."))
                message = f"{child.label} is not a field {where}, so its value has no effect."
                yield (child.place.error if sure else child.place.warning)(
                    "field-unknown", str(key), message, fix
                )


def check(body: Located, kind: str, api: str, minor: Minor | None) -> Iterator[Finding]:
    """field-unknown and field-type. For a version with no data, all versions with data are asked.

    So are both of kubeadm's APIs, for a fragment that names none.
    """
    if minor and minor in schemas.minors() and (exact := schemas.fields(minor, api, kind)):
        where = f"of {api.partition('/')[2]} {kind} in {schemas.basis(minor)}"
        yield from _walk(body, [exact], True, kind, where)
        return
    apis = [api] if api else [V1BETA3, V1BETA4, *_APIS.values()]
    known = [s for m in schemas.minors() for one in apis if (s := schemas.fields(m, one, kind))]
    if known:
        title = f"{api.partition('/')[2]} {kind}".strip()
        span = f"{dotted(schemas.minors()[0])} to {dotted(schemas.minors()[-1])}"
        # kubeadm's own APIs have never lost a field.
        sure = api in (V1BETA3, V1BETA4) and (not minor or minor <= schemas.minors()[-1])
        yield from _walk(body, known, sure, kind, f"of {title} in {span}")
