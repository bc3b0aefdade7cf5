"""Rules for the admission configuration, and for those of its plugins."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....module_utils.findings import ERROR, WARNING, Finding
from ...kubernetes import go, schemas
from ...model.config import API_SERVER
from ...model.located import Located, nearest
from ..checks import ABSOLUTE_PATH, NOT_NEGATIVE, POSITIVE, matching, one_of, or_empty, text
from .document import NEVER, Format, judge, judge_text
from .field import Field, unique

ENABLE = "enable-admission-plugins"
# A file with one of these fields and no kind is that plugin's own.
OLDEST_FORMS = {
    "imagePolicy": "ImagePolicyWebhook",
    "podNodeSelectorPluginConfig": "PodNodeSelector",
}
_NEED_A_CONFIGURATION = ("EventRateLimit", "ImagePolicyWebhook")
_OFF_BY_DEFAULT = (*_NEED_A_CONFIGURATION, "PodTolerationRestriction")
_LEVEL = or_empty(one_of("privileged", "baseline", "restricted"))
_VERSION = matching(r"|latest|v1\.(0|[1-9]\d*)", "latest or a minor", "write it as in v1.33")
_EXEMPTIONS = {
    "namespaces": text(go.is_dns_label, "a namespace's name", "name each in full, with no *"),
    "runtimeClasses": text(go.is_dns_name, "a RuntimeClass's name", "name each in full, with no *"),
    "usernames": text(bool, "a name", "take out the empty entry"),
}
_LIMIT = one_of("Server", "Namespace", "User", "SourceAndObject")


def _pod_security(document: Field) -> Iterator[Finding]:
    for mode in ("enforce", "audit", "warn"):
        yield from document["defaults"][mode].judge(_LEVEL)
        yield from document["defaults"][f"{mode}-version"].judge(_VERSION)
    for name, check in _EXEMPTIONS.items():
        yield from document["exemptions"][name].judge_each(check)
        yield from unique(document["exemptions"][name])


def _event_rate_limit(document: Field) -> Iterator[Finding]:
    yield from document["limits"].required("add a limit, with type, qps and burst")
    for limit in document["limits"]:
        yield from limit["type"].judge(_LIMIT, "")
        yield from limit["qps"].judge(POSITIVE, 0)
        yield from limit["burst"].judge(POSITIVE, 0)
        if limit["type"].text != "Server":
            yield from limit["cacheSize"].judge(NOT_NEGATIVE)


def _resource_quota(document: Field) -> Iterator[Finding]:
    for resource in document["limitedResources"].each("resource"):
        yield from resource.required()


def _webhooks(document: Field) -> Iterator[Finding]:
    absent = "" if document.reader.minor < (1, 36) else None
    yield from document["kubeConfigFile"].judge(ABSOLUTE_PATH, absent)


_WEBHOOKS = Format(r"\S+ WebhookAdmission(Configuration)?", _webhooks, (1, 36))
PLUGINS: Mapping[str, Format] = {
    "PodSecurity": Format(r"\S+ PodSecurityConfiguration", _pod_security),
    "EventRateLimit": Format(r"eventratelimit\S+ Configuration", _event_rate_limit, NEVER),
    "ResourceQuota": Format(
        r"resourcequota\S+ Configuration|\S+ ResourceQuotaConfiguration", _resource_quota, (1, 32)
    ),
    "PodTolerationRestriction": Format(
        r"podtoleration\S+ Configuration", lambda _: iter(()), NEVER
    ),
    "MutatingAdmissionWebhook": _WEBHOOKS,
    "ValidatingAdmissionWebhook": _WEBHOOKS,
}


def _is_enabled(plugin: str, document: Field) -> bool:
    """A file that is judged alone is taken to configure what is on."""
    if not (flags := document.reader.flags):
        return True
    if plugin in _OFF_BY_DEFAULT:
        return plugin in (flags.value(ENABLE, []) or ())
    return plugin not in (flags.value("disable-admission-plugins", []) or ())


def _of_plugin(entry: Field) -> list[Finding]:
    """Its configuration is in the entry, or else in the file that the entry names."""
    form = PLUGINS[entry["name"].text]
    reader = entry.reader
    if entry["configuration"].is_set:
        return judge(entry["configuration"], form)
    path = entry["path"].text
    content = reader.others.get(path)
    # PodSecurity has its defaults if the file has not even a comment.
    if content is None or (not content and entry["name"].text == "PodSecurity"):
        return []
    return judge_text(content, path, form, reader)


def _unused(finding: Finding, plugin: str) -> Finding:
    if finding.severity != ERROR:
        return finding
    return replace(finding, severity=WARNING, message=f"Once {plugin} is on: {finding.message}")


def unconfigured(document: Field, configured: set[str]) -> Iterator[Finding]:
    for plugin in _NEED_A_CONFIGURATION if document.reader.flags else ():
        if plugin not in configured and _is_enabled(plugin, document):
            fix = f"add an entry for {plugin} to plugins, or take it out of {ENABLE}"
            yield document.conflict(f"does not configure {plugin}, which is enabled", fix)


def _configuration(document: Field) -> Iterator[Finding]:
    reader = document.reader
    known = schemas.choices(schemas.nearest_measured(reader.minor), API_SERVER, ENABLE)
    entries: dict[str, Field] = {}
    for entry in document["plugins"]:
        name = entry["name"]
        if entries.setdefault(name.text, entry) is not entry:
            yield entry.risky(
                f"is ignored, since {entries[name.text]} has the same name", "merge them"
            )
        elif name.text in PLUGINS:
            enabled = _is_enabled(name.text, document)
            yield from (f if enabled else _unused(f, name.text) for f in _of_plugin(entry))
        elif name.text not in known and reader.is_measured:
            guess = nearest(name.text, known)
            fix = f"did you mean {guess}?" if guess else "name a plugin, or delete the entry"
            yield name.risky(f"has {name.shown}, which is no plugin, so the entry is ignored", fix)
    configured = {
        name
        for name, entry in entries.items()
        if entry["configuration"].is_set or entry["path"].value
    }
    yield from unconfigured(document, configured)


def oldest_form(document: Located) -> set[str]:
    """The plugins that a file with no kind configures."""
    fields = document.value if isinstance(document.value, dict) else {}
    if fields.get("kind") == "AdmissionConfiguration":
        return set()
    return {plugin for field, plugin in OLDEST_FORMS.items() if field in fields}


FORMAT = Format(r"\S+ AdmissionConfiguration", _configuration, strict_since=(1, 32))
