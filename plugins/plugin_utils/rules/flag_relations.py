"""Rules for flags of the control plane that need or exclude each other."""

from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    INIT,
    SCHEDULER,
    Config,
)
from . import network
from .checks import SHORTEST, Fault, lasting, one_of, within
from .flag_values import EXITS
from .flags import Flags
from .setting import Setting, gate, settings, since

# The first flag is refused without the second.
_NEEDS = {
    API_SERVER: (
        ("oidc-issuer-url", "oidc-client-id"),
        ("oidc-client-id", "oidc-issuer-url"),
        ("emulation-forward-compatible", "emulated-version"),
        ("runtime-config-emulation-forward-compatible", "emulated-version"),
        ("encryption-provider-config-automatic-reload", "encryption-provider-config"),
    ),
    CONTROLLER_MANAGER: (
        ("tls-cert-file", "tls-private-key-file"),
        ("tls-private-key-file", "tls-cert-file"),
    ),
    SCHEDULER: (
        ("tls-cert-file", "tls-private-key-file"),
        ("tls-private-key-file", "tls-cert-file"),
    ),
}
_EXCLUDES = (
    ("authorization-config", "authorization-mode"),
    ("authorization-config", "authorization-webhook-config-file"),
    ("admission-control", "enable-admission-plugins"),
    ("admission-control", "disable-admission-plugins"),
)
_GATES = {
    "authentication-config": "StructuredAuthenticationConfiguration",
    "authorization-config": "StructuredAuthorizationConfiguration",
    "service-account-signing-endpoint": "ExternalServiceAccountTokenSigner",
    "requestheader-uid-headers": "RemoteRequestHeaderUID",
    "peer-ca-file": "UnknownVersionInteroperabilityProxy",
    "peer-advertise-ip": "UnknownVersionInteroperabilityProxy",
    "peer-advertise-port": "UnknownVersionInteroperabilityProxy",
    "log-json-split-stream": "LoggingAlphaOptions",
    "log-text-split-stream": "LoggingAlphaOptions",
}
_MODE_FILES = {"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"}
_CONFIGURED_PLUGINS = ("EventRateLimit", "ImagePolicyWebhook")
_HTTP2_CIPHERS = (
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
)


def _needs(setting: Setting, other: str, why: str = "") -> Finding:
    message = f"{setting}{why} needs --{other}: {EXITS}."
    return setting.lacks(message, f"add {other}, or take this out", other)


def pairs(flags: Flags) -> Iterator[Finding]:
    for name, other in _NEEDS[flags.component]:
        if (setting := flags.get(name)) and setting.value and flags.absent(other):
            yield _needs(setting, other)
    for name, other in _EXCLUDES:
        if (setting := flags.get(name)) and flags.get(other):
            yield setting.conflict(
                f"{setting} and --{other} exclude each other: {EXITS}.", "keep one of the two"
            )
    for name, needed in _GATES.items():
        setting = flags.get(name)
        if setting and setting.value and gate(flags.config, flags.component, needed) is False:
            yield setting.lacks(
                f"{setting} needs the gate {needed}, which is off: {EXITS}.", f"turn {needed} on"
            )
    if (setting := flags.get("vmodule")) and flags.value("logging-format", "text") == "json":
        yield setting.conflict(f"{setting} works only with the format text: {EXITS}.", "delete it")


def http2(ciphers: Setting | None, least_version: object) -> Iterator[Finding]:
    """Go's server does not serve HTTP/2 over TLS 1.2 without one of two ciphers."""
    if (
        not ciphers
        or not isinstance(ciphers.value, list)
        or least_version in (None, "VersionTLS13")
    ):
        return
    if all(str(name).startswith("TLS_") and name not in _HTTP2_CIPHERS for name in ciphers.value):
        message = f"{ciphers} lacks the cipher that HTTP/2 requires, so the server does not start."
        yield ciphers.conflict(message, f"add {_HTTP2_CIPHERS[0]}")


def authorization(flags: Flags) -> Iterator[Finding]:
    setting = flags.given.get("authorization-mode")
    modes = flags.value("authorization-mode", [])
    if modes is None or not flags.absent("authorization-config"):
        return
    for mode, name in _MODE_FILES.items():
        if setting and mode in modes and flags.absent(name):
            yield _needs(setting, name, f" has {mode}, which")
        elif mode not in modes and (file := flags.get(name)):
            message = f"{file} needs {mode} in --authorization-mode: {EXITS}."
            yield file.lacks(message, f"set authorization-mode to Node,RBAC,{mode}")
    if setting and len(set(modes)) < len(modes):
        yield setting.conflict(f"{setting} has a mode twice: {EXITS}.", "name each once")


def authentication(flags: Flags) -> Iterator[Finding]:
    oidc = flags.starting("oidc-")
    file = flags.get("authentication-config")
    if file and (given := next((name for name in flags.given if name.startswith("oidc-")), None)):
        message = f"{file} and --{given} exclude each other: {EXITS}."
        fix = "move the oidc flags into the file"
        if file.value in flags.config.files:
            yield flags.given[given].conflict(message, fix)
        else:
            yield file.risky(message, fix)
    elif oidc and flags.absent("oidc-issuer-url", "oidc-client-id"):
        if since(flags.config, (1, 29)):
            yield _needs(oidc[0], "oidc-issuer-url")
        else:
            yield oidc[0].risky(
                f"{oidc[0]} does nothing without --oidc-issuer-url.", "add that, and oidc-client-id"
            )
    if (
        flags.get("oidc-issuer-url")
        and (claim := flags.given.get("oidc-username-claim"))
        and not claim.value
    ):
        yield claim.invalid(Fault("", "a claim", "write sub or email"), EXITS)


def admission(flags: Flags) -> Iterator[Finding]:
    enabled = flags.value("enable-admission-plugins", ["NodeRestriction"]) or []
    if disabled := flags.get("disable-admission-plugins"):
        for plugin in (plugin for plugin in disabled.value if plugin in enabled):
            by = "" if "enable-admission-plugins" in flags.given else " by kubeadm"
            message = f"{plugin} is in {disabled}, and is also enabled{by}: {EXITS}."
            yield disabled.conflict(
                message, "set enable-admission-plugins to a list without it", plugin
            )
    if (setting := flags.get("enable-admission-plugins")) and flags.absent(
        "admission-control-config-file"
    ):
        for plugin in (plugin for plugin in _CONFIGURED_PLUGINS if plugin in enabled):
            yield _needs(setting, "admission-control-config-file", f" has {plugin}, which")
    if (old := flags.get("admission-control")) and flags.absent("enable-admission-plugins"):
        message = f"{old} excludes --enable-admission-plugins, which kubeadm sets: {EXITS}."
        yield old.lacks(message, "use enable-admission-plugins")


def limits(flags: Flags) -> Iterator[Finding]:
    names = ("max-requests-inflight", "max-mutating-requests-inflight")
    if all(flags.value(n, 1) == 0 for n in names) and flags.value(
        "enable-priority-and-fairness", True
    ):
        setting = flags.given[names[0]]
        yield setting.conflict(
            f"{setting} and --{names[1]} are both 0: {EXITS}.", "give one a limit"
        )
    if (port := flags.get("kubernetes-service-node-port")) and port.value:
        low, dash, high = (flags.value("service-node-port-range", "30000-32767") or "").partition(
            "-"
        )
        if dash and not int(low) <= port.value <= int(high):
            yield port.conflict(
                f"{port} is outside the range {low}-{high}: {EXITS}.", "choose a port in it"
            )


def audit(flags: Flags) -> Iterator[Finding]:
    for prefix, switch, mode in (
        ("audit-log", "path", "blocking"),
        ("audit-webhook", "config-file", "batch"),
    ):
        if not flags.get(f"{prefix}-{switch}"):
            continue
        if flags.value(f"{prefix}-mode", mode) == "batch":
            for name in ("buffer-size", "max-size"):
                if size := flags.get(f"{prefix}-batch-{name}"):
                    yield from size.judge(within(1), EXITS)
        event = flags.value(f"{prefix}-truncate-max-event-size", 102400)
        if event and (batch := flags.get(f"{prefix}-truncate-max-batch-size")):
            yield from batch.judge(within(event), EXITS)


def signers(flags: Flags) -> Iterator[Finding]:
    """kubeadm sets the pair of files that serves all signers."""
    common = ("cluster-signing-cert-file", "cluster-signing-key-file")
    own = [
        s
        for s in flags.starting("cluster-signing-")
        if s.name.endswith("-file") and s.name not in common
    ]
    if own and any(flags.value(name, "set by kubeadm") for name in common):
        message = f"{own[0]} excludes --{common[0]} and its key, which kubeadm sets: {EXITS}."
        yield own[0].lacks(message, f'set {common[0]} and {common[1]} to ""')


def leader_election(flags: Flags) -> Iterator[Finding]:
    if not flags.value("leader-elect", True):
        return
    if lock := flags.given.get("leader-elect-resource-lock"):
        yield from lock.judge(one_of("leases"), EXITS, since(flags.config, (1, 28)))
    defaults = {"lease-duration": "15s", "renew-deadline": "10s", "retry-period": "2s"}
    given = [setting for name in defaults if (setting := flags.get(f"leader-elect-{name}"))]
    faults = [finding for setting in given for finding in setting.judge(lasting(SHORTEST), EXITS)]
    lease, renew, retry = (
        go.duration(flags.value(f"leader-elect-{name}", default) or "")
        for name, default in defaults.items()
    )
    if faults or not lease or not renew or not retry:
        yield from faults
    elif lease <= renew:
        message = f"{flags.component}'s lease of {lease:g}s must outlast its renew deadline of {renew:g}s: {EXITS}."
        yield given[0].conflict(
            message, "raise leader-elect-lease-duration above leader-elect-renew-deadline"
        )
    elif renew <= 1.2 * retry:
        message = f"{flags.component}'s renew deadline of {renew:g}s must be over 1.2 retry periods: it exits."
        yield given[-1].conflict(
            message, "lower leader-elect-retry-period, or raise leader-elect-renew-deadline"
        )


def node_ranges(flags: Flags) -> Iterator[Finding]:
    config = flags.config
    pods = network.subnets(flags.config, network.POD)
    allocates = flags.value("allocate-node-cidrs", bool(pods))
    if not allocates or not flags.absent("cluster-cidr"):
        return
    if mask := flags.get("node-cidr-mask-size"):
        if len(pods) > 1 or flags.starting("node-cidr-mask-size-ipv"):
            message = (
                f"{mask} is refused with dual stack, or beside the flag for one family: it exits."
            )
            yield mask.conflict(
                message, "use node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6"
            )
    elif len(pods) == 1:
        family = "ipv6" if pods[0].network.version == 4 else "ipv4"
        if other := flags.get(f"node-cidr-mask-size-{family}"):
            yield other.conflict(
                f"{other} is for a family that the pod subnet lacks: it exits.", "delete it"
            )
    unset = not config.get(CLUSTER, "networking", network.POD) and not config.hidden(
        CLUSTER, "networking"
    )
    if unset and not config.partial and flags.absent("cidr-allocator-type"):
        setting = flags.given["allocate-node-cidrs"]
        yield setting.lacks(f"{setting} needs a pod subnet: it exits.", "set networking.podSubnet")


def families(config: Config, flags: Flags) -> Iterator[Finding]:
    services = network.subnets(config, network.SERVICE)
    if not flags.absent("service-cluster-ip-range"):
        text = (flags.value("service-cluster-ip-range", "") or "").partition(",")[0]
        place = config.place(ARGS, API_SERVER, "service-cluster-ip-range")
        own = go.network(text)
        services = [network.Subnet(network.SERVICE, text, own, place)] if own else []
    advertised = flags.get("advertise-address") or next(
        settings(config, INIT, "localAPIEndpoint.advertiseAddress"), None
    )
    if not services or not advertised:
        return
    address = go.address(str(advertised.value))
    first = services[0]
    if not address or address.is_unspecified or address.version == first.network.version:
        return
    if flags.value("endpoint-reconciler-type", "lease") not in (None, "none"):
        message = (
            f"The first service subnet, {first.text}, is IPv{first.network.version}, but the API "
            f"server advertises {address}: {EXITS}."
        )
        place = first.place if first.place.label else config.place(*advertised.path)
        yield place.error(
            "value-conflict", first.text, message, f"put an IPv{address.version} subnet first"
        )


def check(read: Mapping[str, Flags]) -> Iterator[Finding]:
    for flags in (read[component] for component in CONTROL_PLANE if read[component].given):
        yield from pairs(flags)
        if flags.value("disable-http2-serving", False) is False:
            yield from http2(flags.get("tls-cipher-suites"), flags.value("tls-min-version", ""))
        if flags.component == API_SERVER:
            for rule in (authorization, authentication, admission, limits, audit):
                yield from rule(flags)
        else:
            yield from leader_election(flags)
    yield from signers(read[CONTROLLER_MANAGER])
    yield from node_ranges(read[CONTROLLER_MANAGER])
    yield from families(read[API_SERVER].config, read[API_SERVER])
