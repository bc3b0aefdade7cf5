"""The protections that a cluster has, and the refusal of a run that would take one away.

They are read from what runs, and not from a record, so it does not matter who has set them up.
`encryption.py` judges the keys of a running API server.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import yaml

from ...module_utils.findings import Finding, Refusal, is_allowed
from ...module_utils.observe.observed import ETCD
from ...module_utils.observe.references import ENCRYPTION
from ..inventory.hardening import CIS, KUBELET_CA, SERVING
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    KINDS,
    KUBELET,
    SCHEDULER,
    Config,
    dig,
)
from ..model.flags import GO_BOOLEANS
from ..model.located import Place, listing
from ..render import containerd
from . import next_start, settings
from .next_start import KubeletSettings
from .process import KUBEADMS_OWN
from .reading import Flags

CODE = "protection-removed"
AUDIT_POLICY = "audit-policy-file"
ADMISSION_FILE = "admission-control-config-file"
AUTHENTICATION_FILE = "authentication-config"
# The API server's files whose content counts.
FILES = (AUDIT_POLICY, ADMISSION_FILE, AUTHENTICATION_FILE)
# The admission plugins that refuse something: those that are on by default, and the others.
_DEFAULT_PLUGINS = {
    "CertificateApproval", "CertificateSigning", "CertificateSubjectRestriction", "LimitRanger",
    "MutatingAdmissionWebhook", "NamespaceLifecycle", "PodSecurity", "ResourceQuota",
    "ServiceAccount", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook",
}  # fmt: skip
_OPTIONAL_PLUGINS = {
    "AlwaysPullImages", "DenyServiceExternalIPs", "EventRateLimit", "ImagePolicyWebhook",
    "LimitPodHardAntiAffinityTopology", "NodeRestriction", "OwnerReferencesPermissionEnforcement",
    "PodNodeSelector", "PodTolerationRestriction",
}  # fmt: skip
_PROFILING_CHECKS = {API_SERVER: "1.2.15", CONTROLLER_MANAGER: "1.3.2", SCHEDULER: "1.4.1"}
_SELF_SIGNED = "/kubelet.crt"
_LOGIN_SECRETS = ("password", "auth", "identitytoken")


class Protection(NamedTuple):
    # For lockstep_allow.
    subject: str
    name: str
    # A new protection with the same purpose takes its place.
    purpose: str = ""
    # Its number in the CIS benchmark. Who accepts that check has consented.
    check: str = ""


def _switch(flags: Flags, name: str) -> bool | None:
    return GO_BOOLEANS.get(flags.get(name, [""])[-1])


def _entries(flags: Flags, name: str) -> set[str]:
    return {entry.strip() for value in flags.get(name, ()) for entry in value.split(",")} - {""}


def _items(document: object, field: str) -> list[object]:
    items = dig(document, field)
    return items if isinstance(items, list) else []


def _audit(flags: Flags, policy: object) -> Iterator[Protection]:
    levels = {dig(rule, "level") for rule in _items(policy, "rules")}
    if not _entries(flags, AUDIT_POLICY) or (policy and levels <= {"None"}):
        return
    yield Protection("audit-log", "the audit policy")
    for flag in ("audit-log-path", "audit-webhook-config-file"):
        if _entries(flags, flag):
            yield Protection("audit-log", f"--{flag}", "a place for events")


def _admission(flags: Flags, configuration: object) -> Iterator[Protection]:
    enabled = _DEFAULT_PLUGINS | (_entries(flags, "enable-admission-plugins") & _OPTIONAL_PLUGINS)
    for plugin in enabled - _entries(flags, "disable-admission-plugins"):
        yield Protection("admission", f"the plugin {plugin}")
    if _entries(flags, ADMISSION_FILE):
        yield Protection("admission", f"--{ADMISSION_FILE}")
        for entry in _items(configuration, "plugins"):
            yield Protection("admission", f"the configuration of {dig(entry, 'name')}")


def _authentication(flags: Flags, configuration: object) -> Iterator[Protection]:
    issuers = _entries(flags, "oidc-issuer-url")
    closed = _switch(flags, "anonymous-auth") is False
    if _entries(flags, AUTHENTICATION_FILE):
        issuers |= {str(dig(entry, "issuer", "url")) for entry in _items(configuration, "jwt")}
        anonymous = dig(configuration, "anonymous")
        closed = closed or dig(anonymous, "enabled") is False or bool(dig(anonymous, "conditions"))
        if not configuration:
            yield Protection("authentication", f"--{AUTHENTICATION_FILE}", "logins")
    for issuer in issuers:
        yield Protection("authentication", f"the logins from {issuer}", "logins")
    if _entries(flags, "authentication-token-webhook-config-file"):
        yield Protection("authentication", "the webhook that checks tokens", "logins")
    if closed:
        yield Protection("authentication", "the limit on anonymous requests")
    modes = _entries(flags, "authorization-mode")
    if "AlwaysAllow" not in modes:
        yield Protection("authentication", "the authorization of requests")
    if _entries(flags, "authorization-config"):
        yield Protection("authentication", "--authorization-config", "authorizer")
    if "Webhook" in modes:
        yield Protection("authentication", "the webhook that authorizes requests", "authorizer")


def _hardening(component: str, flags: Flags) -> Iterator[Protection]:
    for flag in ("tls-min-version", "tls-cipher-suites", "cipher-suites"):
        if _entries(flags, flag):
            yield Protection("hardening", f"--{flag} of {component}")
    if _switch(flags, "profiling") is False:
        name = f"--profiling=false of {component}"
        yield Protection("hardening", name, check=_PROFILING_CHECKS.get(component, ""))
    if _entries(flags, KUBELET_CA):
        yield Protection("hardening", f"--{KUBELET_CA}", check="1.2.5")
    extension = "service-account-extend-token-expiration"
    if _switch(flags, extension) is False:
        yield Protection("hardening", f"--{extension}=false", check="1.2.30")


def of_pod(component: str, flags: Flags, texts: Mapping[str, str]) -> set[Protection]:
    """A static pod's protections. `texts` has those of its `FILES` that are known, by flag."""
    held = set(_hardening(component, flags))
    if component == API_SERVER:
        documents = {flag: settings.load(text) for flag, text in texts.items()}
        held.update(_audit(flags, documents.get(AUDIT_POLICY)))
        held.update(_admission(flags, documents.get(ADMISSION_FILE)))
        held.update(_authentication(flags, documents.get(AUTHENTICATION_FILE)))
    for flag in ("client-cert-auth", "peer-client-cert-auth") if component == ETCD else ():
        if _switch(flags, flag):
            held.add(Protection("authentication", f"--{flag} of etcd"))
    return held


def of_encryption_flag(flags: Flags) -> set[Protection]:
    """For a playbook that does not look at the API server's keys."""
    protection = Protection("encryption", f"--{ENCRYPTION}")
    return {protection} if _entries(flags, ENCRYPTION) else set()


def of_kubelet(kubelet: KubeletSettings) -> set[Protection]:
    closed = {
        "refusal of anonymous requests": not kubelet.field("authentication.anonymous.enabled"),
        "authorization of requests": kubelet.field("authorization.mode") != "AlwaysAllow",
        "closed read-only port": not kubelet.field("readOnlyPort"),
    }
    held = {Protection("authentication", f"the kubelet's {n}") for n in closed if closed[n]}
    for field in ("protectKernelDefaults", "seccompDefault", "tlsCipherSuites", "tlsMinVersion"):
        if kubelet.field(field):
            held.add(Protection("hardening", f"the kubelet's {field}"))
    # A kubelet that is given no certificate reports the one that it has signed itself.
    given = not str(kubelet.field("tlsCertFile", _SELF_SIGNED)).endswith(_SELF_SIGNED)
    if kubelet.field(SERVING):
        held.add(Protection("hardening", f"the kubelet's {SERVING}", "a signed certificate"))
    if given:
        held.add(Protection("hardening", "the kubelet's tlsCertFile", "a signed certificate"))
    limit = kubelet.field("podPidsLimit")
    if isinstance(limit, int) and limit > 0:
        held.add(Protection("hardening", "the kubelet's podPidsLimit"))
    return held


def of_containerd(text: str | None) -> set[Protection]:
    """The logins in containerd's file."""
    try:
        config = containerd.parse(text or "")
    except Refusal:  # The host's checks report it.
        return set()
    registries = dig(config, *containerd.layout_of(config).images, "registry", "configs")
    return {
        Protection("registry-login", f"the login for {registry}", "a login")
        for registry, own in (registries.items() if isinstance(registries, dict) else ())
        if any(dig(own, "auth", secret) for secret in _LOGIN_SECRETS)
    }


def of_arguments(arguments: Mapping[str, Flags]) -> set[Protection]:
    """Those of the control plane that kubeadm would make of these extra arguments, by component."""
    held = of_encryption_flag(arguments.get(API_SERVER, {}))
    for component in CONTROL_PLANE:
        usual = {flag: [value] for flag, value in KUBEADMS_OWN[component].items() if value}
        held |= of_pod(component, {**usual, **arguments.get(component, {})}, {})
    return held


def of_config(config: Config) -> set[Protection]:
    return of_arguments({component: config.args(component) for component in CONTROL_PLANE})


def of_rendered(kubeadm_file: str | None, patch: str | None) -> set[Protection]:
    """Those that a host's kubeadm file and its patch of the kubelet state."""
    try:
        documents = {dig(d, "kind"): d for d in yaml.safe_load_all(kubeadm_file or "")}
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        RecursionError,
    ):  # kubeadm cannot read it either.
        documents = {}
    arguments: dict[str, dict[str, list[str]]] = {}
    for path, values in settings.of_cluster(yaml.safe_dump(documents.get(KINDS[CLUSTER]))).items():
        if path[0] == ARGS:
            arguments.setdefault(str(path[1]), {})[str(path[2])] = values
    kubelet = next_start.merged([documents.get(KINDS[KUBELET]), settings.load(patch or "")], {})
    return of_arguments(arguments) | of_kubelet(kubelet)


def refusal(subject: str, message: str, place: Place | None = None) -> Finding:
    fix = (
        "if a file of variables was left out, as with a forgotten -e @secrets.yml, run again with it. "
        f"To take the protection away, add {CODE}:{subject} to lockstep_allow"
    )
    return (place or Place()).error(CODE, subject, message, fix)


def removed(
    before: set[Protection], after: set[Protection], allowed: Collection[str]
) -> Iterator[Finding]:
    """One finding for each subject that loses something, with nothing new in its place."""
    replaced = {new.purpose for new in after - before if new.purpose}
    names: dict[str, list[str]] = {}
    for lost in sorted(before - after):
        consented = lost.check and is_allowed(CIS, lost.check, allowed)
        if lost.purpose not in replaced and not consented:
            names.setdefault(lost.subject, []).append(lost.name)
    for subject, lost_names in names.items():
        yield refusal(subject, f"This run would take away {listing(lost_names, 10)}.")
