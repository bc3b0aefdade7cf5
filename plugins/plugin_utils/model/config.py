"""What kubeadm is told, in one form for every API version, with the source of each value.

An inventory and a kubeadm file both become a `Config`. Rules and rendering read nothing else.
Its sections are the five documents, and two that are lifted out of them:

    args:  component -> flag -> list of values
    gates: component (or "kubeadm") -> gate -> boolean
"""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes.version import Version
from .content import Content
from .located import Located, Path, Place

API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
KUBELET = "kubelet"
KUBE_PROXY = "kube-proxy"
CONTROL_PLANE = (API_SERVER, CONTROLLER_MANAGER, SCHEDULER)
COMPONENTS = (*CONTROL_PLANE, KUBELET, KUBE_PROXY)
KUBEADM = "kubeadm"

INIT = "init"
JOIN = "join"
CLUSTER = "cluster"
ARGS = "args"
GATES = "gates"
KINDS = {
    INIT: "InitConfiguration",
    JOIN: "JoinConfiguration",
    CLUSTER: "ClusterConfiguration",
    KUBELET: "KubeletConfiguration",
    KUBE_PROXY: "KubeProxyConfiguration",
}
COMPONENT_APIS = {
    KUBELET: "kubelet.config.k8s.io/v1beta1",
    KUBE_PROXY: "kubeproxy.config.k8s.io/v1alpha1",
}

# Where the documents keep flags and gates.
ARGS_FIELDS: Mapping[Path, str] = {
    (CLUSTER, "apiServer", "extraArgs"): API_SERVER,
    (CLUSTER, "controllerManager", "extraArgs"): CONTROLLER_MANAGER,
    (CLUSTER, "scheduler", "extraArgs"): SCHEDULER,
    (CLUSTER, "etcd", "local", "extraArgs"): "etcd",
    (INIT, "nodeRegistration", "kubeletExtraArgs"): KUBELET,
    (JOIN, "nodeRegistration", "kubeletExtraArgs"): KUBELET,
}
GATES_FIELDS: Mapping[Path, str] = {
    (CLUSTER, "featureGates"): KUBEADM,
    (KUBELET, "featureGates"): KUBELET,
    (KUBE_PROXY, "featureGates"): KUBE_PROXY,
}
SKIP_KUBE_PROXY = "addon/kube-proxy"


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value below a mapping with its path. Lists and empty mappings count as values."""
    if isinstance(value, dict) and value:
        for key, child in value.items():
            yield from leaves(child, (*path, key))
    else:
        yield path, value


def dig(tree: Any, *path: Any, default: Any = None) -> Any:
    for key in path:
        if not isinstance(tree, dict) or tree.get(key) is None:
            return default
        tree = tree[key]
    return tree


def plant(tree: dict[Any, Any], path: Path, value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    tree[path[-1]] = value


def same(one: Any, other: Any) -> bool:
    """Equality that tells true from 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


@dataclass
class Config:
    version: Version | None = None
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[Path, Place] = field(default_factory=dict)
    # Gates that differ between components on purpose.
    split: frozenset[str] = frozenset()
    # Components whose settings were not given, as in a dump of one ConfigMap.
    unseen: frozenset[str] = frozenset()
    # The API version of each document that the user wrote fields of.
    apis: dict[str, str] = field(default_factory=dict)
    from_file: bool = False
    # Another tool, such as Cluster API, fills in what is left out.
    partial: bool = False
    # Where a placeholder stands, or a template or a YAML error may hide something.
    unknown: frozenset[Path] = frozenset()
    # The source of each list, which has the lines of its elements.
    lists: dict[Path, Located] = field(default_factory=dict)
    # The inventory's own files by their path on a node, and the paths that each component reads.
    files: dict[str, Content] = field(default_factory=dict)
    reads: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Where the variables give each of those files, but for those that Lockstep makes itself.
    file_sources: dict[str, Located] = field(default_factory=dict)

    def copy(self) -> "Config":
        return replace(
            self,
            values=copy.deepcopy(self.values),
            places=dict(self.places),
            apis=dict(self.apis),
            lists=dict(self.lists),
        )

    def hidden(self, *path: Any) -> bool:
        """Whether there may be more at `path`, or below it, than is seen."""
        return any(path[: len(other)] == other[: len(path)] for other in self.unknown)

    def get(self, *path: Any, default: Any = None) -> Any:
        return dig(self.values, *path, default=default)

    def place(self, *path: Any) -> Place:
        """Where the value at `path` was written, or else the nearest one above it."""
        above = path
        while above and above not in self.places:
            above = above[:-1]
        if above != path and (source := self.lists.get(above)):
            return Located(None, source.path + path[len(above) :], source.positions).place
        return self.places.get(above, Place())

    def set(self, path: Path, value: Any, place: Place) -> None:
        plant(self.values, path, copy.deepcopy(value))
        self.places[path] = place

    def put(self, path: Path, source: Located) -> list[Finding]:
        """Deep-merge a value. Where another is already there, that one stays and it is an error."""
        present = self.get(*path)
        if isinstance(source.value, dict) and (present is None or isinstance(present, dict)):
            if present is None:
                self.set(path, {}, source.place)
            return [f for key, child in source.items() for f in self.put((*path, key), child)]
        if present is None:
            if source.value is not None:
                self.set(path, source.value, source.place)
            if isinstance(source.value, list):
                self.lists[path] = source
            return []
        if source.value is None or same(present, source.value):
            return []
        other = self.place(*path)
        ours, theirs = (
            json.dumps(value[0] if path[0] == ARGS and len(value) == 1 else value)
            for value in (source.value, present)
        )
        message = f"{source.label} is {ours}, but {other} makes it {theirs}."
        fix = f"remove {source.label}, and set it through {other.label} alone"
        return [source.place.error("variable-conflict", str(path[-1]), message, fix)]

    def gates(self, component: str) -> dict[str, bool]:
        return dict(self.get(GATES, component, default={}))

    def args(self, component: str) -> dict[str, list[str]]:
        return dict(self.get(ARGS, component, default={}))

    def arg(self, component: str, flag: str) -> str | None:
        values = self.args(component).get(flag)
        return values[-1] if values else None

    def text(self, *path: Any, default: str = "") -> str:
        value = self.get(*path)
        return value if isinstance(value, str) and value else default

    def items(self, *path: Any) -> list[Any]:
        value = self.get(*path)
        return list(value) if isinstance(value, list) else []

    @property
    def certificates_folder(self) -> str:
        return self.text(CLUSTER, "certificatesDir", default="/etc/kubernetes/pki").rstrip("/")

    @property
    def components(self) -> tuple[str, ...]:
        """The five components, or four where the network plugin replaces kube-proxy."""
        skipped = {SKIP_KUBE_PROXY, "addon"} & set(map(str, self.items(INIT, "skipPhases")))
        disabled = self.get(CLUSTER, "proxy", "disabled") is True
        return COMPONENTS[:-1] if skipped or disabled else COMPONENTS
