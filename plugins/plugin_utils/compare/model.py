"""A change to a running cluster: what each node is to get, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..inventory.model import Host, Identity
from .settings import Settings

CONTAINERD, ETCD = "containerd", "etcd"


class Member(NamedTuple):
    """A host that is in the cluster."""

    host: Host
    identity: Identity
    mode: str
    facts: Mapping[str, Any]

    @property
    def written(self) -> Mapping[str, str]:
        """The files as Lockstep last left them, by component."""
        return dict(self.facts["record"].get("written", {}))

    @property
    def adopted(self) -> bool:
        return bool(self.facts["record"].get("adopted"))


class Texts(NamedTuple):
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Edit:
    """Why and how one component restarts on one node."""

    component: str
    before: Settings
    after: Settings
    files: Mapping[str, Texts] = field(default_factory=dict)
    # The node has what an earlier run gave it, and the rest of the cluster never got.
    ahead: bool = False


# The edits of the hosts that restart together.
Step = Mapping[str, list[Edit]]


@dataclass
class Change:
    steps: list[Step] = field(default_factory=list)
    configmaps: dict[str, Texts] = field(default_factory=dict)
    control_plane: list[str] = field(default_factory=list)
    # The URL of each control-plane node's API server, by the node's name.
    servers: dict[str, str] = field(default_factory=dict)
    # Hosts that are down from an earlier run's change, which this one takes back first.
    mending: list[str] = field(default_factory=list)
    # Nodes that a killed run left cordoned.
    cordoned: list[str] = field(default_factory=list)

    def edits_by_host(self) -> dict[str, list[Edit]]:
        found: dict[str, list[Edit]] = {}
        for step in self.steps:
            for host, edits in step.items():
                found.setdefault(host, []).extend(edits)
        return found

    def __bool__(self) -> bool:
        return bool(self.steps or self.configmaps or self.cordoned)
