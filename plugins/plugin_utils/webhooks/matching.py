"""Whether the API server sends a new object to a webhook, by the webhook's rules and selectors."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..model.located import listing

RULES = "rules"
NAMESPACE_SELECTOR = "namespaceSelector"
OBJECT_SELECTOR = "objectSelector"
# Webhooks are never asked about these, so that a broken one can always be mended.
_EXEMPT_GROUP = "admissionregistration.k8s.io"


class Request(NamedTuple):
    group: str
    version: str
    resource: str
    # Empty for an object of the whole cluster.
    namespace: str
    # None where no namespace selector applies.
    namespace_labels: Mapping[str, str] | None
    labels: Mapping[str, str]
    # The versions that also serve this resource.
    equivalents: frozenset[str] = frozenset()


class Exclusion(NamedTuple):
    field: str
    why: str


def unmet(selector: Mapping[str, Any] | None, labels: Mapping[str, str]) -> Iterator[str]:
    """Each requirement that the labels miss, as kubectl writes it, with what is there."""
    equal = (selector or {}).get("matchLabels") or {}
    terms = [{"key": key, "operator": "In", "values": [value]} for key, value in equal.items()]
    for term in (*terms, *((selector or {}).get("matchExpressions") or ())):
        key = term["key"]
        values = term.get("values") or []
        listed = ",".join(values)
        met, written = {
            "In": (labels.get(key) in values, f"{key}={listed}" if len(values) == 1 else f"{key} in ({listed})"),
            "NotIn": (labels.get(key) not in values, f"{key} notin ({listed})"),
            "Exists": (key in labels, key),
            "DoesNotExist": (key not in labels, f"!{key}"),
        }[term["operator"]]  # fmt: skip
        if not met:
            has = f"has {key}={labels[key]}" if key in labels else f"has no label {key}"
            yield f"wants {written}, and {{}} {has}"


def _misses(rule: Mapping[str, Any], request: Request, equivalent: bool) -> list[str]:
    versions = {request.version, *(request.equivalents if equivalent else ())}
    tests = {
        "resources": {request.resource, f"{request.resource}/*", "*/*"},
        "apiGroups": {request.group},
        "apiVersions": versions,
        "operations": {"CREATE"},
        "scope": {"Namespaced" if request.namespace else "Cluster"},
    }
    given = {**rule, "scope": [rule.get("scope") or "*"]}
    return [
        f"{field} {listing(value or 'core' for value in given.get(field) or ())}"
        for field, fitting in tests.items()
        if not {"*", *fitting} & set(given.get(field) or ())
    ]


def _by_rules(spec: Mapping[str, Any], request: Request) -> str | None:
    if request.group == _EXEMPT_GROUP:
        return "no webhook is asked about the configuration of admission itself"
    equivalent = spec.get("matchPolicy") != "Exact"
    misses = [_misses(rule, request, equivalent) for rule in spec.get(RULES) or ()]
    if not misses:
        return "it has no rules"
    nearest = min(misses, key=lambda missed: (any("resources" in m for m in missed), len(missed)))
    if not nearest:
        return None
    asked = "/".join(filter(None, [request.group, request.version, request.resource]))
    return f"no rule has CREATE of {asked}; rule {misses.index(nearest) + 1} has {nearest[0]}"


def exclusion(spec: Mapping[str, Any], request: Request) -> Exclusion | None:
    """None if it matches. Match conditions are CEL, and only the API server judges those."""
    if why := _by_rules(spec, request):
        return Exclusion(RULES, why)
    for field, labels, whose in (
        (
            NAMESPACE_SELECTOR,
            request.namespace_labels,
            f"the namespace {request.namespace}".strip(),
        ),
        (OBJECT_SELECTOR, request.labels, "the object"),
    ):
        if labels is not None and (why := next(unmet(spec.get(field), labels), None)):
            return Exclusion(field, f"its {field} {why.replace('{}', whose)}")
    return None
