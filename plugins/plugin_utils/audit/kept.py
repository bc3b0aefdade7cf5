"""kubeadm's ConfigMaps, and what the next join or upgrade would undo by following them."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding, Refusal
from ...module_utils.observe.observed import Instance, Observed
from ..cluster import process, settings
from ..cluster.process import Difference
from ..cluster.settings import Settings
from ..files.loader import documents
from ..kubernetes.version import parse_version
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROL_PLANE,
    GATES,
    KUBE_PROXY,
    KUBELET,
    Config,
    dig,
)
from ..model.flags import put_document
from ..rules.gates import word
from .spots import VERSION, PlacedFinding, at

SECTIONS = {"kubeadm-config": CLUSTER, "kubelet-config": KUBELET, KUBE_PROXY: KUBE_PROXY}
_MAPS = dict.fromkeys(CONTROL_PLANE, "kubeadm-config") | {
    KUBELET: "kubelet-config",
    KUBE_PROXY: KUBE_PROXY,
}


def read(observed: Observed, out: list[Finding]) -> Config:
    """A component whose ConfigMap cannot be read is `unseen`."""
    config = Config(from_file=True)
    seen = set()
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


def in_words(difference: Difference) -> tuple[str, str, str]:
    """A setting's name, what the process has, and what it should."""
    path, has, wanted, by_default = difference
    if path[0] == GATES:
        runs = "unknown to it" if has is None else word(has)
        given = "unset" if wanted is None else word(wanted)
        return path[2], f"{runs} by default" if by_default else runs, given
    return settings.name(path), settings.shown(path, has), settings.shown(path, wanted)


def _undone(
    instance: Instance, row: str, what: str, has: str, kept: str, severity: str = WARNING
) -> PlacedFinding:
    component = instance.component
    name = _MAPS[instance.component]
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


def check(
    instance: Instance, kept: Config, wanted: Config | None, shared: Settings
) -> Iterator[PlacedFinding]:
    """hand-edit. Where the inventory `wanted` other settings of one kubelet than the `shared` ones,
    that is a patch, and lasts."""
    if (component := instance.component) in kept.unseen:
        return
    patched = wanted if wanted and component == KUBELET else Config()
    for difference in process.against(instance, kept):
        path = difference.path
        (name, has, given) = in_words(difference)
        if wanted and component == KUBELET and path in shared and wanted.get(*path) is None:
            continue
        if path[0] == GATES:
            if patched.gates(KUBELET).get(name, "") != instance.gates.get(name):
                yield _undone(instance, name, name, has, given)
        elif component == KUBE_PROXY:
            message = f"{component} runs with {name} {has}, but its ConfigMap has {given}."
            fix = "run site, which replaces its pods one at a time"
            yield at(
                [instance],
                name,
                Finding("restart-pending", WARNING, component, message, fix, host=instance.node),
            )
        elif path[0] == ARGS:
            yield _undone(instance, name, name, has, given)
        elif dig(patched.values, *path) is None:
            yield _undone(instance, "", name, has, given, NOTE)
    runs, version = (
        parse_version(v) for v in (instance.version, kept.text(CLUSTER, "kubernetesVersion"))
    )
    if component == API_SERVER and runs and version and runs[:2] != version[:2]:
        yield _undone(instance, VERSION, "the version", str(runs), str(version))
