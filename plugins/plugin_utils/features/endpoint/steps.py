"""Steps that move the cluster to another endpoint, beside the restarts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....module_utils.features import endpoint
from ...cluster.endpoint import Move
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing


@dataclass
class NoteMove(Step):
    guard = Guard.LOCK
    servers: Sequence[str]

    def perform(self, run: Run) -> None:
        run.ask_leader(endpoint.NoteEndpoints(run.leader(), self.servers))


@dataclass
class PointAdmins(Step):
    """Nothing moves until every node reaches the cluster at the new address."""

    guard = Guard.LOCK
    move: Move
    hosts: Sequence[str]
    files: Mapping[str, endpoint.PointFiles]

    def describe(self) -> Summary:
        return Summary(
            "endpoint",
            f"Try {self.move.server} from every node, and point the admins' kubeconfigs, "
            "cluster-info and kube-proxy's ConfigMap at it",
            self.hosts,
            changes=[
                Change("cluster", "endpoint", listing(self.move.former) or None, self.move.server)
            ],
            major=True,
        )

    def perform(self, run: Run) -> None:
        trial = endpoint.TryEndpoint(self.move.server, min(run.leader().timeout, 60))
        run.on_each(lambda host: run.ask(host, trial), list(self.hosts))
        run.on_each(lambda host: run.ask(host, self.files[host]), list(self.files))
        run.ask_leader(endpoint.PointConfigMaps(run.leader(), self.move.former, self.move.server))


@dataclass
class DropFormerAddress(Step):
    guard = Guard.LOCK
    requests: Mapping[str, endpoint.SetBalancer]

    def describe(self) -> Summary:
        title = f"Stop serving the former virtual address on {listing(self.requests)}"
        return Summary("virtual-address", title, list(self.requests))

    def perform(self, run: Run) -> None:
        hosts = list(self.requests)
        run.on_each(lambda host: run.ask(host, self.requests[host]), hosts, len(hosts))
