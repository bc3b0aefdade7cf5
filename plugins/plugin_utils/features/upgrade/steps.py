"""The steps of an upgrade."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils.apply import guards
from ....module_utils.apply.supplies import (
    DeleteDownloads,
    DownloadOrder,
    DownloadPackagesAndImages,
)
from ....module_utils.features.upgrade.addons import AwaitAddons
from ....module_utils.findings import Finding, Refusal
from ....module_utils.job.journal import DONE, UNDONE
from ....module_utils.kube.configmaps import CLUSTER, KUBELET, PROXY
from ....module_utils.observe.observed import ETCD
from ....module_utils.observe.survey import GenerateFiles
from ....module_utils.observe.workloads import Workload
from ...cluster import settings
from ...cluster.model import Texts
from ...engine.plan import Change, Guard, NodeState, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from ...render import yaml_out
from ...rolling.restart_batch import RestartBatch, WriteProxyConfig


@dataclass
class Fetch(Step):
    guard = Guard.OFFLINE
    orders: Mapping[str, DownloadOrder]

    def describe(self) -> Summary:
        versions = dict.fromkeys(
            r.version for order in self.orders.values() for r in order.releases
        )
        title = f"Fetch the packages and images of {listing(versions)} on {listing(self.orders)}"
        return Summary("fetch", title, list(self.orders))

    def perform(self, run: Run) -> None:
        run.on_each(
            lambda host: run.ask(host, DownloadPackagesAndImages(self.orders[host])),
            list(self.orders),
        )


@dataclass
class DropFetched(Step):
    guard = Guard.OFFLINE
    hosts: list[str]

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, DeleteDownloads()), self.hosts)


@dataclass
class AskForBinaries(Step):
    """Where a plan ends until the user has put binaries in place."""

    guard = Guard.OFFLINE
    finding: Finding
    hosts: Sequence[str]

    def describe(self) -> Summary:
        return Summary("binaries", f"Stop: {self.finding.fix}", self.hosts)

    def perform(self, run: Run) -> None:
        raise Refusal(self.finding.message, self.finding.fix, [self.finding])


@dataclass
class UpgradeBatch(RestartBatch):
    """A restart whose jobs also install. A node that fails rolls back by itself."""

    title: str = ""
    # Each host's version before.
    previous: Mapping[str, str] = field(default_factory=dict)
    reversible: bool = True
    lock_seconds: int = 0

    def describe(self) -> Summary:
        summary = super().describe()
        versions = [
            Change("Kubernetes", "version", old, self.version) for old in self.previous.values()
        ]
        return replace(
            summary,
            kind="upgrade",
            title=self.title,
            reversible=self.reversible,
            changes=[*dict.fromkeys(versions), *summary.changes],
        )

    def _can_roll_back(self, run: Run) -> bool:
        """The cluster may have stored what only the new control plane reads. A proved kubelet stays too."""
        return self.reversible and self.describe() not in run.progress.done

    def is_done(self, run: Run) -> bool:
        results = [self._result(run, host) for host in self.edits]
        return all(result and result.state == DONE for result in results)

    def states(self, run: Run) -> Iterator[NodeState]:
        for host, edits in self.edits.items():
            result = self._result(run, host)
            old = self.previous[host]
            words = {DONE: self.version, UNDONE: f"rolled back to {old}"}
            state = words.get(result.state, "not well") if result else old
            # etcd has versions of its own.
            components = (edit.component for edit in edits if edit.component != ETCD)
            yield from (NodeState(host, component, state) for component in components)


def _without_gates(text: str, names: Sequence[str]) -> str:
    document = settings.load(text) or {}
    gates = document.get("featureGates") or {}
    if not gates.keys() & set(names):
        return text
    document["featureGates"] = {name: on for name, on in gates.items() if name not in names}
    return yaml_out.dump(document)


@dataclass
class InstructKubeadm(Step):
    """kubeadm takes the control plane's settings from the cluster, and kube-proxy's pods do too."""

    guard = Guard.LOCK
    host: str
    version: str
    # The ClusterConfiguration, but for its version, which kubeadm moves on.
    document: Mapping[str, object]
    # Of kube-proxy's gates, those that the new version refuses.
    dropped_gates: Sequence[str]
    changes: Sequence[Change]
    notes: Sequence[str]
    # Once this has succeeded, the old settings are no way back.
    first: UpgradeBatch
    _before: dict[str, str] = field(default_factory=dict, repr=False)

    def describe(self) -> Summary:
        title = f"Give kubeadm the settings for {self.version}"
        return Summary("configmaps", title, [self.host], changes=self.changes, notes=self.notes)

    def _write(self, run: Run, texts: Mapping[str, str]) -> None:
        # kubeadm is about to replace every kube-proxy, so none is noted as outdated.
        run.ask_leader(guards.WriteConfigMaps(run.leader(), texts, None))

    def perform(self, run: Run) -> None:
        live = run.ask_leader(guards.ReadConfigMaps(run.leader())).texts
        self._before = {name: text for name in (CLUSTER, PROXY) if (text := live[name])}
        version = (settings.load(self._before[CLUSTER]) or {})["kubernetesVersion"]
        texts = {CLUSTER: yaml_out.dump({**self.document, "kubernetesVersion": version}) + "\n"}
        if PROXY in self._before:
            texts[PROXY] = _without_gates(self._before[PROXY], self.dropped_gates)
        self._write(run, texts)

    def undo(self, run: Run, fault: Refusal) -> None:
        if self._before and not self.first.is_done(run):
            self._write(run, self._before)


def _generated(run: Run, request: GenerateFiles) -> Mapping[str, str]:
    """The ConfigMaps' texts, from the leader's kubeadm, which is the new one by now."""
    survey = run.ask_leader(replace(request, components=(), base=""))
    if survey.error:
        raise Refusal(f"kubeadm refuses the settings: {survey.error}")
    return survey.shared


@dataclass
class ShareSettings(Step):
    """Between the control plane and the kubelets, which are made from the ConfigMap."""

    guard = Guard.LOCK
    host: str
    version: str
    request: GenerateFiles
    # Those that kubeadm has upgraded beside kube-proxy, and that ran before.
    addons: Sequence[Workload]

    def describe(self) -> Summary:
        title = f"Wait for the add-ons of {self.version}, and update {KUBELET}"
        return Summary("addons", title, [self.host], reversible=False)

    def perform(self, run: Run) -> None:
        waiting = 1 << 30
        # A DaemonSet takes one node after the other, so the timeout counts from the last that came.
        while waiting := run.ask_leader(AwaitAddons(run.leader(), waiting, self.addons)):
            run.say(f"kube-proxy is still to be replaced on {waiting} nodes.")
        texts = _generated(run, self.request)
        run.ask_leader(
            guards.WriteConfigMaps(run.leader(), {n: texts[n] for n in (CLUSTER, KUBELET)})
        )


@dataclass
class WriteNewProxyConfig(WriteProxyConfig):
    """Its texts are known only at its turn."""

    request: GenerateFiles

    def perform(self, run: Run) -> None:
        live = run.ask_leader(guards.ReadConfigMaps(run.leader())).texts[PROXY]
        self.texts = Texts(live, _generated(run, self.request)[PROXY])
        super().perform(run)
        # They have all been made since the text was last written.
        self.current = list(run.plan.hosts.values())

    def undo(self, run: Run, fault: Refusal) -> None:
        if self.texts.before:
            super().undo(run, fault)
