"""All that a run has learnt before it plans: the inventory, the hosts' facts, and who is who."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...module_utils.kube import kubelet_flags
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.inspection import Inspection
from ...module_utils.observe.overview import ApiNode, Overview
from ...module_utils.observe.survey import Survey
from ..inventory import record
from ..inventory.model import Cluster, Host
from ..model.config import KUBELET, leaves
from ..model.secrets import texts_in
from . import edits, endpoint, settings, shared
from .host_checks import node_name_of_unseen
from .layout import Layout
from .model import Member
from .play import Play
from .settings import Settings


@dataclass(frozen=True)
class Site:
    play: Play
    cluster: Cluster
    # The run's hosts and the whole control plane, and the facts of those that answered.
    hosts: Mapping[str, Host]
    facts: Mapping[str, NodeFacts]
    # The play's hosts that have answered, or that only get files.
    selected: Sequence[str]
    layout: Layout = field(default_factory=Layout)
    inspection: Inspection = field(default_factory=Inspection)

    @property
    def everyone(self) -> bool:
        """Whether the run has each node of the inventory that is not in maintenance."""
        return {*self.hosts, *self.play.workers} == {*self.layout.selected, *self.play.away}

    @cached_property
    def away(self) -> dict[str, str]:
        """The hosts that the run passes over for maintenance, with their nodes' names."""
        nodes = self.overview.nodes
        names = {h: node_name_of_unseen(self.play.node(h), nodes) for h in self.play.away}
        return {host: name for host, name in names.items() if name in nodes}

    @cached_property
    def absent(self) -> set[str]:
        """The nodes in maintenance, also those whose hosts --limit leaves out."""
        held = {name for name, node in self.overview.nodes.items() if node.held}
        seen = {member.identity.name for member in self.members.values()}
        return (held - seen) | set(self.away.values())

    def with_surveys(self, surveys: Mapping[str, Survey]) -> "Site":
        """Return the site with what these hosts' kubeadm makes of the inventory."""
        facts = dict(self.facts)
        for host, survey in surveys.items():
            facts[host] = replace(facts[host], files=replace(facts[host].files, survey=survey))
        return replace(self, facts=facts)

    def node_of(self, host: str) -> ApiNode | None:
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
