"""Rules for what a kubelet registers its node with: labels, taints and addresses."""

import re
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import go, schemas
from ..model.config import ARGS, INIT, JOIN, KUBELET, Config
from .checks import Fault, one_of, text
from .flags import Flags
from .kubelet_values import EXITS
from .setting import Setting, candidates, settings

_KEY = text(
    go.is_label_key,
    "a valid key",
    "write NAME or DOMAIN/NAME, in letters, digits, -, _ and .",
    True,
)
_VALUE = text(
    go.is_label_value, "a valid value", "use at most 63 letters, digits, -, _ and .", True
)
_EFFECT = one_of("NoSchedule", "PreferNoSchedule", "NoExecute")


def _in_domain(key: str, *domains: str) -> bool:
    return f".{key.rpartition('/')[0]}".endswith(tuple(f".{domain}" for domain in domains))


def labels(setting: Setting) -> Iterator[Finding]:
    allowed = {
        key
        for minor in candidates(setting.config)
        for key in schemas.choices(minor, KUBELET, "node-labels")
    }
    for entry in filter(None, setting.value.split(",")):
        key, _, value = (part.strip() for part in entry.partition("="))
        faults = [*_KEY(key), *_VALUE(value)]
        reserved = _in_domain(key, "kubernetes.io", "k8s.io") and key not in allowed
        if reserved and not _in_domain(key, "kubelet.kubernetes.io", "node.kubernetes.io"):
            fix = "set it with `kubectl label node` after the join, or use the prefix node.kubernetes.io/"
            faults.append(Fault(key, "a label that a kubelet may give its own node", fix, True))
        yield from (setting.invalid(fault, EXITS) for fault in faults)


def taints(config: Config) -> Iterator[Finding]:
    places = (
        (INIT, "nodeRegistration.taints.*"),
        (JOIN, "nodeRegistration.taints.*"),
        (KUBELET, "registerWithTaints.*"),
    )
    for section, pattern in places:
        for taint in settings(config, section, pattern):
            if not isinstance(taint.value, dict):
                continue
            effect = EXITS if section == KUBELET else "the node cannot be registered with it"
            for name, check in (("key", _KEY), ("value", _VALUE), ("effect", _EFFECT)):
                part = Setting(config, (*taint.path, name), taint.value.get(name) or "")
                if part.value or not config.hidden(*part.path):
                    yield from part.judge(check, effect)


def taints_flag(setting: Setting) -> Iterator[Finding]:
    for entry in setting.value.split(","):
        if found := re.fullmatch(r"([^=:]*)(?:=([^=:]*))?:([^:]*)", entry):
            faults = [*_KEY(found[1]), *_VALUE(found[2]), *_EFFECT(found[3])]
        else:
            faults = [
                Fault(
                    entry, "KEY[=VALUE]:EFFECT", "write it as in dedicated=batch:NoSchedule", True
                )
            ]
        yield from (setting.invalid(fault, EXITS) for fault in faults)


def addresses(setting: Setting) -> Iterator[Finding]:
    found = [go.address(part.strip()) for part in setting.value.split(",")]
    if None in found:
        fault = Fault(
            setting.value, "an IP address, or one of each family", "write the address alone"
        )
        yield setting.invalid(fault, "the kubelet passes it over and picks one itself", sure=False)
    elif len({address.version for address in found if address}) < len(found):
        fault = Fault(
            setting.value,
            "one address, or one of each family",
            "keep one IPv4 and one IPv6 address at most",
        )
        yield setting.invalid(fault, EXITS)


def spaces(config: Config) -> Iterator[Finding]:
    """kubeadm hands the kubelet its flags in one variable, which systemd splits at spaces."""
    for flag, values in config.args(KUBELET).items():
        for value in values:
            if re.search(r"\s[^\s-]", value) and not re.search(r"""["']|\s-""", value):
                fault = Fault(value, "one word", "take out the spaces")
                yield Setting(config, (ARGS, KUBELET, flag), value).invalid(fault, EXITS)


def flags(given: Flags) -> Iterator[Finding]:
    for name, rule in (
        ("node-labels", labels),
        ("register-with-taints", taints_flag),
        ("node-ip", addresses),
    ):
        if setting := given.get(name):
            yield from rule(setting)


RULES = (taints, spaces)
