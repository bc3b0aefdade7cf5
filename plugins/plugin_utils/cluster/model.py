"""A member of the cluster, and what it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...module_utils.job.actions import Action
from ...module_utils.observe.certificates import Listener
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.installed import PATHS
from ...module_utils.observe.membership import STATIC_PODS, Record
from ...module_utils.observe.observed import CONTAINERD, ETCD, NOT_RUNNING, Instance
from ..inventory import probes
from ..inventory.model import Host, Identity
from ..model.config import KUBE_PROXY, KUBELET
from ..render import containerd
from .settings import Settings


class Member(NamedTuple):
    """A host that is in the cluster."""

    host: Host
    identity: Identity
    mode: str
    facts: NodeFacts
    # What its kubelet has told the API server, if it has been asked.
    kubelet: Instance | None = None

    @property
    def record(self) -> Record:
        return self.facts.membership.record

    @property
    def with_files(self) -> list[str]:
        """The components whose files kubeadm makes."""
        pods = [name for name in STATIC_PODS if name != ETCD or probes.etcd_folder(self.host)]
        return [*pods, KUBELET] if self.host.control_plane else [KUBELET]

    @property
    def components(self) -> list[str]:
        """All that must run on it."""
        found = self.with_files
        if KUBE_PROXY in self.host.configs[self.mode].components:
            found.append(KUBE_PROXY)
        if containerd.is_managed(self.host):
            found.append(CONTAINERD)
        return found

    def process(self, component: str) -> Instance:
        own = self.facts.processes.get(component) or Instance("", component, error=NOT_RUNNING)
        if component != KUBELET or own.error or not self.kubelet:
            return own
        return replace(
            self.kubelet, flags=own.flags, newer_files=own.newer_files, touched=own.touched
        )


class Texts(NamedTuple):
    before: str | None
    after: str | None


class Shipment(NamedTuple):
    """One of the inventory's own files."""

    before: str | None
    after: str
    # It holds no secret, so --diff may show it.
    public: bool = False

    @property
    def shown(self) -> Texts:
        if self.public:
            return Texts(self.before, self.after)
        return Texts(self.before and "(old secret)\n", "(new secret)\n")


@dataclass(frozen=True)
class Edit:
    """Why and how one component restarts on one node."""

    component: str
    before: Settings
    after: Settings
    files: Mapping[str, Texts] = field(default_factory=dict)
    # It changes what Lockstep itself changed last, so it may be what mends the component.
    takes_back: bool = False
    # Why it restarts although its settings stay as they are written.
    reason: str = ""
    # The user has named it. It gets nothing of the inventory, and nothing else need restart with it.
    on_request: bool = False
    # What gives it new certificates, where it serves those, and the inventory's names in each.
    actions: Sequence[Action] = ()
    listeners: Sequence[Listener] = ()
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # By path.
    ships: Mapping[str, Shipment] = field(default_factory=dict, repr=False)


# The edits of the hosts that restart together.
Batch = Mapping[str, list[Edit]]


def files_after(edits: Sequence[Edit]) -> dict[str, str]:
    """The manifests and the kubelet's file that these edits write, by component."""
    return {
        edit.component: texts.after or ""
        for edit in edits
        if (texts := edit.files.get(PATHS.get(edit.component, "")))
    }


def ships_after(edits: Sequence[Edit]) -> dict[str, str]:
    """The inventory's own files that they bring, by path."""
    return {path: one.after for edit in edits for path, one in edit.ships.items()}
