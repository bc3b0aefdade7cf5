"""Steps that the leader takes in the cluster's API or in etcd."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils.apply import flannel, guards, objects
from ...module_utils.apply.charts import InstallChart
from ...module_utils.files import digest
from ...module_utils.messages import Request
from ...module_utils.observe.inspection import Manifest
from ...module_utils.observe.overview import FLANNEL, Registered
from ..compare import shared
from ..compare.model import Texts
from ..inventory.model import Host
from ..model.located import listing
from ..run.plan import Change, FileChange, Guard, Step, Summary
from ..run.state import Run
from .restart import changes


@dataclass
class Snapshot(Step):
    guard = Guard.LOCK
    host: str
    request: Request[str]

    def describe(self) -> Summary:
        return Summary("snapshot", "Save a snapshot of etcd", [self.host])

    def perform(self, run: Run) -> None:
        run.progress.snapshot = run.ask_leader(self.request)


def snapshot(leader: Host) -> list[Step]:
    keep = leader["etcd_snapshots"]
    return [Snapshot(leader.name, guards.SaveSnapshot(keep))] if keep else []


@dataclass
class UpdateConfigMaps(Step):
    """Joins and upgrades read them, so they change when every node has shown that it can run so."""

    guard = Guard.LOCK
    host: str
    texts: Mapping[str, Texts]

    def describe(self) -> Summary:
        found = [
            change
            for name, texts in self.texts.items()
            for change in changes(name, *(shared.read(name, text) for text in texts))
        ]
        return Summary(
            "configmaps",
            f"Update {listing(self.texts)} in kube-system",
            [self.host],
            changes=list(dict.fromkeys(found)),
            files=[FileChange(f"ConfigMap {name}", *texts) for name, texts in self.texts.items()],
        )

    def perform(self, run: Run) -> None:
        texts = {name: texts.after or "" for name, texts in self.texts.items()}
        run.ask_leader(guards.WriteConfigMaps(run.leader(), texts))


@dataclass
class Uncordon(Step):
    guard = Guard.LOCK
    hosts: Sequence[str]

    def describe(self) -> Summary:
        title = f"Uncordon {listing(self.hosts)}, which an earlier run drained"
        return Summary("uncordon", title, self.hosts)

    def perform(self, run: Run) -> None:
        run.ask_leader(guards.Uncordon(run.leader(), [run.plan.hosts[host] for host in self.hosts]))


class ReleaseLeftLock(Step):
    """The runner takes the lock for this step, and releases it afterwards."""

    guard = Guard.LOCK

    def describe(self) -> Summary:
        return Summary("unlock", "Release the lock that an earlier run has left", [])

    def perform(self, run: Run) -> None:
        pass


@dataclass
class AwaitEvicted(Step):
    guard = Guard.LOCK
    nodes: Sequence[str]

    def describe(self) -> Summary:
        title = f"Wait for the pods that an earlier run evicted from {listing(self.nodes)}"
        return Summary("settle", title, [])

    def perform(self, run: Run) -> None:
        run.ask_leader(guards.AwaitOwners(run.leader(), self.nodes))


@dataclass
class ApplyNetwork(Step):
    guard = Guard.LOCK
    host: str
    manifests: Sequence[Manifest]
    # The objects of each manifest that differ, where the cluster can say.
    objects: Mapping[str, Sequence[str]]
    # The controller's, for helm.
    kubeconfig: str

    def describe(self) -> Summary:
        found = [
            Change("network", m.name, None, f"sha256:{digest(m.text)}") for m in self.manifests
        ]
        notes = [f"This changes {listing(names)}." for names in self.objects.values() if names]
        title = "Apply the network plugin"
        return Summary("network", title, [self.host], reversible=False, changes=found, notes=notes)

    def perform(self, run: Run) -> None:
        for chart in (manifest.chart for manifest in self.manifests if manifest.chart):
            request = InstallChart(chart, run.leader().timeout)
            # A node with a helm of its own spares the controller from reaching the API.
            if not run.ask_leader(request):
                replace(request, kubeconfig=self.kubeconfig).serve(run.controller)
        if plain := [manifest for manifest in self.manifests if not manifest.chart]:
            run.ask_leader(objects.ApplyManifests(plain))


def _mark_changes(name: str, before: Registered, after: Registered) -> Iterator[Change]:
    for key in sorted({*before.labels, *after.labels}):
        if before.labels.get(key) != after.labels.get(key):
            yield Change(
                f"node/{name}", f"label {key}", before.labels.get(key), after.labels.get(key)
            )
    if list(before.taints) != list(after.taints):
        yield Change(f"node/{name}", "taints", json.dumps(before.taints), json.dumps(after.taints))


@dataclass
class MarkNodes(Step):
    guard = Guard.LOCK
    # By host: its node's name, what the node has, and what it is to get.
    nodes: Mapping[str, tuple[str, Registered, objects.Marks]]

    def describe(self) -> Summary:
        found = [
            c
            for name, node, marks in self.nodes.values()
            for c in _mark_changes(name, node, marks.on(node))
        ]
        title = f"Set the labels and taints of {listing(self.nodes)}"
        return Summary("labels", title, list(self.nodes), changes=found)

    def perform(self, run: Run) -> None:
        run.ask_leader(
            objects.MarkNodes({name: marks for name, _node, marks in self.nodes.values()})
        )


@dataclass
class AddressFlannel(Step):
    guard = Guard.LOCK
    hosts: Sequence[str]
    request: flannel.AddressFlannel

    def describe(self) -> Summary:
        found = [
            Change(f"node/{node}", f"annotation {FLANNEL}{key}", None, address)
            for node, addresses in self.request.nodes.items()
            for key, address in addresses.items()
        ]
        title = f"Give Flannel the address of {listing(self.hosts)}"
        notes = ["Its pod restarts on a node where it does not have that address."]
        return Summary("flannel", title, self.hosts, changes=found, notes=notes)

    def perform(self, run: Run) -> None:
        run.ask_leader(self.request)


@dataclass
class AwaitReady(Step):
    guard = Guard.OFFLINE
    nodes: Sequence[str]
    timeout: int

    def perform(self, run: Run) -> None:
        run.ask_leader(objects.AwaitReady(self.nodes, self.timeout))
