"""The automated checks of the CIS Kubernetes Benchmark 1.12 for nodes, under its numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ...module_utils.observe.modes import ETCD_DATA, ETCD_OWNER, KUBELET_FILE, UNITS, FileMode
from ...module_utils.observe.observed import (
    API_SERVER,
    CONTROLLER_MANAGER,
    ETCD,
    KUBE_PROXY,
    KUBELET,
    SCHEDULER,
)

VERSION = "1.12"


class Demand(NamedTuple):
    words: str
    # Of the value as text, which is empty if it is not set.
    is_met: Callable[[str], bool]


class OfSettings(NamedTuple):
    component: str
    # Flags; for the kubelet and kube-proxy, fields with dots.
    names: tuple[str, ...]
    demand: Demand

    @property
    def title(self) -> str:
        dashes = "" if self.component in (KUBELET, KUBE_PROXY) else "--"
        return (
            f"{self.component} {' and '.join(dashes + n for n in self.names)}: {self.demand.words}"
        )


class OfFiles(NamedTuple):
    # A kind of `modes.observe`, and its name for people.
    kind: str
    name: str
    most: int = 0o7777
    owner: str = ""

    @property
    def title(self) -> str:
        return f"{self.name}: " + (
            f"owned by {self.owner}" if self.owner else f"mode {self.most:o} or less"
        )

    def faults(self, files: Iterable[FileMode]) -> Iterator[str]:
        for file in files:
            if file.exceeds(self.most):
                yield f"{file.path} has mode {file.mode:o}"
            elif self.owner and file.owner != self.owner:
                yield f"{file.path} belongs to {file.owner}"


def _one_of(words: str, *values: str) -> Demand:
    return Demand(words, lambda text: text.lower() in values)


def _at_least(number: int) -> Demand:
    return Demand(f"{number} or more", lambda text: text.isdecimal() and int(text) >= number)


def _has(entry: str) -> Demand:
    return Demand(f"with {entry}", lambda text: entry in text.split(","))


def _lacks(entry: str) -> Demand:
    return Demand(f"without {entry}", lambda text: entry not in text.split(","))


_SET = Demand("set", bool)
_UNSET = _one_of("not set", "")
_TRUE = _one_of("true", "true", "t", "1")
_FALSE = _one_of("false", "false", "f", "0")
_NOT_FALSE = Demand("not false", lambda text: not _FALSE.is_met(text))
_NOT_TRUE = Demand("not true", lambda text: not _TRUE.is_met(text))
_LOOPBACK = Demand(
    "on loopback", lambda text: text == "" or text.startswith(("127.0.0.1", "[::1]", "::1"))
)
_ROOT = "root:root"


def _of(component: str, table: Mapping[str, tuple[str, Demand]]) -> dict[str, OfSettings]:
    return {
        n: OfSettings(component, tuple(names.split()), demand)
        for n, (names, demand) in table.items()
    }


def _pair(mode: str, owner: str, kind: str, name: str) -> dict[str, OfFiles]:
    return {mode: OfFiles(kind, name, 0o600), owner: OfFiles(kind, name, owner=_ROOT)}


OF_FILES: Mapping[str, OfFiles] = {
    **_pair("1.1.1", "1.1.2", API_SERVER, "the API server's manifest"),
    **_pair("1.1.3", "1.1.4", CONTROLLER_MANAGER, "the controller manager's manifest"),
    **_pair("1.1.5", "1.1.6", SCHEDULER, "the scheduler's manifest"),
    **_pair("1.1.7", "1.1.8", ETCD, "etcd's manifest"),
    "1.1.11": OfFiles(ETCD_DATA, "etcd's folder", 0o700),
    "1.1.12": OfFiles(ETCD_DATA, "etcd's folder", owner=ETCD_OWNER),
    **_pair("1.1.13", "1.1.14", "admin.conf", "admin.conf and super-admin.conf"),
    **_pair("1.1.15", "1.1.16", "scheduler.conf", "scheduler.conf"),
    **_pair("1.1.17", "1.1.18", "controller-manager.conf", "controller-manager.conf"),
    "1.1.19": OfFiles("pki", "certificates and keys", owner=_ROOT),
    **_pair("4.1.1", "4.1.2", UNITS, "the kubelet's unit and drop-ins"),
    **_pair("4.1.5", "4.1.6", "kubelet.conf", "kubelet.conf"),
    **_pair("4.1.9", "4.1.10", KUBELET_FILE, "the kubelet's config.yaml"),
}
OF_SETTINGS: Mapping[str, OfSettings] = {
    **_of(API_SERVER, {
        "1.2.2": ("token-auth-file", _UNSET),
        "1.2.4": ("kubelet-client-certificate kubelet-client-key", _SET),
        "1.2.5": ("kubelet-certificate-authority", _SET),
        "1.2.6": ("authorization-mode", _lacks("AlwaysAllow")),
        "1.2.7": ("authorization-mode", _has("Node")),
        "1.2.8": ("authorization-mode", _has("RBAC")),
        "1.2.10": ("enable-admission-plugins", _lacks("AlwaysAdmit")),
        "1.2.12": ("disable-admission-plugins", _lacks("ServiceAccount")),
        "1.2.13": ("disable-admission-plugins", _lacks("NamespaceLifecycle")),
        "1.2.14": ("enable-admission-plugins", _has("NodeRestriction")),
        "1.2.15": ("profiling", _FALSE),
        "1.2.16": ("audit-log-path", _SET),
        "1.2.17": ("audit-log-maxage", _at_least(30)),
        "1.2.18": ("audit-log-maxbackup", _at_least(10)),
        "1.2.19": ("audit-log-maxsize", _at_least(100)),
        "1.2.21": ("service-account-lookup", _NOT_FALSE),
        "1.2.22": ("service-account-key-file", _SET),
        "1.2.23": ("etcd-certfile etcd-keyfile", _SET),
        "1.2.24": ("tls-cert-file tls-private-key-file", _SET),
        "1.2.25": ("client-ca-file", _SET),
        "1.2.26": ("etcd-cafile", _SET),
        "1.2.30": ("service-account-extend-token-expiration", _FALSE),
    }),
    **_of(CONTROLLER_MANAGER, {
        "1.3.2": ("profiling", _FALSE),
        "1.3.3": ("use-service-account-credentials", _TRUE),
        "1.3.4": ("service-account-private-key-file", _SET),
        "1.3.5": ("root-ca-file", _SET),
        "1.3.6": ("feature-gates", _lacks("RotateKubeletServerCertificate=false")),
        "1.3.7": ("bind-address", _LOOPBACK),
    }),
    **_of(SCHEDULER, {"1.4.1": ("profiling", _FALSE), "1.4.2": ("bind-address", _LOOPBACK)}),
    **_of(ETCD, {
        "2.1": ("cert-file key-file", _SET),
        "2.2": ("client-cert-auth", _TRUE),
        "2.3": ("auto-tls", _NOT_TRUE),
        "2.4": ("peer-cert-file peer-key-file", _SET),
        "2.5": ("peer-client-cert-auth", _TRUE),
        "2.6": ("peer-auto-tls", _NOT_TRUE),
    }),
    **_of(KUBELET, {
        "4.2.1": ("authentication.anonymous.enabled", _FALSE),
        "4.2.2": ("authorization.mode", _lacks("AlwaysAllow")),
        "4.2.3": ("authentication.x509.clientCAFile", _SET),
        "4.2.6": ("makeIPTablesUtilChains", _NOT_FALSE),
        "4.2.10": ("rotateCertificates", _TRUE),
    }),
    **_of(KUBE_PROXY, {"4.3.1": ("metricsBindAddress", _LOOPBACK)}),
}  # fmt: skip
