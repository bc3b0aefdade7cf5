"""Rules for bootstrap tokens and for discovery. No message repeats a token."""

from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import INIT, JOIN, Config
from .checks import Check, matching, one_of, text
from .kubeadm import REFUSED
from .setting import Setting, absent, judge_fields, settings

_TOKEN = matching(
    r"[a-z0-9]{6}\.[a-z0-9]{16}",
    "6 and 16 lower-case letters or digits with a dot between",
    "make one with `kubeadm token generate`",
    secret=True,
)
_TOKENS: Mapping[str, Check] = {
    "bootstrapTokens.*.token": _TOKEN,
    "bootstrapTokens.*.usages.*": one_of("signing", "authentication"),
    "bootstrapTokens.*.groups.*": matching(
        r"system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]",
        "a group of bootstrappers",
        "write it as in system:bootstrappers:kubeadm:default-node-token",
    ),
}
_DISCOVERY: Mapping[str, Check] = {
    "discovery.bootstrapToken.token": _TOKEN,
    "discovery.tlsBootstrapToken": _TOKEN,
    "discovery.bootstrapToken.apiServerEndpoint": text(
        go.host_and_port, "HOST:PORT", "give a port and no scheme, as in api.example.com:6443"
    ),
    "discovery.file.kubeConfigPath": matching(
        r"(?is)https:.*|(?![a-z][a-z0-9+.-]+:).*",
        "a path or an https URL",
        "give a path, or use https",
    ),
}
_HASH = matching(
    r"(?i)sha256:[0-9a-f]{64}",
    "sha256: and 64 hex digits",
    "copy it from `kubeadm token create --print-join-command`",
)


def tokens(config: Config) -> Iterator[Finding]:
    yield from judge_fields(config, INIT, _TOKENS, REFUSED)
    for setting in settings(config, INIT, "bootstrapTokens.*"):
        token = setting.value if isinstance(setting.value, dict) else {}
        if token.get("ttl") and token.get("expires"):
            yield setting.conflict(
                f"A token has both ttl and expires: {REFUSED}.", "keep one of the two", "expires"
            )
        usages = token.get("usages")
        if usages and isinstance(usages, list) and set(map(str, usages)) == {"signing"}:
            message = (
                f"A token's groups, which have a default, need the usage authentication: {REFUSED}."
            )
            yield setting.conflict(message, "add authentication to usages", "usages")


def discovery(config: Config) -> Iterator[Finding]:
    if JOIN not in config.values:
        return
    yield from judge_fields(config, JOIN, _DISCOVERY, REFUSED)
    hashes = {"discovery.bootstrapToken.caCertHashes.*": _HASH}
    yield from judge_fields(config, JOIN, hashes, "kubeadm join stops")
    path = (JOIN, "discovery", "bootstrapToken")
    whole = Setting(config, path[:2], None)
    token = Setting(config, path, config.get(*path))
    file = config.get(JOIN, "discovery", "file")
    if token.value is not None and file is not None:
        yield whole.conflict(
            f"discovery has both bootstrapToken and file: {REFUSED}.", "keep one of the two"
        )
    elif config.partial or not config.from_file:
        return
    elif token.value is None and file is None and not config.hidden(JOIN, "discovery"):
        fix = "add discovery.bootstrapToken, with apiServerEndpoint, token and caCertHashes"
        yield whole.conflict(f"A JoinConfiguration needs discovery: {REFUSED}.", fix)
    elif isinstance(token.value, dict):
        for name in ("apiServerEndpoint", "token"):
            if absent(config, *path, name):
                yield token.conflict(f"{token} has no {name}: {REFUSED}.", f"add {name}", name)
        skip = (*path, "unsafeSkipCAVerification")
        if (
            absent(config, *path, "caCertHashes")
            and not config.get(*skip)
            and not config.hidden(*skip)
        ):
            fix = "add caCertHashes, from `kubeadm token create --print-join-command`"
            message = f"{token} has neither caCertHashes nor unsafeSkipCAVerification: {REFUSED}."
            yield token.conflict(message, fix, "caCertHashes")


RULES = (tokens, discovery)
