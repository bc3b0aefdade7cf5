"""A document's shape: its API version, and its fields and their types."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...module_utils.findings import Finding
from ..files.text import STAND_IN
from ..kubernetes import schemas
from ..kubernetes.version import V1BETA3, V1BETA4, Minor, Version, dotted
from ..model.config import COMPONENT_APIS, KINDS
from ..model.located import Located, describe, nearest

_DURATION = re.compile(r"[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)")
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
    convert = "`lockstep import` or `kubeadm config migrate` converts it"
    if version and gone and version.minor >= gone:
        message = (
            f"kubeadm has not read {api} since {dotted(gone)}, and this is {dotted(version.minor)}."
        )
        yield place.error("api-version", api, message, f"move to {right}; {convert}")
    elif version and version.minor < first:
        message = (
            f"{api} needs kubeadm {dotted(first)} or later, and this is {dotted(version.minor)}."
        )
        yield place.error(
            "api-version", api, message, f"use {right}, whose extraArgs are a mapping"
        )
    elif not version and gone and api != V1BETA3:
        yield place.warning(
            "api-version", api, f"kubeadm has not read {api} since {dotted(gone)}.", convert
        )


def _wanted(schema: Any, value: Any) -> str | None:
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
            isinstance(value, str) and len(value) < 80 and _DURATION.fullmatch(value),
            "a duration such as 5m0s",
        ),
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


def _walk(source: Located, known: Sequence[Any], sure: bool, where: str) -> Iterator[Finding]:
    """`known` has this value's type in each version that applies. Only what all of them refuse is reported."""
    value = source.value
    if value is None or (isinstance(value, str) and STAND_IN.search(value)):
        return
    fitting = [schema for schema in known if not _wanted(schema, value)]
    if not fitting:
        yield _type_fault(source, known[-1], _wanted(known[-1], value) or "")
    elif isinstance(value, list) and isinstance(fitting[0], list):
        for element in source.elements():
            yield from _walk(element, [schema[0] for schema in fitting], sure, where)
    elif isinstance(value, dict) and isinstance(fitting[0], dict):
        for key, child in source.items():
            if types := [
                schema.get(key) or schema["*"]
                for schema in fitting
                if key in schema or "*" in schema
            ]:
                yield from _walk(child, types, sure, where)
            elif not STAND_IN.search(str(key)):
                guess = nearest(str(key), fitting[-1])
                fix = _MOVED.get(key) or (
                    f"did you mean {guess}?" if guess else "delete it, or check its indentation"
                )
                message = f"{child.label} is not a field {where}, so its value has no effect."
                yield (child.place.error if sure else child.place.warning)(
                    "field-unknown", str(key), message, fix
                )


def check(body: Located, kind: str, api: str, minor: Minor | None) -> Iterator[Finding]:
    """field-unknown and field-type. For a version with no data, all versions with data are asked."""
    exact = minor in schemas.minors() and minor and schemas.fields(minor, api, kind)
    known = (
        [exact] if exact else [s for m in schemas.minors() if (s := schemas.fields(m, api, kind))]
    )
    if known:
        span = (
            dotted(minor)
            if exact and minor
            else f"{dotted(schemas.minors()[0])} to {dotted(schemas.minors()[-1])}"
        )
        yield from _walk(body, known, bool(exact), f"of {api.partition('/')[2]} {kind} in {span}")
