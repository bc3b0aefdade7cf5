"""Rules for the value of each flag of the control plane, and for the type of every flag."""

import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go, schemas
from ..kubernetes.version import dotted
from ..model.config import API_SERVER, CONTROL_PLANE, CONTROLLER_MANAGER, KUBELET, SCHEDULER, Config
from ..model.flags import GO_BOOLEANS
from ..model.located import listing
from . import checks
from .checks import (
    NOT_NEGATIVE,
    POSITIVE,
    Check,
    Fault,
    each,
    lasting,
    matching,
    one_of,
    or_empty,
    within,
)
from .flags import ETCD, TYPES, Flags, Type
from .setting import Setting, candidates, candidates_in_words, gate, since, span

EXITS = "it exits at start"
# Each flag whose values the help lists, and the flag that has the list.
_WITH_LISTS = (
    "enable-admission-plugins", "authorization-mode", "tls-cipher-suites", "tls-min-version",
    "audit-log-format", "audit-log-mode", "audit-webhook-mode", "endpoint-reconciler-type",
    "storage-media-type", "storage-backend", "oidc-signing-algs", "controllers",
)  # fmt: skip
_LISTED = {flag: flag for flag in _WITH_LISTS} | dict.fromkeys(
    ("disable-admission-plugins", "admission-control"), "enable-admission-plugins"
)
_EMPTY_IS_DEFAULT = (
    "tls-min-version",
    "endpoint-reconciler-type",
    "storage-media-type",
    "storage-backend",
)
# Plugins that were gone before the data begins, with the last minor that had them.
_RETIRED = {
    "Initializers": (1, 13),
    "PodPreset": (1, 19),
    "DenyEscalatingExec": (1, 20),
    "DenyExecOnPrivileged": (1, 20),
    "PodSecurityPolicy": (1, 24),
}
# The controllers' earlier names, which still work and which the help leaves out.
CONTROLLER_ALIASES = (
    "*", "attachdetach", "bootstrapsigner", "cloud-node-lifecycle", "clusterrole-aggregation",
    "cronjob", "csrapproving", "csrcleaner", "csrsigning", "daemonset", "deployment", "disruption",
    "endpoint", "endpointslice", "endpointslicemirroring", "ephemeral-volume", "garbagecollector",
    "horizontalpodautoscaling", "job", "legacy-service-account-token-cleaner", "namespace",
    "nodeipam", "nodelifecycle", "persistentvolume-binder", "persistentvolume-expander", "podgc",
    "pv-protection", "pvc-protection", "replicaset", "replicationcontroller",
    "resource-claim-controller", "resourcequota", "root-ca-cert-publisher", "route", "service",
    "serviceaccount", "serviceaccount-token", "statefulset", "storage-version-gc", "tokencleaner",
    "ttl", "ttl-after-finished",
)  # fmt: skip
# A group of flags is read only while this one is set.
_SWITCHES = {
    "audit-log-": "audit-log-path",
    "audit-webhook-": "audit-webhook-config-file",
    "oidc-signing-algs": "oidc-issuer-url",
    "authorization-webhook-version": "authorization-webhook-config-file",
    "authentication-token-webhook-version": "authentication-token-webhook-config-file",
}
# Earlier API servers do not check these.
_FROM_1_31 = (
    "max-requests-inflight", "max-mutating-requests-inflight", "min-request-timeout",
    "livez-grace-period", "request-timeout", "shutdown-delay-duration", "goaway-chance",
    "shutdown-watch-termination-grace-period", "strict-transport-security-directives",
    "cors-allowed-origins",
)  # fmt: skip


def _runtime_config(value: str) -> Iterator[Fault]:
    if value.replace(" ", "") == "api/all=false":
        yield Fault(value, "a setting that leaves any API on", "add the APIs that are to be served")
    for entry in filter(None, value.split(",")):
        api, _, state = (part.strip() for part in entry.partition("="))
        if api in ("api/all", "api/ga", "api/beta", "api/alpha"):
            if state not in ("true", "false"):
                yield Fault(entry, f"{api}=true or {api}=false", f"write {api}=true")
        elif state and state not in GO_BOOLEANS and "/" in api and not api.startswith("api/"):
            yield Fault(entry, "API=true or API=false", "write true or false after the =")


def _pins_the_host(pattern: str) -> bool:
    return ("^" in pattern or "//" in pattern) and ("$" in pattern or ":" in pattern)


_SECONDS_OR_MORE = lasting(0)
_REVIEW_VERSION = one_of("v1", "v1beta1")
_HEADERS = each(matching(r"(?s).*\S.*", "a name", "take out the empty entry"))
LOGGING_FORMAT = one_of("text", "json")
_SERVING: Mapping[str, Check] = {
    "secure-port": checks.PORT,
    "logging-format": LOGGING_FORMAT,
    "log-flush-frequency": lasting(checks.SHORTEST),
    "requestheader-allowed-names": _HEADERS,
    "requestheader-username-headers": _HEADERS,
    "requestheader-group-headers": _HEADERS,
    "requestheader-extra-headers-prefix": _HEADERS,
}
_CHECKS: Mapping[str, Mapping[str, Check]] = {
    API_SERVER: {
        **_SERVING,
        **dict.fromkeys(
            ("audit-log-maxage", "audit-log-maxbackup", "audit-log-maxsize"), NOT_NEGATIVE
        ),
        **dict.fromkeys(("max-requests-inflight", "max-mutating-requests-inflight"), NOT_NEGATIVE),
        **dict.fromkeys(("audit-log-version", "audit-webhook-version"), one_of("audit.k8s.io/v1")),
        "min-request-timeout": NOT_NEGATIVE,
        "livez-grace-period": _SECONDS_OR_MORE,
        "request-timeout": _SECONDS_OR_MORE,
        "shutdown-delay-duration": _SECONDS_OR_MORE,
        "shutdown-watch-termination-grace-period": _SECONDS_OR_MORE,
        "storage-initialization-timeout": _SECONDS_OR_MORE,
        "service-account-max-token-expiration": lasting(3600, 2**32, or_zero=True),
        "secure-port": within(1, 65535),
        "apiserver-count": POSITIVE,
        "audit-log-truncate-max-event-size": POSITIVE,
        "audit-webhook-truncate-max-event-size": POSITIVE,
        "goaway-chance": within(0, 0.02),
        "kubernetes-service-node-port": checks.PORT,
        "authorization-webhook-version": _REVIEW_VERSION,
        "authentication-token-webhook-version": _REVIEW_VERSION,
        "runtime-config": _runtime_config,
        "service-cluster-ip-range": or_empty(lambda value: each(checks.SUBNET)(value.split(","))),
        "service-account-issuer": matching(
            r"(?s).+", "an issuer", "give a URL, or delete the flag"
        ),
        "service-account-jwks-uri": or_empty(
            matching(r"(?i)https:.*", "an https URL", "begin it with https://")
        ),
        "oidc-issuer-url": or_empty(
            matching(
                r"(?i)https://[^?#@\s]*", "an https URL with no query", "write https://HOST/PATH"
            )
        ),
        "oidc-required-claim": matching(r"|.*=.*", "KEY=VALUE", "write it as in hd=example.com"),
        "etcd-servers-overrides": each(
            matching(
                r"[^#/]*/[^#/]*#[^#]*",
                "GROUP/RESOURCE#SERVERS",
                "write it as in /events#https://HOST:2379",
            )
        ),
        "watch-cache-sizes": each(
            matching(r"[^#]*#\+?\d+", "RESOURCE#SIZE", "write it as in secrets#0")
        ),
        "strict-transport-security-directives": each(
            matching(
                r"includeSubDomains|preload|max-age=[^=]*", "a directive", "write max-age=SECONDS"
            )
        ),
        "cors-allowed-origins": each(
            checks.text(
                _pins_the_host,
                "a pattern that pins the host",
                "write it as in ^https://example.com$",
            )
        ),
    },
    CONTROLLER_MANAGER: {
        **_SERVING,
        "concurrent-job-syncs": POSITIVE,
        "concurrent-cron-job-syncs": POSITIVE,
        "concurrent-horizontal-pod-autoscaler-syncs": POSITIVE,
        "concurrent-statefulset-syncs": POSITIVE,
        "concurrent-ephemeralvolume-syncs": POSITIVE,
        "concurrent-service-endpoint-syncs": within(1, 50),
        "mirroring-concurrent-service-endpoint-syncs": within(1, 50),
        "max-endpoints-per-slice": within(1, 1000),
        "mirroring-max-endpoints-per-subset": within(1, 1000),
    },
    SCHEDULER: {**_SERVING, "kube-api-burst": POSITIVE},
}


def _absence(config: Config, component: str, flag: str, value: str, known: list[str]) -> Fault:
    having = [m for m in schemas.minors() if value in schemas.choices(m, component, flag)]
    last = max(having, default=_RETIRED.get(value))
    fix = checks.suggestion(value, known)
    if last and last < candidates(config)[0]:
        fix = f"delete it: it was removed in {dotted((1, last[1] + 1))}"
    elif having:
        fix = f"delete it, or use {dotted(having[0])}"
    elif openssl := re.fullmatch(r"(ECDHE-\w+)-(?:(AES)(\d+)-(.*)|(CHACHA20-POLY1305))", value):
        cipher = openssl[5] or f"AES_{openssl[3]}_{openssl[4]}"
        name = f"TLS_{openssl[1]}_WITH_{cipher}".replace("-", "_")
        fix = f"write Go's name for it, {name}" if name in known else fix
    wanted = (
        f"one of {listing(known, 9)}"
        if len(known) < 10
        else f"known in {candidates_in_words(config)}"
    )
    return Fault(value, wanted, fix, bool(value))


def listed(
    setting: Setting, component: str, flag: str, effect: str = EXITS, sure: bool = True
) -> Iterator[Finding]:
    """The entries of a setting against the list in the help of `flag`."""
    config = setting.config
    known = sorted(
        {v for minor in candidates(config) for v in schemas.choices(minor, component, flag)}
    )
    first, last = span(config)
    for entry in setting.value if isinstance(setting.value, list) else [setting.value]:
        if not known or not isinstance(entry, str) or (not entry and flag in _EMPTY_IS_DEFAULT):
            continue
        value = entry.removeprefix("-") if flag == "controllers" else entry
        if value in known or (flag == "controllers" and value in CONTROLLER_ALIASES):
            continue
        maybe_there = first <= _RETIRED.get(value, (0, 0))
        if not (maybe_there and config.version):
            past_the_data = first == last and last > schemas.minors()[-1]
            fault = _absence(config, component, flag, value, known)
            yield setting.invalid(fault, effect, sure and not maybe_there and not past_the_data)


def metrics_version(setting: Setting, effect: str = EXITS) -> Iterator[Finding]:
    if version := setting.config.version:
        previous = dotted((version.minor[0], version.minor[1] - 1))
        if isinstance(setting.value, str) and setting.value not in ("", previous):
            yield setting.invalid(
                Fault(setting.value, "the minor before this one", f"write {previous}"), effect
            )


def _type_fault(setting: Setting, kind: Type) -> Fault:
    (fault,) = checks.text(lambda text: kind.read(text) is not None, kind.wanted, kind.fix)(
        setting.value
    )
    days = re.fullmatch(r"([0-9]{1,6})d", setting.value)
    size = re.fullmatch(r"([0-9]{1,9}) ?([KMGT])I?B?", setting.value.upper())
    if days and kind is TYPES["duration"]:
        return fault._replace(fix=f"write {int(days[1]) * 24}h")
    if size and setting.name.endswith("bytes"):
        return fault._replace(fix=f"write {go.quantity(f'{size[1]}{size[2]}i'):.0f}")
    return fault


def types(flags: Flags) -> Iterator[Finding]:
    return (setting.invalid(_type_fault(setting, kind), EXITS) for setting, kind in flags.refused)


def values(flags: Flags) -> Iterator[Finding]:
    component = flags.component
    for name, setting in flags.given.items():
        switch = next((s for prefix, s in _SWITCHES.items() if name.startswith(prefix)), None)
        sure = not switch or bool(flags.get(switch))
        effect = EXITS if sure else f"it will exit at start once --{switch} is set"
        if name in _FROM_1_31 and not since(flags.config, (1, 31)):
            sure = False
            effect = "from 1.31 it exits at start"
        if name in _LISTED:
            yield from listed(setting, component, _LISTED[name], effect, sure)
        elif name == "show-hidden-metrics-for-version":
            yield from metrics_version(setting)
        elif check := _CHECKS[component].get(name):
            yield from setting.judge(check, effect, sure)


def cloud_provider(flags: Flags) -> Iterator[Finding]:
    config = flags.config
    setting = flags.get("cloud-provider")
    if not setting or setting.value == "external" or span(config)[1] < (1, 29):
        return
    if gate(config, flags.component, "DisableCloudProviders") is not False:
        fix = "write external, and run the cloud's own controller manager"
        fault = Fault(setting.value, "external, the only provider that is left", fix)
        yield setting.invalid(fault, "the built-in ones are gone", since(config, (1, 29)))


def check(read: Mapping[str, Flags]) -> Iterator[Finding]:
    for component in (*CONTROL_PLANE, KUBELET, ETCD):
        yield from types(read[component])
    for component in CONTROL_PLANE:
        yield from values(read[component])
    for component in (*CONTROL_PLANE, KUBELET):
        yield from cloud_provider(read[component])
