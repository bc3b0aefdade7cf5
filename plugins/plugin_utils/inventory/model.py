"""An inventory as Ansible gives it, and as Lockstep understands it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes.version import Version
from ..model.config import CLUSTER, INIT, JOIN, KUBELET, Config
from ..model.located import Located, Place
from ..rules.network import as_address
from .host_settings import HostSettings
from .kernel import Kernel
from .values import Taint

CONTROL_PLANE_GROUP = "kube_control_plane"
NODE_GROUP = "kube_node"
CONTROL_PLANE_TAINT = Taint("node-role.kubernetes.io/control-plane", "", "NoSchedule")


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value whose template or vault could not be resolved."""

    reason: str


@dataclass(frozen=True)
class RawHost:
    """A host's `lockstep_*` variables, with templates resolved once and for all."""

    name: str
    control_plane: bool = False
    worker: bool = False
    variables: Mapping[str, Located] = field(default_factory=dict)
    ansible_host: str = ""
    inventory_dir: str = ""
    # The texts in those variables that came from a vault.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    # The host's `ansible_connection`, if it has one.
    connection: str = field(default="", compare=False)
    # Kubespray's variables that the host has, and that none of ours is made from.
    foreign: tuple[Place, ...] = field(default=(), compare=False)
    # The vault-encrypted files that its variables name, by path.
    decrypted: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    # What is wrong with the text of its variables' files, or with names that were meant as ours.
    faults: tuple[Finding, ...] = field(default=(), compare=False)

    @property
    def in_cluster(self) -> bool:
        return self.control_plane or self.worker

    @property
    def resolved(self) -> bool:
        return not any(isinstance(source.value, Unreadable) for source in self.variables.values())


@dataclass(frozen=True)
class Identity:
    """A node's name, and its addresses with the advertised one first."""

    name: str
    addresses: tuple[str, ...] = ()
    # Its kubelet's resolvConf, where kubeadm could give it another.
    resolver: str | None = None

    @property
    def address(self) -> str | None:
        return self.addresses[0] if self.addresses else None


@dataclass(frozen=True)
class Host:
    raw: RawHost
    # Each variable, parsed, with the place where it is written.
    located: Mapping[str, Located]
    kernel: Kernel
    # What kubeadm is told if this host runs init, and if it joins. Empty outside the cluster.
    configs: Mapping[str, Config] = field(default_factory=dict)
    # Outside the run, a setting that concerns this host alone is not checked, and may be missing.
    in_run: bool = True

    @cached_property
    def settings(self) -> HostSettings:
        return HostSettings(**{name: own.value for name, own in self.located.items()})

    def place(self, variable: str) -> Place:
        return self.located[variable].place

    @property
    def name(self) -> str:
        return self.raw.name

    @property
    def control_plane(self) -> bool:
        return self.raw.control_plane

    @property
    def in_cluster(self) -> bool:
        return self.raw.in_cluster

    @property
    def live(self) -> bool:
        """False under a scratch root, where only files are written."""
        return not self.settings.root.strip("/")

    @property
    def offline_identity(self) -> Identity:
        address = as_address(self.raw.ansible_host or self.name)
        usable = (str(address),) if address and not address.is_loopback else ()
        return Identity(
            self.settings.node_name or self.name.lower(), self.settings.node_address or usable
        )

    @property
    def taints(self) -> tuple[Taint, ...]:
        reserved = [CONTROL_PLANE_TAINT] if self.control_plane and not self.raw.worker else []
        return tuple(dict.fromkeys((*reserved, *self.settings.node_taints)))

    @property
    def has_network_plugin(self) -> bool:
        return bool(self.settings.network_manifests or self.settings.network_charts)

    @property
    def reads(self) -> dict[str, tuple[str, ...]]:
        """By each of the node's components, the paths of the inventory's files that it reads."""
        found = self.configs[JOIN].reads
        return {name: own for name, own in found.items() if self.control_plane or name == KUBELET}

    @property
    def shipped(self) -> dict[str, str]:
        """Their texts."""
        files = self.configs[JOIN].files
        return {path: files[path].text for paths in self.reads.values() for path in paths}

    def cri_socket(self, mode: str = JOIN) -> str:
        return self.configs[mode].text(mode, "nodeRegistration", "criSocket")


@dataclass(frozen=True)
class Cluster:
    version: Version
    config: Config
    # The kubelet settings of the ConfigMap. Where a node's differ, it has a patch.
    kubelet: Mapping[str, Any]
    control_plane: tuple[str, ...]
    # What relative paths begin at: the folder of the inventory that has the first of these.
    folder: str = ""
    # The vaulted texts in the variables of any host, for `model.secrets.conceal`.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def endpoint(self) -> str:
        return self.config.text(CLUSTER, "controlPlaneEndpoint")

    def offline_mode(self, host: Host) -> str:
        return INIT if host.name == self.control_plane[0] else JOIN


@dataclass(frozen=True)
class Inventory:
    hosts: Mapping[str, Host]
    # None if only kernel settings were read, or if the findings say why there is none.
    cluster: Cluster | None
    findings: tuple[Finding, ...]
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def nodes(self) -> list[Host]:
        """The hosts in the two groups, control plane first."""
        order = self.cluster.control_plane if self.cluster else ()
        workers = (h for h in self.hosts.values() if h.in_cluster and h.name not in order)
        return [*(self.hosts[name] for name in order), *workers]
