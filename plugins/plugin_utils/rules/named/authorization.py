"""Rules for the authorization configuration."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import go
from ..checks import ABSOLUTE_PATH, lasting, one_of, or_empty, text
from . import expressions
from .document import Format
from .field import Field, unique

_TYPE = one_of("Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny")
_NAME = text(go.is_dns_name, "a name of lower-case letters, digits, - and .", "write it as in rbac")
_TIMEOUT = text(
    lambda value: 0 < (go.duration(value) or 0) <= 30,
    "over 0s and at most 30s",
    "write it as in 3s",
)
_MOST_CONDITIONS = 64


def _connection(connection: Field) -> Iterator[Finding]:
    kind = connection["type"]
    file = connection["kubeConfigFile"]
    if kind.text == "InClusterConfig":
        yield kind.refused("is InClusterConfig, which is for other servers", "write KubeConfigFile")
        return
    yield from kind.judge(one_of("KubeConfigFile"), "")
    yield from file.judge(ABSOLUTE_PATH, "")


def _webhook(webhook: Field) -> Iterator[Finding]:
    conditions = webhook["matchConditions"]
    version = webhook["matchConditionSubjectAccessReviewVersion"]
    yield from webhook.not_null("authorizedTTL", "unauthorizedTTL")
    yield from webhook["timeout"].required("add it, as in timeout: 3s")
    yield from webhook["timeout"].judge(_TIMEOUT)
    yield from webhook["authorizedTTL"].judge(lasting(0))
    yield from webhook["unauthorizedTTL"].judge(lasting(0))
    yield from webhook["subjectAccessReviewVersion"].judge(one_of("v1", "v1beta1"), "")
    yield from webhook["failurePolicy"].judge(one_of("NoOpinion", "Deny"), "")
    yield from version.judge(one_of("v1") if conditions.value else or_empty(one_of("v1")), "")
    yield from _connection(webhook["connectionInfo"])
    yield from expressions.conditions(conditions, "request")
    if len(conditions.value or ()) > _MOST_CONDITIONS:
        yield conditions.refused(f"has more than {_MOST_CONDITIONS} entries", "join some with &&")


def _configuration(document: Field) -> Iterator[Finding]:
    authorizers = document["authorizers"]
    flags = document.reader.flags
    yield from authorizers.required("add the authorizers Node and RBAC")
    yield from unique(authorizers.each("name"))
    yield from unique(kind for kind in authorizers.each("type") if kind.text != "Webhook")
    for authorizer in authorizers:
        kind = authorizer["type"]
        name = authorizer["name"]
        webhook = authorizer["webhook"]
        if unknown := list(kind.judge(_TYPE, "")):
            yield from unknown
            continue
        own_name = one_of(kind.text.lower())
        yield from name.judge(_NAME if kind.text == "Webhook" else own_name, "")
        if kind.text == "Webhook":
            yield from _webhook(webhook) if webhook.is_set else webhook.required()
        elif webhook.is_set:
            yield webhook.conflict("goes only with the type Webhook", "delete it")
        if kind.text == "ABAC" and flags and flags.absent("authorization-policy-file"):
            yield kind.conflict("is ABAC, which needs --authorization-policy-file", "add that flag")


FORMAT = Format(r"\S+ AuthorizationConfiguration", _configuration)
