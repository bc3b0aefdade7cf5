"""What is surely wrong with a file that a flag names. The rehearsal finds the rest."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.findings import WARNING, Finding, Refusal
from ...module_utils.observe.references import ENCRYPTION
from ..files.loader import documents
from ..model import keyring
from ..model.located import Located, Place, listing, nearest

_KINDS = {
    "audit-policy-file": "Policy",
    "admission-control-config-file": "AdmissionConfiguration",
    "authentication-config": "AuthenticationConfiguration",
    "authorization-config": "AuthorizationConfiguration",
    "egress-selector-config-file": "EgressSelectorConfiguration",
    "tracing-config-file": "TracingConfiguration",
    "config": "KubeSchedulerConfiguration",
    "image-credential-provider-config": "CredentialProviderConfig",
    ENCRYPTION: keyring.KIND,
}
_PEM = re.compile(
    r"(ca-?file|cert-?file|key-?file|certificate-authority|client-certificate|client-key)$"
)
_LEVELS = ("None", "Metadata", "Request", "RequestResponse")
_OF_A_RULE = (
    "level", "users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs",
    "omitStages", "omitManagedFields",
)  # fmt: skip
# These hold no secret, so --diff may show them.
_PUBLIC = re.compile(
    r"""(?m)^["']?kind["']?: *["']?(Policy|(Admission|PodSecurity|KubeScheduler|Authorization"""
    r"""|Authentication|Tracing)Configuration)\b"""
)


def is_public(text: str) -> bool:
    return bool(_PUBLIC.search(text)) and keyring.KIND not in text


def _invalid(source: Located, flag: str, cause: str, fix: str) -> Finding:
    message = f"The file of --{flag} {cause}, so the component would exit."
    return source.place.error("value-invalid", flag, message, fix)


def _audit_policy(policy: Located, flag: str) -> Iterator[Finding]:
    if policy.value.get("apiVersion") != "audit.k8s.io/v1":
        yield _invalid(policy, flag, "has another apiVersion", "write apiVersion: audit.k8s.io/v1")
    if not (isinstance(policy.value.get("rules"), list) and policy.value["rules"]):
        yield _invalid(policy, flag, "has no list of rules", "add `rules: [{level: Metadata}]`")
        return
    for rule in policy.child("rules").elements():
        fields = rule.value if isinstance(rule.value, dict) else {}
        if fields.get("level") not in _LEVELS:
            where = rule.child("level") if "level" in fields else rule
            cause = f"has a rule with the level {fields.get('level') or 'unset'}"
            yield _invalid(where, flag, cause, f"write one of {listing(_LEVELS)}")
        for name in (name for name in fields if name not in _OF_A_RULE):
            guess = nearest(name, _OF_A_RULE)
            message = (
                f"An audit rule has no field {name}, so this rule matches more than it seems to."
            )
            fix = f"did you mean {guess}?" if guess else "take it out"
            yield rule.child(name).place.warning("value-risky", flag, message, fix)


def _of_document(flag: str, text: str, document: Located) -> Iterator[Finding]:
    kind = document.value.get("kind") if isinstance(document.value, dict) else None
    # An admission file of the oldest form has none.
    if kind != _KINDS[flag] and (kind or flag != "admission-control-config-file"):
        yield _invalid(
            document, flag, f"is not of the kind {_KINDS[flag]}", "check that it is the right file"
        )
    elif kind == "Policy":
        yield from _audit_policy(document, flag)
    elif flag == ENCRYPTION:
        try:
            keyring.read(text)
        except ValueError as error:
            yield _invalid(document, flag, f"cannot be used: {error}", "correct it")


def check(flag: str, name: str, text: str) -> Iterator[Finding]:
    """`flag` is empty for a file that another file names."""
    whole = Located(None, (), {(): (name, None)})
    if _PEM.search(flag) and "-----BEGIN " not in text:
        yield _invalid(whole, flag, "is not in PEM", "give the certificate or the key in PEM")
    if not (
        flag in _KINDS or flag.endswith("webhook-config-file") or name.endswith((".yaml", ".yml"))
    ):
        return
    faults: list[Finding] = []
    try:
        first = next(documents(text, name, faults), whole)
    except Refusal as refusal:
        yield whole.place.error("yaml-syntax", "-", refusal.cause, "make it simpler")
        return
    # The components take the last of two equal keys.
    yield from (replace(f, severity=WARNING) if f.code == "key-duplicate" else f for f in faults)
    if flag in _KINDS and not any(fault.code == "yaml-syntax" for fault in faults):
        yield from _of_document(flag, text, first)


def of_inventory(flag: str, path: str, source: Located) -> Iterator[Finding]:
    """A finding about `content` has the variable's place, and one about `src` the file's own."""
    content, place = source.value, source.place
    for finding in check(flag, content.file or path, content.text):
        if content.file and not content.vaulted and is_public(content.text):
            yield finding
            continue
        # With no line of its own, so that no terminal shows a line that has a secret.
        at = Place(place.label, content.file or "its content", finding.line)
        yield replace(finding, message=f"{at}: {finding.message}", file=place.file, line=place.line)
