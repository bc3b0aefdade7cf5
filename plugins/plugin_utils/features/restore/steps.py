"""The steps of a restore. None needs an API, and each is taken on all its hosts before the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ....module_utils.apply import guards
from ....module_utils.features.restore import rebuild, replacement
from ....module_utils.findings import Refusal
from ....module_utils.observe.membership import STATIC_PODS
from ....module_utils.observe.observed import KUBELET
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from ..backup.archives import Opened

# How much of an archive is on its way to all hosts together. Ansible holds many copies of it.
_IN_FLIGHT = 4 << 20


@dataclass
class Prepare(Step):
    guard = Guard.OFFLINE
    archive: Opened
    stages: Mapping[str, replacement.Stage]
    rebuilds: Mapping[str, rebuild.Rebuild]

    def describe(self) -> Summary:
        index = self.archive.index
        notes = [f"The backup is of {index.when}."]
        if self.rebuilds:
            notes.append(f"kubeadm makes the control plane's files on {listing(self.rebuilds)}.")
        return Summary(
            "restore",
            f"Unpack {self.archive.name} on {listing(self.stages)}",
            list(self.stages),
            changes=[Change("etcd", "snapshot", None, f"sha256:{index.digests['etcd.db']}")],
            notes=notes,
            major=True,
        )

    def _send(self, run: Run, start: int, piece: bytes, host: str) -> None:
        run.ask(host, replacement.WritePiece(start, piece, self.stages[host].etcd_folder))

    def _prepare(self, run: Run, host: str) -> None:
        if host in self.rebuilds:
            run.ask(host, self.rebuilds[host])
        run.ask(host, self.stages[host])

    def perform(self, run: Run) -> None:
        hosts = list(self.stages)
        start = 0
        with self.archive.stream(run.vault) as stream:
            while piece := stream.read(_IN_FLIGHT // len(hosts)):
                run.on_each(partial(self._send, run, start, piece), hosts)
                start += len(piece)
        run.on_each(partial(self._prepare, run), hosts)

    def undo(self, run: Run, fault: Refusal) -> None:
        requests = {
            host: replacement.Unstage(stage.etcd_folder) for host, stage in self.stages.items()
        }
        run.on_each(lambda host: run.ask(host, requests[host]), list(requests))


@dataclass
class StopControlPlane(Step):
    guard = Guard.OFFLINE
    hosts: Sequence[str]
    # None after a restore that was cut off: the members' data may then be of two ages.
    way_back: replacement.Start | None

    def describe(self) -> Summary:
        notes = ["The API is away until the restore has ended. Running pods go on."]
        title = f"Stop the control plane on {listing(self.hosts)}"
        return Summary("stop", title, self.hosts, notes=notes, major=True)

    def perform(self, run: Run) -> None:
        run.on_each(
            lambda host: run.ask(host, replacement.Stop()), list(self.hosts), len(self.hosts)
        )

    def undo(self, run: Run, fault: Refusal) -> None:
        if start := self.way_back:
            run.on_each(lambda host: run.ask(host, start), list(self.hosts), len(self.hosts))


@dataclass
class ReplaceData(Step):
    guard = Guard.OFFLINE
    requests: Mapping[str, replacement.Replace]
    # Those that have data now.
    members: Sequence[str]

    def describe(self) -> Summary:
        notes = ["The cluster loses every change that is newer than the backup."]
        if self.members:
            notes.append(
                f"What is replaced stays in {replacement.REPLACED} on {listing(self.members)}."
            )
        if rekeyed := [host for host, request in self.requests.items() if request.keys]:
            notes.append(
                f"The encryption file on {listing(rekeyed)} gets the keys that the backup needs."
            )
        title = f"Put the backup's data and keys in place on {listing(self.requests)}"
        hosts = list(self.requests)
        return Summary("replace-data", title, hosts, reversible=False, notes=notes, major=True)

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, self.requests[host]), list(self.requests))
        if self.members:
            kept = self.requests[self.members[0]].kept
            run.say(f"The data from before is in {kept} on {listing(self.members)}.")


def _confirm_kubelets(run: Run, started: Mapping[str, float]) -> None:
    kubelets = {
        run.plan.hosts[h]: guards.NewKubelet(since, False, {}) for h, since in started.items()
    }
    run.ask_leader(guards.ConfirmKubelets(run.leader(), kubelets))


@dataclass
class StartControlPlane(Step):
    guard = Guard.OFFLINE
    hosts: Sequence[str]
    start: replacement.Start
    confirmation: rebuild.ConfirmData
    # The backup's control-plane nodes that are not restored.
    dropped: Sequence[str]

    def describe(self) -> Summary:
        notes = [
            f"The node {name} is deleted. Its host must not come back before `kubeadm reset` has run on it."
            for name in self.dropped
        ]
        title = f"Start the control plane on {listing(self.hosts)}"
        return Summary("start", title, self.hosts, [*STATIC_PODS, KUBELET], notes=notes, major=True)

    def perform(self, run: Run) -> None:
        hosts = list(self.hosts)
        started = run.on_each(lambda host: run.ask(host, self.start), hosts, len(hosts))
        if gone := run.ask_leader(self.confirmation):
            run.say(f"Deleted the node {listing(gone)}, which etcd has no member of.")
        _confirm_kubelets(run, started)


@dataclass
class RestartKubelets(Step):
    guard = Guard.OFFLINE
    hosts: Sequence[str]

    def describe(self) -> Summary:
        title = f"Restart the kubelet on {listing(self.hosts)}"
        return Summary("reconfigure", title, self.hosts, [KUBELET], major=True)

    def perform(self, run: Run) -> None:
        started = run.on_each(
            lambda host: run.ask(host, replacement.RestartKubelet()), list(self.hosts)
        )
        _confirm_kubelets(run, started)
