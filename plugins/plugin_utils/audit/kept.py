"""kubeadm's ConfigMaps, and what the next join or upgrade would undo by following them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding, Refusal
from ...module_utils.observe.observed import Instance, Observed
from ..compare import values
from ..files.loader import documents
from ..kubernetes.version import parse_version
from ..model.config import (
    API_SERVER,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    KUBE_PROXY,
    KUBELET,
    SCHEDULER,
    Config,
    dig,
)
from ..model.flags import put_document
from ..rules.gates import word
from . import running
from .spots import VERSION, Spot, at

SECTIONS = {"kubeadm-config": CLUSTER, "kubelet-config": KUBELET, KUBE_PROXY: KUBE_PROXY}
_MAPS = dict.fromkeys(CONTROL_PLANE, "kubeadm-config") | {
    KUBELET: "kubelet-config",
    KUBE_PROXY: KUBE_PROXY,
}
_CLIENT = "authentication-kubeconfig authorization-kubeconfig kubeconfig bind-address=127.0.0.1 leader-elect=true"
# The flags that kubeadm writes unasked, with their values where those are always the same.
KUBEADMS_OWN = {
    component: dict(entry.partition("=")[::2] for entry in entries.split())
    for component, entries in {
        API_SERVER: """advertise-address allow-privileged=true authorization-mode=Node,RBAC
            client-ca-file enable-admission-plugins=NodeRestriction enable-bootstrap-token-auth=true
            etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate
            kubelet-client-key kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
            proxy-client-cert-file proxy-client-key-file requestheader-allowed-names
            requestheader-client-ca-file requestheader-extra-headers-prefix
            requestheader-group-headers requestheader-username-headers secure-port
            service-account-issuer service-account-key-file service-account-signing-key-file
            service-cluster-ip-range tls-cert-file tls-private-key-file""",
        CONTROLLER_MANAGER: f"""{_CLIENT} allocate-node-cidrs client-ca-file cluster-cidr cluster-name
            cluster-signing-cert-file cluster-signing-key-file controllers=*,bootstrapsigner,tokencleaner
            requestheader-client-ca-file root-ca-file service-account-private-key-file
            service-cluster-ip-range use-service-account-credentials=true""",
        SCHEDULER: _CLIENT,
    }.items()
}
# kubeadm sets these for each node by itself.
_PER_NODE = ("apiVersion", "kind", "resolvConf", "containerRuntimeEndpoint")


def read(observed: Observed, out: list[Finding]) -> Config:
    """A component whose ConfigMap cannot be read is `unseen`."""
    config, seen = Config(from_file=True), set()
    for name, text in observed.config_maps.items():
        faults: list[Finding] = []
        try:
            found = [d for d in documents(text, name, faults) if isinstance(d.value, dict)]
        except Refusal:
            found = []
        if found:
            put_document(config, (SECTIONS[name],), found[0])
            seen.add(name)
        else:
            why = f": line {faults[0].line}: {faults[0].message}" if faults else "."
            message = f"The ConfigMap {name} holds no configuration that can be read{why}"
            fix = f"correct it with `kubectl -n kube-system edit configmap {name}`"
            out.append(Finding("unverified", ERROR, name, message, fix))
    config.unseen = frozenset(component for component, name in _MAPS.items() if name not in seen)
    return config


def flag_holds(flag: str, written: list[str], found: list[str] | None) -> bool:
    if flag == "authorization-mode" and found:  # kubeadm drops the modes that it does not know.
        return set(",".join(found).split(",")) == set(",".join(written).split(","))
    return sorted(written) == sorted(found or ())


def flag_differences(instance: Instance, config: Config) -> Iterator[tuple[str, str, str]]:
    """Each flag, as the static pod has it and as kubeadm would write it from `config`."""
    if instance.component not in CONTROL_PLANE or (flags := instance.flags) is None:
        return
    own, args = KUBEADMS_OWN[instance.component], config.args(instance.component)
    given = {flag.replace("_", "-"): found for flag, found in args.items()}
    written = {flag: [value] for flag, value in own.items() if value} | given
    networks = {"service-cluster-ip-range": "serviceSubnet", "cluster-cidr": "podSubnet"}
    for flag, field in networks.items():
        if flag in flags and (subnet := config.text(CLUSTER, "networking", field)):
            written.setdefault(flag, [subnet])
    if "authorization-config" in given:
        written.pop("authorization-mode", None)
    for flag in sorted((flags | written).keys() - {"feature-gates"}):
        if (flag in written or flag not in own) and not flag_holds(
            flag, written.get(flag, []), flags.get(flag)
        ):
            has, kept = (" ".join(side.get(flag, ["unset"])) for side in (flags, written))
            yield flag, has, kept


def gate_differences(
    instance: Instance, given: Mapping[str, bool]
) -> Iterator[tuple[str, str, str]]:
    """Each gate, as the instance has it and as it is `given`."""
    if not instance.source:
        return
    named, exact = running.named(instance), running.stated(instance) is not None
    for name in sorted({*named, *given}):
        value = instance.gates.get(name, named.get(name))
        if name not in given or value != given[name] or (exact and name not in named):
            has = "unknown to it" if value is None else word(value)
            by_default = " by default" * (value is not None and name not in named)
            yield name, has + by_default, word(given[name]) if name in given else "unset"


def _undone(
    instance: Instance, row: str, what: str, has: str, kept: str, severity: str = WARNING
) -> Spot:
    component, name = instance.component, _MAPS[instance.component]
    when = {
        KUBELET: "An upgrade of this node undoes that, unless a flag or a kubeadm patch sets it.",
        KUBE_PROXY: "That changes when its pod is replaced.",
    }.get(
        component,
        "An upgrade undoes that, and a new node will not have it, unless a kubeadm patch sets it.",
    )
    message = f"{component} has {what} {has}, but the ConfigMap {name} has it {kept}.\n{when}"
    fix = "state it in the inventory and run site, or make the ConfigMap and the node agree"
    subject = f"{instance.node}/{component}"
    return at(
        [instance],
        row,
        Finding("hand-edit", severity, subject, message, fix, host=instance.node or None),
    )


def check(instance: Instance, kept: Config, wanted: Config | None) -> Iterator[Spot]:
    """hand-edit. What the inventory `wanted` of one kubelet is a patch, and lasts."""
    if (component := instance.component) in kept.unseen:
        return
    patched = wanted if wanted and component == KUBELET else Config()
    for name, has, given in gate_differences(instance, kept.gates(component)):
        if patched.gates(KUBELET).get(name, "") != instance.gates.get(name):
            yield _undone(instance, name, name, has, given)
    for flag, has, given in flag_differences(instance, kept):
        yield _undone(instance, f"--{flag}", f"--{flag}", has, given)
    if component == KUBELET and instance.settings:
        # The ConfigMap spells out zeros that stand for the kubelet's defaults.
        for path, value, found in values.differences(_kubelet_fields(kept), instance.settings):
            if not values.is_zero(value) and dig(patched.values, KUBELET, *path) is None:
                shown = values.shown(found), values.shown(value)
                yield _undone(instance, "", ".".join(path), *shown, NOTE)
    runs, version = (
        parse_version(v) for v in (instance.version, kept.text(CLUSTER, "kubernetesVersion"))
    )
    if component == API_SERVER and runs and version and runs[:2] != version[:2]:
        yield _undone(instance, VERSION, "the version", str(runs), str(version))


def _kubelet_fields(kept: Config) -> dict[str, Any]:
    return {k: v for k, v in kept.get(KUBELET, default={}).items() if k not in _PER_NODE}
