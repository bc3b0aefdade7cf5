"""All that a run has learnt before it plans: the inventory, the hosts' facts, and who is who."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from ...module_utils.kube import kubelet_flags
from ...module_utils.messages import Request
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.inspection import Inspection
from ...module_utils.observe.overview import Overview, Registered
from ..inventory import record
from ..inventory.model import Cluster, Host
from ..model.config import KUBELET, leaves
from ..model.secrets import texts_in
from ..preflight.backups import Opened
from ..preflight.layout import Layout
from . import edits, endpoint, settings, shared
from .model import Member
from .settings import Settings

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    # The run's hosts and the whole control plane, and the facts of those that answered.
    hosts: Mapping[str, Host]
    facts: Mapping[str, NodeFacts]
    layout: Layout
    # The run has each node of the inventory.
    everyone: bool = True
    inspection: Inspection = field(default_factory=Inspection)
    # To the questions of the plan's first draft, by host and by the request's type.
    answers: Mapping[str, Mapping[type, Any]] = field(default_factory=dict)
    # The inventory's other nodes. Only an upgrade has them.
    others: Mapping[str, Host] = field(default_factory=dict)
    # Only a restore has one.
    archive: Opened | None = None
    # The play's hosts, with those that did not answer.
    in_play: Sequence[str] = ()
    has_vault_password: bool = False

    def answer(self, host: str, kind: type[Request[_Answer]]) -> _Answer:
        found: _Answer = self.answers[host][kind]
        return found

    def node_of(self, host: str) -> Registered | None:
        return self.overview.nodes.get(self.layout.nodes[host].identity.name)

    def as_member(self, name: str) -> Member:
        node = self.layout.nodes[name]
        kubelet = self.inspection.kubelets.get(node.identity.name)
        return Member(self.hosts[name], node.identity, node.mode, self.facts[name], kubelet)

    @cached_property
    def members(self) -> dict[str, Member]:
        return {
            name: self.as_member(name) for name, node in self.layout.nodes.items() if node.member
        }

    @property
    def leader(self) -> Member:
        return self.as_member(self.layout.leader)

    @property
    def overview(self) -> Overview:
        """Empty before the cluster is made."""
        return self.facts[self.layout.leader].cluster

    @property
    def control_plane(self) -> list[str]:
        """Its members that answered."""
        return [name for name in self.cluster.control_plane if name in self.members]

    @cached_property
    def move(self) -> endpoint.Move | None:
        return endpoint.move(self.cluster, self.layout, self.overview)

    def _live_settings(self, member: Member) -> Iterator[Settings]:
        files = member.facts.files
        yield dict(leaves(dict(member.record.settings)))
        yield settings.of_flags(KUBELET, kubelet_flags.read(files.kubelet_flags))
        yield from (edits.read(component, text) or {} for component, text in files.texts.items())
        yield from (
            shared.read(name, text) for name, text in member.facts.cluster.configmaps.texts.items()
        )

    def secrets(self) -> frozenset[str]:
        """The inventory's, and what the cluster has now where a secret is or once was."""
        found = set(self.cluster.secrets)
        for member in self.members.values():
            paths = record.vaulted(member.host, member.mode, self.cluster.secrets)
            paths.update(map(tuple, member.record.vaulted))
            for live in self._live_settings(member) if paths else ():
                found.update(texts_in([live[path] for path in paths & live.keys()]))
        return frozenset(found)
