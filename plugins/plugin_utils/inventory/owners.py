"""Sysctls that Kubernetes writes itself, and those that pods do not get from their node."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.kernel import knowledge
from ..model.config import dig
from .kernel import Sysctl

_TIMEOUTS = {
    "net.netfilter.nf_conntrack_tcp_timeout_established": ("tcpEstablishedTimeout", "24h"),
    "net.netfilter.nf_conntrack_tcp_timeout_close_wait": ("tcpCloseWaitTimeout", "1h"),
    "net.netfilter.nf_conntrack_udp_timeout": ("udpTimeout", "0s"),
    "net.netfilter.nf_conntrack_udp_timeout_stream": ("udpStreamTimeout", "0s"),
}
_IPVS = dict.fromkeys(
    (
        "net.ipv4.vs.conntrack",
        "net.ipv4.vs.expire_nodest_conn",
        "net.ipv4.vs.expire_quiescent_template",
        knowledge.IP_FORWARD,
    ),
    "1",
)


def _seconds(duration: object) -> int:
    parts = re.findall(r"(\d{1,9})([hms])(?![a-z])", str(duration))
    return sum(int(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)


def _kube_proxy(fields: Mapping[str, Any]) -> Iterator[tuple[str, str | None, str]]:
    """Each key that it writes, the value if that is the same everywhere, and the field that stops it."""
    if dig(fields, "conntrack", "maxPerCore") != 0:
        yield knowledge.CONNTRACK_MAX, None, "conntrack: {maxPerCore: 0}"
    for key, (name, default) in _TIMEOUTS.items():
        if seconds := _seconds(dig(fields, "conntrack", name, default=default)):
            yield key, str(seconds), f"conntrack: {{{name}: 0s}}"
    mode = dig(fields, "mode") or "iptables"
    if mode == "iptables" and dig(fields, "iptables", "localhostNodePorts") is not False:
        yield "net.ipv4.conf.all.route_localnet", "1", "iptables: {localhostNodePorts: false}"
    yield from ((key, value, "another mode") for key, value in _IPVS.items() if mode == "ipvs")


def conflicts(
    sysctls: tuple[Sysctl, ...], kube_proxy: Mapping[str, Any] | None
) -> Iterator[Finding]:
    """sysctl-overridden, where a component would write another value at its next start."""
    theirs: dict[str, tuple[str, str | None, str]] = {
        key: ("The kubelet", value, f"want {value}, or leave the key out")
        for key, value in knowledge.KUBELET_SYSCTLS.items()
    }
    for key, written, field in () if kube_proxy is None else _kube_proxy(kube_proxy):
        theirs[key] = ("kube-proxy", written, f"set {field} in lockstep_kube_proxy_configuration")
    for sysctl in sysctls:
        if owner := theirs.get(knowledge.ALIASES.get(sysctl.key, sysctl.key)):
            who, value, fix = owner
            if not knowledge.satisfies(value, sysctl.value, sysctl.minimum):
                message = (
                    f"{who} sets {sysctl.key} to {value or 'a value of its own'} at every start, "
                    f"but {sysctl.place.label} wants {sysctl}."
                )
                yield sysctl.place.error("sysctl-overridden", sysctl.key, message, fix)


def namespaced(sysctls: tuple[Sysctl, ...]) -> Iterator[Finding]:
    for sysctl in sysctls:
        about = knowledge.about(sysctl.key)
        private = (about and about.namespaced) or sysctl.key == "kernel.sem"
        # Connection tracking and bridges do their work on the node.
        if private and not re.match(r"net\.(netfilter|bridge|ipv4\.(vs|ip_forward))", sysctl.key):
            message = (
                f"{sysctl.key} is set for the node, and pods do not inherit it: each has its own."
            )
            yield sysctl.place.note(
                "sysctl-namespaced",
                sysctl.key,
                message,
                "for a pod, use its securityContext.sysctls",
            )
