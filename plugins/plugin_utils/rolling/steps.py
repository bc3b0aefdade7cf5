"""Steps that the leader takes in the cluster's API or in etcd."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.apply import guards, objects, record
from ...module_utils.messages import Request
from ...module_utils.observe.membership import RECORD, Record
from ...module_utils.observe.overview import ApiNode
from ..engine.plan import Change, Guard, Step, Summary
from ..engine.run import Run
from ..inventory.model import Host
from ..model.located import listing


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
    keep = leader.settings.etcd_snapshots
    return [Snapshot(leader.name, guards.SaveSnapshot(keep))] if keep else []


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


def _mark_changes(name: str, before: ApiNode, after: ApiNode) -> Iterator[Change]:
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
    nodes: Mapping[str, tuple[str, ApiNode, objects.LabelsAndTaints]]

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
class AwaitReady(Step):
    guard = Guard.OFFLINE
    nodes: Sequence[str]
    timeout: int

    def perform(self, run: Run) -> None:
        run.ask_leader(objects.AwaitReady(self.nodes, self.timeout))


@dataclass
class Adopt(Step):
    guard = Guard.OFFLINE
    records: Mapping[str, Record]

    def describe(self) -> Summary:
        return Summary(
            "adopt", f"Adopt {listing(self.records)}: write {RECORD}", list(self.records)
        )

    def perform(self, run: Run) -> None:
        run.on_each(
            lambda host: run.ask(host, record.Adopt(self.records[host])), list(self.records)
        )
