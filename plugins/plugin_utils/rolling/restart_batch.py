"""Restarting components on a batch of nodes, and kube-proxy's way through the API."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils.apply import guards
from ...module_utils.findings import Refusal
from ...module_utils.job.execution import FinishJob, JobResult, RunJob, UndoJob
from ...module_utils.job.journal import DONE, MIXED, PREVIOUS, STUCK, UNDONE
from ...module_utils.job.watch import AwaitSettled
from ...module_utils.kube.configmaps import PROXY
from ..cluster import settings
from ..cluster.model import Batch, Edit, Texts
from ..cluster.signing import Nodes
from ..engine import runner
from ..engine.plan import Change, FileChange, Guard, NodeState, Step, Summary
from ..engine.run import Run
from ..kubernetes.version import Minor
from ..model.config import KUBE_PROXY, KUBELET
from ..model.located import listing
from . import jobs
from . import serving_certificates as signing
from .drain import drain

_UNKNOWN = "unknown"
_WORDS = {
    DONE: "new",
    UNDONE: "rolled back",
    STUCK: "rolled back, and not well",
    MIXED: "partly rolled back",
}
# A restart that changes no file has no way back.
_WORDS_WITHOUT_FILES = {DONE: "new", UNDONE: "restarted", STUCK: "restarted, and not well"}
_REPLACED = "replaced, and not well"


def changes(
    component: str, before: settings.Settings, after: settings.Settings
) -> Iterator[Change]:
    for path in settings.differing(before, after):
        old, new = (settings.text_of(path, side.get(path)) for side in (before, after))
        yield Change(component, settings.name(path), old, new)


@dataclass
class RestartBatch(Step):
    """Each node's job runs by itself, all side by side, and rolls back by itself."""

    minor: Minor
    edits: Batch
    jobs: Mapping[str, RunJob]
    guard: Guard = Guard.LOCK
    excused_before: Sequence[str] = ()
    excused_after: Sequence[str] = ()
    # The hosts to drain, and those whose nodes were Ready.
    drain: Sequence[str] = ()
    ready: Sequence[str] = ()
    # Delete kube-proxy's pods only if the API server would take new ones.
    careful: bool = True
    notes: list[str] = field(default_factory=list)
    checked: bool = True
    # That the kubelets must report.
    version: str = ""
    # The nodes whose new kubelets ask for a certificate to serve with.
    signed: Nodes = field(default_factory=dict)

    def describe(self) -> Summary:
        edits = [(host, edit) for host, own in self.edits.items() for edit in own]
        components = list(dict.fromkeys(edit.component for _host, edit in edits))
        found = (change for _host, e in edits for change in changes(e.component, e.before, e.after))
        reasons = [f"{edit.component}: {edit.reason}." for _host, edit in edits if edit.reason]
        return Summary(
            "reconfigure",
            f"Restart {listing(components, 9)} on {listing(self.edits)}",
            list(self.edits),
            components,
            reversible=not reasons,
            changes=list(dict.fromkeys(found)),
            notes=list(dict.fromkeys([*reasons, *self.notes])),
            files=[
                FileChange(path, *texts, host)
                for host, e in edits
                for path, texts in {**{p: s.shown for p, s in e.ships.items()}, **e.files}.items()
            ],
            major=True,
        )

    def _edit(self, host: str, component: str) -> Edit | None:
        return next((edit for edit in self.edits[host] if edit.component == component), None)

    def _result(self, run: Run, host: str) -> JobResult | None:
        return run.progress.jobs.get((self.jobs[host].job.id, host))

    def _note(self, run: Run, host: str, result: JobResult) -> None:
        run.progress.jobs[self.jobs[host].job.id, host] = result

    def _send(self, run: Run, host: str, request: RunJob | UndoJob) -> None:
        """Whatever becomes of the request, the node's journal says what has happened."""
        name = self.jobs[host].job.id
        fault = None
        self._note(run, host, JobResult(name, _UNKNOWN))
        try:
            result = run.ask(host, request)
        except Refusal as refusal:
            fault = refusal
            try:
                result = run.ask(host, FinishJob())
            except Refusal:
                raise refusal from None
        if result.id != name:
            if isinstance(request, RunJob) and fault:  # It never began.
                del run.progress.jobs[name, host]
            raise fault or Refusal("Another run has changed this node meanwhile.")
        self._note(run, host, result)
        if result.state in (STUCK, MIXED):
            raise Refusal(f"{result.error}\nIts previous files are in {PREVIOUS}.")
        if result.error:
            raise Refusal(result.error)

    def _replace_proxies(self, run: Run) -> None:
        if not (hosts := [host for host in self.edits if self._edit(host, KUBE_PROXY)]):
            return
        run.progress.proxies |= dict.fromkeys(hosts, _REPLACED)
        nodes = [run.plan.hosts[host] for host in hosts]
        if refusal := run.ask_leader(guards.ReplaceProxies(run.leader(), nodes, self.careful)):
            for host in hosts:
                del run.progress.proxies[host]
            raise Refusal(
                f"The API server would refuse a new kube-proxy, so the old one stays: {refusal}."
            )

    def perform(self, run: Run) -> None:
        def restart(host: str) -> None:
            self._send(run, host, self.jobs[host])
            if self._edit(host, KUBE_PROXY):
                run.progress.proxies[host] = _WORDS[DONE]

        if self.drain:
            drain(run, {host: run.plan.hosts[host] for host in self.drain})
            runner.enforce(run, self)
        self._replace_proxies(run)
        run.on_each(restart, list(self.jobs), at_once=len(self.jobs))

    def _confirm_kubelets(self, run: Run, state: str) -> None:
        kubelets = {}
        for host in self.edits:
            edit = self._edit(host, KUBELET)
            result = self._result(run, host)
            if edit and result and result.state == state:
                gates = jobs.wanted_gates(self.minor, edit) if state == DONE else {}
                kubelets[run.plan.hosts[host]] = guards.NewKubelet(
                    result.since, host in self.ready, gates, self.version if state == DONE else ""
                )
        if kubelets and self.guard is not Guard.OFFLINE:
            run.ask_leader(guards.ConfirmKubelets(run.leader(), kubelets))

    def _uncordon(self, run: Run, unwell: Collection[str] = ()) -> None:
        """A node that is not known to be well stays cordoned."""
        results = {host: self._result(run, host) for host in self.drain if host not in unwell}
        well = [
            host for host, result in results.items() if not result or result.state in (DONE, UNDONE)
        ]
        if well:
            run.ask_leader(guards.Uncordon(run.leader(), [run.plan.hosts[host] for host in well]))

    def confirm(self, run: Run) -> None:
        if self.signed and self.guard is not Guard.OFFLINE:
            signing.approve(run, self.signed)
        self._confirm_kubelets(run, DONE)
        self._uncordon(run)
        if self.drain:
            nodes = [run.plan.hosts[host] for host in self.drain]
            run.ask_leader(guards.AwaitOwners(run.leader(), nodes))

    def undo(self, run: Run, fault: Refusal) -> None:
        """A node that was well after its job is rolled back only if it alone is at fault now."""
        hosts = {run.plan.hosts[host]: host for host in self.edits}
        last_job = next(reversed(run.progress.jobs), ("", ""))[0]
        is_last = any(request.job.id == last_job for request in self.jobs.values())
        blamed = {finding.subject for finding in fault.findings}
        if (
            run.progress.jobs
            and not is_last
            and any(self._result(run, host) for host in self.edits)
        ):
            return
        unwell = [hosts[node] for node in sorted(blamed & hosts.keys())]
        try:
            if is_last and blamed <= hosts.keys() and self._can_roll_back(run):
                rolled_back = unwell
                unwell = []
                run.on_each(lambda host: self._roll_back(run, host), rolled_back)
            self._confirm_rollback(run, hosts)
        finally:
            self._uncordon(run, [host for host in unwell if self._result(run, host)])

    def _can_roll_back(self, run: Run) -> bool:
        """Whether a node whose job has ended well may get its previous files back."""
        return True

    def _roll_back(self, run: Run, host: str) -> None:
        if self._edit(host, KUBE_PROXY):
            run.progress.proxies[host] = _REPLACED
        self._send(run, host, UndoJob(self.jobs[host].job.id))

    def _confirm_rollback(self, run: Run, hosts: Mapping[str, str]) -> None:
        try:
            self._confirm_kubelets(run, UNDONE)
        except Refusal as refusal:
            for host in [hosts[finding.subject] for finding in refusal.findings]:
                self._note(run, host, JobResult(self.jobs[host].job.id, STUCK))
            raise

    def states(self, run: Run) -> Iterator[NodeState]:
        for host, edits in self.edits.items():
            result = self._result(run, host)
            for edit in edits:
                words = _WORDS if edit.files or edit.actions or edit.ships else _WORDS_WITHOUT_FILES
                state = words.get(result.state, _UNKNOWN) if result else None
                if edit.component == KUBE_PROXY:
                    state = run.progress.proxies.get(host)
                yield NodeState(host, edit.component, state)


@dataclass
class WriteProxyConfig(Step):
    """Before the first of kube-proxy's pods is replaced."""

    guard = Guard.LOCK
    texts: Texts
    # For each host, how its kube-proxy shows that it runs with the old text again.
    rollbacks: Mapping[str, AwaitSettled]
    # The nodes whose kube-proxy runs with the old text now.
    current: Sequence[str]

    def perform(self, run: Run) -> None:
        run.ask_leader(guards.WriteConfigMaps(run.leader(), {PROXY: self.texts.after or ""}))

    def undo(self, run: Run, fault: Refusal) -> None:
        """A pod that is well with the new text stays, and the next run knows it for an outdated one."""
        proxies = run.progress.proxies
        nodes = run.plan.hosts
        untouched = [node for node in self.current if node not in map(nodes.get, proxies)]
        run.ask_leader(
            guards.WriteConfigMaps(run.leader(), {PROXY: self.texts.before or ""}, untouched)
        )
        if not (unwell := [host for host, state in proxies.items() if state == _REPLACED]):
            return
        run.ask_leader(
            guards.ReplaceProxies(run.leader(), [nodes[host] for host in unwell], careful=False)
        )

        def verify(host: str) -> None:
            proxies[host] = _WORDS[STUCK]
            run.ask(host, self.rollbacks[host])
            proxies[host] = _WORDS[UNDONE]

        run.on_each(verify, unwell, at_once=len(unwell))
