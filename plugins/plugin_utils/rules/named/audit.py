"""Rules for the audit policy."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import go
from ..checks import matching, one_of, or_empty, text
from .document import NEVER, Format
from .field import Field

_LEVEL = one_of("None", "Metadata", "Request", "RequestResponse")
_STAGE = one_of("RequestReceived", "ResponseStarted", "ResponseComplete", "Panic")
_URL = matching(r"\*|/[^*]*\*?", "a path with a * at its end at most", "write it as in /healthz*")
_GROUP = or_empty(
    text(go.is_dns_name, "an API group", 'write the group with no version, as in apps, or ""')
)


def _rule(rule: Field) -> Iterator[Finding]:
    yield from rule["level"].judge(_LEVEL, "")
    yield from rule["omitStages"].judge_each(_STAGE)
    yield from rule["nonResourceURLs"].judge_each(_URL)
    for entry in rule["resources"]:
        if entry["group"].text != "*" or rule.reader.minor < (1, 36):
            yield from entry["group"].judge(_GROUP)
        if entry["resourceNames"].value and not entry["resources"].value:
            yield entry["resourceNames"].conflict("needs resources beside it", "name the resource")
    if rule["nonResourceURLs"].value and (rule["resources"].value or rule["namespaces"].value):
        yield rule["nonResourceURLs"].conflict(
            "excludes resources and namespaces", "split the rule in two"
        )


def _policy(policy: Field) -> Iterator[Finding]:
    yield from policy["omitStages"].judge_each(_STAGE)
    yield from policy["rules"].required("add `rules: [{level: Metadata}]`")
    for rule in policy["rules"]:
        yield from _rule(rule)


FORMAT = Format(r"audit\S+ Policy", _policy, NEVER, default_kind="Policy")
