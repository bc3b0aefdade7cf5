"""Rules for the authentication configuration."""

import re
from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import cel, go
from ...model.config import CLUSTER
from ...model.flags import ISSUER
from ..checks import Fault, one_of, or_empty, text
from . import expressions
from .document import Format
from .field import Field, unique

_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")
_CERTIFICATE = text(
    lambda value: re.search(
        r"(?ms)^-----BEGIN CERTIFICATE-----\s*$.+?^-----END CERTIFICATE", value
    ),
    "a certificate in PEM",
    "paste the certificate itself below `certificateAuthority: |`, not its path or its base64",
    secret=True,
)


def _https(value: str) -> Iterator[Fault]:
    url = go.url(value)
    if not url or url.scheme != "https":
        yield Fault(value, "an https URL", "write https://HOST/PATH")
    elif "@" in url.netloc or url.query or url.fragment:
        yield Fault(None, "a URL without a login, a query and a fragment", "take those out")


def _extra_key(key: str) -> Iterator[Fault]:
    domain, _slash, path = key.partition("/")
    if not (go.is_dns_name(domain) and _PATH.fullmatch(path)) or key != key.lower():
        yield Fault(key, "DOMAIN/PATH in lower case", "write it as in example.com/tenant")


def _own_issuers(document: Field) -> list[str]:
    """Those of the service accounts' tokens."""
    if not (flags := document.reader.flags):
        return []
    domain = flags.config.text(CLUSTER, "networking", "dnsDomain", default="cluster.local")
    given = flags.config.args(flags.component).get(ISSUER)
    return given or [f"https://kubernetes.default.svc.{domain}"]


def _issuer(issuer: Field) -> Iterator[Finding]:
    url = issuer["url"]
    discovery = issuer["discoveryURL"]
    audiences = issuer["audiences"]
    minor = issuer.reader.minor
    policy = issuer["audienceMatchPolicy"]
    yield from url.judge(_https, "")
    yield from discovery.judge(or_empty(_https))
    if discovery.value and discovery.text.rstrip("/") == url.text.rstrip("/"):
        yield discovery.conflict("is the same as url", "delete it")
    if minor >= (1, 30) and url.text in _own_issuers(issuer):
        yield url.conflict("is also the issuer of service accounts", "take this authenticator out")
    yield from audiences.required("add the client's ID")
    yield from (finding for audience in audiences for finding in audience.required("take it out"))
    yield from unique(audiences)
    several = len(audiences.value or ()) > 1
    if several and minor < (1, 30):
        yield audiences.refused("has more than one entry, which needs 1.30", "keep one")
    elif several and not policy.value:
        yield audiences.conflict(
            "has several entries and no policy", "add audienceMatchPolicy: MatchAny"
        )
    yield from policy.judge(or_empty(one_of("MatchAny")))
    yield from issuer["certificateAuthority"].judge(or_empty(_CERTIFICATE))
    if issuer["egressSelectorType"].value:
        yield from _egress(issuer["egressSelectorType"])


def _egress(selector: Field) -> Iterator[Finding]:
    yield from selector.judge(one_of("controlplane", "cluster"))
    yield from selector.needs_gate("StructuredAuthenticationConfigurationEgressSelector")


def _claim_or_expression(field: Field, required: bool) -> Iterator[Finding]:
    if field["claim"].value and field["expression"].value:
        yield field.conflict("has both claim and expression", "keep one of the two")
    elif required and not field["claim"].value and not field["expression"].value:
        yield field.refused("has neither claim nor expression", "add one of the two")


def _claim_rules(rules: Field) -> Iterator[Finding]:
    for rule in rules:
        yield from _claim_or_expression(rule, required=True)
        yield from expressions.judge(rule["expression"], "claims", cel.BOOLEAN)
        for name, other in (("message", "expression"), ("requiredValue", "claim")):
            if (
                rule[name].value
                and not rule[other].value
                and (rule["claim"].value or rule["expression"].value)
            ):
                yield rule[name].conflict(f"goes only with {other}", "delete it")
    yield from unique(rules.each("claim"))
    yield from unique(rules.each("expression"))


def _mappings(mappings: Field) -> Iterator[Finding]:
    for name in ("username", "groups", "uid"):
        mapping = mappings[name]
        claim = mapping["claim"]
        expression = mapping["expression"]
        prefix = mapping["prefix"]
        yield from _claim_or_expression(mapping, required=name == "username")
        yield from expressions.judge(expression, "claims")
        if expression.value and not claim.value and prefix.is_set:
            yield prefix.conflict("goes only with claim", "delete it, and add it in the expression")
        elif claim.value and not expression.value and not prefix.is_set and name != "uid":
            yield prefix.refused("is missing", 'add it; prefix: "" is for none')
    yield from unique(mappings["extra"].each("key"))
    for extra in mappings["extra"]:
        key = extra["key"]
        yield from key.judge(_extra_key, "")
        if key.reader.minor >= (1, 32) and re.match(r"([^/]*\.)?(k8s|kubernetes)\.io/", key.text):
            yield key.refused("is in a domain that Kubernetes reserves", "use a domain of your own")
        yield from extra["valueExpression"].required()
        yield from expressions.judge(extra["valueExpression"], "claims")


def _unverified_email(authenticator: Field) -> Iterator[Finding]:
    mappings = authenticator["claimMappings"]
    username = mappings["username"]["expression"]
    witnesses = (
        username,
        *mappings["extra"].each("valueExpression"),
        *authenticator["claimValidationRules"].each("expression"),
    )
    verified = any("email_verified" in cel.fields_of(one.text, "claims") for one in witnesses)
    if "email" in cel.fields_of(username.text, "claims") and not verified:
        fix = "add a claim validation rule with `claims.?email_verified.orValue(true) == true`"
        yield username.conflict("uses claims.email, and nothing uses claims.email_verified", fix)


def _anonymous(anonymous: Field) -> Iterator[Finding]:
    flags = anonymous.reader.flags
    yield from anonymous.needs_gate("AnonymousAuthConfigurableEndpoints")
    if anonymous["conditions"].value and not anonymous["enabled"].value:
        yield anonymous["conditions"].conflict("needs enabled: true", "add that, or delete them")
    if flags and "anonymous-auth" in flags.given:
        yield anonymous.conflict(
            "and the flag --anonymous-auth exclude each other", "delete the flag"
        )


def _configuration(document: Field) -> Iterator[Finding]:
    authenticators = document["jwt"]
    minor = document.reader.minor
    most = 64 if minor >= (1, 30) else 1
    if len(authenticators.value or ()) > most:
        yield authenticators.refused(f"has more entries than {most}", "take some out")
    if minor < (1, 30):
        yield from authenticators.required()
    for authenticator in authenticators:
        yield from _issuer(authenticator["issuer"])
        yield from _claim_rules(authenticator["claimValidationRules"])
        yield from _mappings(authenticator["claimMappings"])
        if minor >= (1, 30):
            yield from _unverified_email(authenticator)
        yield from expressions.conditions(authenticator["userValidationRules"], "user")
    for name in ("url", "discoveryURL"):
        yield from unique(issuer[name] for issuer in authenticators.each("issuer"))
    if document["anonymous"].is_set:
        yield from _anonymous(document["anonymous"])


FORMAT = Format(r"\S+ AuthenticationConfiguration", _configuration)
