"""Rules for etcd's section and its flags."""

import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go, schemas
from ..model.config import API_SERVER, ARGS, CLUSTER, Config
from ..model.located import listing
from . import checks
from .checks import ABSOLUTE_PATH, Check, Fault, each, matching, one_of, or_empty, text
from .flag_relations import http2
from .flag_values import EXITS, listed
from .flags import ETCD, Flags, etcd_series
from .kubeadm import ALTERNATIVE_NAME, IMAGE_TAG, REFUSED, REPOSITORY
from .setting import Setting, absent, judge_fields, since

_FILES = ("caFile", "certFile", "keyFile")
_FIELDS: Mapping[str, Check] = {
    "etcd.local.dataDir": ABSOLUTE_PATH,
    "etcd.local.imageRepository": REPOSITORY,
    "etcd.local.serverCertSANs.*": ALTERNATIVE_NAME,
    "etcd.local.peerCertSANs.*": ALTERNATIVE_NAME,
    **{f"etcd.external.{name}": ABSOLUTE_PATH for name in _FILES},
}


def _urls(listens: bool) -> Check:
    def good(url: str) -> bool:
        scheme, _, rest = url.strip().partition("://")
        if scheme in ("unix", "unixs"):
            return True
        host, _ = parts = go.host_and_port(rest) or ("", "")
        usable = not listens or host in ("", "localhost") or go.address(host)
        return bool(scheme in ("http", "https") and any(parts) and "/" not in rest and usable)

    one = text(
        good,
        f"SCHEME://{'ADDRESS' if listens else 'HOST'}:PORT",
        "write it as in https://192.0.2.1:2379",
    )
    return or_empty(lambda value: each(one)(value.split(",")))


_TLS_VERSION = or_empty(one_of("TLS1.2", "TLS1.3"))
_FLAGS: Mapping[str, Check] = {
    "listen-client-urls": _urls(listens=True),
    "listen-peer-urls": _urls(listens=True),
    "listen-metrics-urls": _urls(listens=True),
    "advertise-client-urls": _urls(listens=False),
    "initial-advertise-peer-urls": _urls(listens=False),
    "initial-cluster-state": one_of("new", "existing"),
    "auto-compaction-mode": or_empty(one_of("periodic", "revision")),
    "auto-compaction-retention": text(
        lambda value: bool(re.fullmatch(r"\+?[0-9]*", value)) or go.duration(value),
        "a number or a duration",
        "write hours as in 8, or a duration as in 30m",
    ),
    "log-level": or_empty(
        lambda value: one_of("debug", "info", "warn", "error", "dpanic", "panic", "fatal")(
            value.lower().replace("warning", "warn")
        )
    ),
    "tls-min-version": _TLS_VERSION,
    "tls-max-version": _TLS_VERSION,
    "heartbeat-interval": checks.POSITIVE,
    "election-timeout": checks.within(1, 50000),
}


def section(config: Config) -> Iterator[Finding]:
    yield from judge_fields(config, CLUSTER, _FIELDS, REFUSED)
    yield from judge_fields(
        config, CLUSTER, {"etcd.local.imageTag": IMAGE_TAG}, "the image cannot be pulled"
    )
    path = (CLUSTER, "etcd", "external")
    external = Setting(config, path, config.get(*path))
    if not isinstance(external.value, dict):
        return
    if (CLUSTER, "etcd", "local") in config.places:
        yield external.conflict(
            f"etcd has both local and external: {REFUSED}.", "keep one of the two", "etcd"
        )
    given = [name for name in _FILES if config.get(*path, name)]
    if set(given) - {"caFile"}:
        for name in (name for name in _FILES if absent(config, *path, name)):
            yield external.conflict(
                f"{external} has {given[-1]} and no {name}: {REFUSED}.", f"add {name}", name
            )
    if absent(config, *path, "endpoints") and not config.partial:
        yield external.conflict(
            f"{external} has no endpoints, so the API server has no etcd.", "add them", "endpoints"
        )
    scheme, wanted = (
        ("https", "an https URL, as the certificates require")
        if given
        else ("[a-z][a-z0-9+.-]*", "a URL")
    )
    url = matching(rf"(?i){scheme}:\S*", wanted, "write it as in https://192.0.2.1:2379")
    lists = ("etcd.external.endpoints.*", "etcd.external.httpEndpoints.*")
    yield from judge_fields(config, CLUSTER, dict.fromkeys(lists, url), REFUSED)


def image(config: Config) -> Iterator[Finding]:
    """value-conflict, for an etcd that does not know the flags that kubeadm gives it."""
    path = (CLUSTER, "etcd", "local", "imageTag")
    tag = Setting(config, path, config.text(*path))
    if since(config, (1, 36)) and re.match(r"v?3\.[0-5]\.", tag.value):
        message = (
            f"{tag} is {tag.value}, but from 1.36 kubeadm gives etcd --feature-gates, "
            f"which needs etcd 3.6: {EXITS}."
        )
        yield tag.lacks(message, "delete imageTag, or name etcd 3.6 or later", tag.value)


def names(config: Config) -> Iterator[Finding]:
    """flag-unknown. Unlike the other components, etcd does not read _ as -."""
    if not (flags := config.args(ETCD)):
        return
    tables = schemas.etcd_flags()
    series = etcd_series(config)
    if not set(series) <= set(tables):
        message = "etcd's flags were checked only in part: there is no data for its version."
        yield config.place(ARGS, ETCD, next(iter(flags))).note("not-checked", ETCD, message)
        return
    known = {flag for one in series for flag in tables[one]}
    for flag in (flag for flag in flags if flag not in known):
        having = [one for one, table in tables.items() if flag in table]
        fix = checks.suggestion(flag.removeprefix("experimental-"), known)
        if flag.removeprefix("experimental-") in known:
            fix = f"write {flag.removeprefix('experimental-')}"
        elif having:
            fix = f"delete it: it is a flag of etcd {' and '.join(having)}"
        message = f"etcd {listing(series)} has no flag --{flag}, and exits at start."
        yield config.place(ARGS, ETCD, flag).error("flag-unknown", flag, message, fix)


def values(flags: Flags) -> Iterator[Finding]:
    for name, setting in flags.given.items():
        if check := _FLAGS.get(name):
            yield from setting.judge(check, EXITS)
    if ciphers := flags.get("cipher-suites"):
        suites = ciphers._replace(value=ciphers.value.split(","))
        unknown = list(listed(suites, API_SERVER, "tls-cipher-suites"))
        yield from unknown
        if flags.value("tls-min-version", "") == "TLS1.3":
            yield ciphers.conflict(
                f"{ciphers} cannot be set with TLS1.3 alone: {EXITS}.", "delete it"
            )
        elif not unknown:
            yield from http2(suites, flags.value("tls-min-version", ""))
    beat = flags.value("heartbeat-interval", 100)
    election = flags.value("election-timeout", 1000)
    if beat and election and 5 * beat > election:
        setting = flags.given.get("election-timeout") or flags.given["heartbeat-interval"]
        message = f"etcd's election-timeout, {election}, is under 5 times its heartbeat-interval, {beat}: {EXITS}."
        yield setting.conflict(message, f"set election-timeout to {10 * beat}")
    if (quota := flags.get("quota-backend-bytes")) and 0 < quota.value < 2**24:
        fault = Fault(quota.value, "enough for a cluster", "give bytes, as in 8589934592 for 8 GiB")
        yield quota.invalid(fault, "etcd soon refuses every write", sure=False)


RULES = (section, image)
