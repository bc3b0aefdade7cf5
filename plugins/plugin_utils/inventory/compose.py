"""Variables become a `Config`. Where two of them contradict each other, that is a finding."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes.version import V1BETA3, V1BETA4
from ..model.config import (
    API_SERVER,
    ARGS,
    ARGS_FIELDS,
    CLUSTER,
    COMPONENT_APIS,
    COMPONENTS,
    CONTROLLER_MANAGER,
    GATES_FIELDS,
    INIT,
    JOIN,
    KINDS,
    KUBE_PROXY,
    KUBEADM,
    KUBELET,
    SKIP_KUBE_PROXY,
    Config,
    dig,
    leaves,
)
from ..model.flags import ISSUER, put_document, put_gates
from ..model.located import Located, Path, Place
from ..rules import fields
from ..rules import gates as gate_rules
from ..rules.network import as_address
from . import hardening, shipping

CONTAINERD_SOCKET = "unix:///var/run/containerd/containerd.sock"
DISCOVERY_FILE = "/etc/kubernetes/discovery.conf"

Settings = Mapping[str, Located]
# Changes what the variables have given, before anything is derived from it.
Adjust = Callable[[Config], None] | None
_VARIABLE_FIELDS = {
    "cluster_name": (CLUSTER, "clusterName"),
    "control_plane_endpoint": (CLUSTER, "controlPlaneEndpoint"),
    "pod_subnet": (CLUSTER, "networking", "podSubnet"),
    "service_subnet": (CLUSTER, "networking", "serviceSubnet"),
}
# kubeadm derives these from a subnet, and a different value would silently win.
_DERIVED: Mapping[Path, str] = {
    (ARGS, API_SERVER, "service-cluster-ip-range"): "service_subnet",
    (ARGS, CONTROLLER_MANAGER, "service-cluster-ip-range"): "service_subnet",
    (ARGS, CONTROLLER_MANAGER, "cluster-cidr"): "pod_subnet",
    (KUBE_PROXY, "clusterCIDR"): "pod_subnet",
}
_SECRETS: tuple[Path, ...] = (
    (INIT, "certificateKey"),
    (JOIN, "controlPlane", "certificateKey"),
    (JOIN, "discovery", "bootstrapToken"),
    (JOIN, "discovery", "tlsBootstrapToken"),
)


def _gates(config: Config, settings: Settings) -> Iterator[Finding]:
    overrides = settings["feature_gate_overrides"].value
    config.split = frozenset(name for gates in overrides.values() for name in gates)
    for component in COMPONENTS if settings["kube_proxy"].value else COMPONENTS[:-1]:
        yield from put_gates(
            config, component, settings["feature_gates"].value | overrides.get(component, {})
        )
    yield from put_gates(config, KUBEADM, settings["kubeadm_feature_gates"].value)


def _passthrough(config: Config, section: str, source: Located) -> Iterator[Finding]:
    """People paste whole documents: the heading is dropped if it is the one that will be written."""
    api = COMPONENT_APIS.get(section) or (config.version and config.version.kubeadm_api)
    heading = {"apiVersion": api, "kind": KINDS[section]}
    for key, wanted in heading.items():
        if wanted and source.value.get(key, wanted) != wanted:
            message = (
                f"{source.child(key).label} is {source.value[key]}, but Lockstep writes {wanted}."
            )
            fix = f"delete it, and write the fields as {wanted} has them"
            yield source.child(key).place.error("variable-conflict", key, message, fix)
    body = {key: value for key, value in source.value.items() if key not in heading}
    yield from put_document(config, (section,), source.holding(body))
    if body and api and config.version:
        config.apis[section] = str(api)
        # Flags and gates are taken in any form here, and have rules of their own.
        plain = copy.deepcopy(body)
        for path in (path[1:] for path in (*ARGS_FIELDS, *GATES_FIELDS) if path[0] == section):
            if dig(plain, *path) is not None:
                del dig(plain, *path[:-1])[path[-1]]
        yield from fields.check(
            source.holding(plain), KINDS[section], str(api), config.version.minor
        )


def _kube_proxy(config: Config, settings: Settings) -> Iterator[Finding]:
    switch = settings["kube_proxy"]
    given = settings["kube_proxy_configuration"]
    if switch.value:
        yield from _passthrough(config, KUBE_PROXY, given)
        if KUBE_PROXY not in config.components:
            place = config.place(
                *((CLUSTER, "proxy") if config.get(CLUSTER, "proxy") else (INIT, "skipPhases"))
            )
            message = f"{place.label} leaves kube-proxy out, but lockstep_kube_proxy is true."
            yield place.error(
                "variable-conflict", switch.label, message, "set lockstep_kube_proxy: false"
            )
        return
    if given.value or settings["feature_gate_overrides"].value.get(KUBE_PROXY):
        message = "lockstep_kube_proxy is false, but there are settings for kube-proxy."
        fix = "remove lockstep_kube_proxy_configuration and kube-proxy's gate overrides"
        yield switch.place.error("variable-conflict", switch.label, message, fix)
    if SKIP_KUBE_PROXY not in (skipped := config.items(INIT, "skipPhases")):
        config.set((INIT, "skipPhases"), [*skipped, SKIP_KUBE_PROXY], switch.place)
    if config.version and config.version.kubeadm_api == V1BETA4:
        yield from config.put((CLUSTER, "proxy", "disabled"), switch.holding(True))


def _add_apis(config: Config) -> None:
    """Turn on the APIs that the gates need. One that the user turned off by name stays an error."""
    named = gate_rules.runtime_config(config)
    if apis := sorted({need.api for need in gate_rules.missing_apis(config)} - set(named)):
        path = (ARGS, API_SERVER, "runtime-config")
        entries = [*filter(None, config.items(*path)), *(f"{api}=true" for api in apis)]
        config.set(path, [",".join(entries)], config.place(*path))


def _refusals(config: Config, settings: Settings) -> Iterator[Finding]:
    for path, variable in _DERIVED.items():
        if config.get(*path) not in (
            None,
            "",
            settings[variable].value,
            [settings[variable].value],
        ):
            place = config.place(*path)
            message = f"{place.label} differs from {settings[variable].place}, which is {settings[variable].value}."
            yield place.error("variable-conflict", path[-1], message, f"remove {place.label}")
    for component, flag in ((API_SERVER, "secure-port"), (KUBELET, "port")):
        if (
            not re.fullmatch(r"[1-9][0-9]{0,4}", port := config.arg(component, flag) or "1")
            or int(port) > 65535
        ):
            message = f"{component}'s --{flag} must be a port, but is {port!r}."
            yield config.place(ARGS, component, flag).error(
                "variable-invalid", flag, message, "write 1 to 65535"
            )
    tokens = any(
        isinstance(t, dict) and t.get("token") for t in config.items(INIT, "bootstrapTokens")
    )
    for path in (*_SECRETS, (INIT, "bootstrapTokens")) if tokens else _SECRETS:
        if config.get(*path):
            place = config.place(*path)
            message = f"{place.label} would put a secret into the rendered file."
            fix = "remove it: site makes a short-lived token and key for each join"
            yield place.error("variable-invalid", path[-1], message, fix)
    for (component, flag), given in leaves(config.get(ARGS) or {"": {"": []}}):
        most = 2 if flag == ISSUER else 1
        if len(given) > most and config.version and config.version.kubeadm_api == V1BETA3:
            place = config.place(ARGS, component, flag)
            message = f"{place.label} repeats --{flag}, which kubeadm cannot do before 1.31."
            yield place.error(
                "variable-invalid", flag, message, "join the values with commas, if the flag allows"
            )


def compose(settings: Settings, mode: str, out: list[Finding], adjust: Adjust = None) -> Config:
    """What kubeadm is told on hosts with these settings, but for each node's own name and address."""
    version = settings["kubernetes_version"]
    config = Config(version.value)
    out += config.put(
        (CLUSTER, "kubernetesVersion"), version.holding(version.value and f"v{version.value}")
    )
    for variable, path in _VARIABLE_FIELDS.items():
        value = settings[variable].value
        if variable == "control_plane_endpoint" and value and as_address(value) and ":" in value:
            value = f"[{value}]:6443"
        out += config.put(path, settings[variable].holding(value or None))
    out += _gates(config, settings)
    for component, flags in settings["extra_args"].value.items():
        out += shipping.put_arguments(config, component, flags)
    out += shipping.put_named(config, settings["control_plane_files"])
    if settings["swap"].value == "keep":
        out += config.put((KUBELET, "failSwapOn"), settings["swap"].holding(False))

    given = dict(settings["cluster_configuration"].value)
    if version.value and given.get("kubernetesVersion") == str(version.value):
        del given["kubernetesVersion"]
    out += _passthrough(config, CLUSTER, settings["cluster_configuration"].holding(given))
    out += _passthrough(config, KUBELET, settings["kubelet_configuration"])
    out += _passthrough(config, mode, settings[f"{mode}_configuration"])
    out += _kube_proxy(config, settings)
    out += shipping.put_keys(config, settings["encryption_keys"])
    out += hardening.put(config, settings["hardening"])
    out += shipping.finish(config)
    if adjust:
        adjust(config)

    defaults: dict[Path, Any] = {
        (KUBELET, "cgroupDriver"): "systemd",
        (mode, "nodeRegistration", "criSocket"): CONTAINERD_SOCKET,
    }
    if mode == JOIN:
        defaults[JOIN, "discovery", "file", "kubeConfigPath"] = DISCOVERY_FILE
    for field, value in defaults.items():
        if not config.get(*field):
            config.set(field, value, Place())
    _add_apis(config)
    out += _refusals(config, settings)
    return config
