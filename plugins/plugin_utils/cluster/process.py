"""What a process runs with, against settings. The plan, the last check, the audit and import ask here."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.observe.observed import CONFIGURATION, ETCD, Instance
from ..kubernetes import catalogue
from ..kubernetes.version import Minor, parse_version
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    GATES,
    KUBE_PROXY,
    KUBELET,
    SCHEDULER,
    Config,
    dig,
)
from ..model.located import Path, listing
from . import reported, settings, values
from .settings import Settings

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


class Difference(NamedTuple):
    # As in `settings`.
    path: Path
    running: Any
    wanted: Any
    # A gate that the process was not given.
    by_default: bool = False


def described(found: list[Difference]) -> str:
    before = {d.path: d.running for d in found}
    after = {d.path: d.wanted for d in found}
    return listing(settings.describe(after, before, after), 8)


def minor(instance: Instance) -> Minor | None:
    version = parse_version(instance.version)
    return version and version.minor


def stated_gates(instance: Instance) -> dict[str, bool] | None:
    """The gates that it was given by name. None if that could not be read."""
    given: Any = None
    if instance.component in CONTROL_PLANE and instance.flags is not None:
        given = settings.gates_in(",".join(instance.flags.get("feature-gates", ())))
    elif instance.component not in CONTROL_PLANE and instance.settings is not None:
        given = instance.settings.get("featureGates") or instance.settings.get("FeatureGates") or {}
    if not isinstance(given, dict):
        return None
    return {name: on for name, on in given.items() if isinstance(on, bool)}


def expected_gates(instance: Instance, given: Mapping[str, bool]) -> dict[str, bool]:
    """Every gate's value, were the instance given these, as far as the catalogue knows."""
    return catalogue.in_effect(minor(instance), instance.component, given)


def gates_off_default(instance: Instance) -> dict[str, bool]:
    defaults = expected_gates(instance, {})
    return {name: on for name, on in instance.gates.items() if defaults.get(name, on) != on}


def named_gates(instance: Instance) -> dict[str, bool]:
    """Its stated gates; where those are not known, the ones that are not at their default."""
    return gates_off_default(instance) if (given := stated_gates(instance)) is None else given


def shown_gates(instance: Instance) -> Mapping[str, bool]:
    """For showing. Only `instance.gates` is proof."""
    if instance.source == CONFIGURATION:
        return expected_gates(instance, named_gates(instance))
    return instance.gates


def _gates(instance: Instance, given: Mapping[str, bool]) -> Iterator[Difference]:
    exact = stated_gates(instance) is not None
    named = named_gates(instance)
    for name in sorted({*named, *given}) if exact or instance.gates else ():
        value = instance.gates.get(name, named.get(name))
        if name not in given or value != given[name] or (exact and name not in named):
            by_default = value is not None and name not in named
            yield Difference((GATES, instance.component, name), value, given.get(name), by_default)


def flag_holds(flag: str, written: list[str], found: list[str] | None) -> bool:
    if flag == "authorization-mode" and found:  # kubeadm drops the modes that it does not know.
        return set(",".join(found).split(",")) == set(",".join(written).split(","))
    # The kubelet expands $(NAME) in a pod.
    expanded = bool(found) and any("$(" in value for value in written)
    return expanded or sorted(written) == sorted(found or ())


def _flags(instance: Instance, wanted: Settings, free: Collection[str]) -> Iterator[Difference]:
    component = instance.component
    flags = dict(instance.flags or {})
    written = {path[2]: value for path, value in wanted.items() if path[0] == ARGS}
    if component == KUBELET:
        # It has flags of other owners too, and the last of several counts.
        flags = {name: flags[name][-len(v) :] for name, v in written.items() if name in flags}
    elif component != ETCD:
        flags.pop("feature-gates", None)
    for flag in sorted(flags | written):
        if (flag in written or flag not in free) and not flag_holds(
            flag, written.get(flag, []), flags.get(flag)
        ):
            yield Difference((ARGS, component, flag), flags.get(flag), written.get(flag))


def _fields(instance: Instance, wanted: Settings) -> Iterator[Difference]:
    for path, value in wanted.items():
        # kubeadm spells out zeros that stand for the component's defaults.
        meant = value is False or not values.is_zero(value)
        if path[0] == instance.component and meant:
            found = reported.field(instance, path[1:], wanted)
            if found is not reported.UNKNOWN and not values.holds(value, found):
                yield Difference(path, found, value)


def differences(
    instance: Instance, wanted: Settings, free: Collection[str] = ()
) -> list[Difference]:
    """What could not be read is no difference. A `free` flag may have any value, unless it is wanted."""
    found = list(_gates(instance, settings.gates(wanted)))
    if instance.flags is not None and instance.component != KUBE_PROXY:
        found += _flags(instance, wanted, free)
    if instance.settings:
        found += _fields(instance, wanted)
    return found


def against(instance: Instance, config: Config) -> list[Difference]:
    """The differences from what kubeadm would make of an inventory, or of its ConfigMaps."""
    component = instance.component
    flags = instance.flags or {}
    own = KUBEADMS_OWN.get(component, {})
    written = {flag: [value] for flag, value in own.items() if value}
    for flag, field in (
        ("service-cluster-ip-range", "serviceSubnet"),
        ("cluster-cidr", "podSubnet"),
    ):
        if flag in own and flag in flags and (subnet := config.text(CLUSTER, "networking", field)):
            written[flag] = [subnet]
    written |= {flag.replace("_", "-"): found for flag, found in config.args(component).items()}
    if "authorization-config" in written:
        written.pop("authorization-mode", None)
    wanted: Settings = {(ARGS, component, flag): found for flag, found in written.items()}
    wanted |= {(GATES, component, name): on for name, on in config.gates(component).items()}
    wanted |= settings.flat(component, dig(config.values, component, default={}))
    # Without kubeadm, etcd's own flags are not known.
    return differences(instance, wanted, flags if component == ETCD else own)
