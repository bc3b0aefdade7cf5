"""Steps that prove the pod network: its workloads run, and new nodes' pods reach what they must."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ....module_utils.apply import objects
from ....module_utils.features.network import flannel, probe_pods
from ....module_utils.features.network.charts import InstallChart
from ....module_utils.features.network.pod_traffic import DNS_PORT, InPod, Reach
from ....module_utils.features.network.probe_pods import ProbePod, Probes
from ....module_utils.files import digest
from ....module_utils.findings import (
    ERROR,
    WARNING,
    Finding,
    Refusal,
    accept,
    errors,
    refuse_errors,
)
from ....module_utils.kube.streams import authority
from ....module_utils.observe import workloads
from ....module_utils.observe.inspection import Manifest
from ....module_utils.observe.overview import FLANNEL
from ....module_utils.observe.ports import Listen, StopListening, Target
from ....module_utils.observe.workloads import CODE, COREDNS
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing

_PORT = 8080
_PATIENCE = 45
# By what is tried, which is also the finding's subject: its name, and the fix.
_TRIALS = {
    "nodes": (
        "a pod on another node",
        "let the network plugin's traffic pass between the nodes (for Flannel, UDP 8472), and "
        "check that it uses the nodes' own addresses",
    ),
    "service": ("a Service", "see kube-proxy's log there, and whether a firewall stops forwarding"),
    "dns": ("DNS", "see CoreDNS's log, and whether net.bridge.bridge-nf-call-iptables is 1"),
}


def unproved(host: str) -> Finding:
    message = "No run has yet seen this node's pods reach the network."
    return Finding(CODE, ERROR, "unproved", message, "run site", host=host)


def _not_tried(host: str, reason: str) -> Finding:
    message = f"The pod network could not be tried from this node: {reason}"
    fix = f"mend that, and run site again; or check the network by hand, and accept {CODE}:untried"
    return Finding(CODE, WARNING, "untried", message, fix, host=host)


def _not_started(host: str, pod: ProbePod) -> Finding:
    if pod.excused:
        return _not_tried(host, pod.fault)
    fix = "see the network plugin's pod on this node, and `journalctl -u kubelet`"
    return Finding(CODE, ERROR, "pod", f"A pod does not start here: {pod.fault}", fix, host=host)


def _missed(host: str, target: Target) -> Finding:
    what, fix = _TRIALS[target.owner]
    where = authority(target.address, target.port) + (f" on {target.host}" if target.host else "")
    message = f"A pod here does not reach {what}, at {where}: {target.error}."
    return Finding(CODE, ERROR, target.owner, message, fix, host=host)


@dataclass
class FlagUnproved(Step):
    """Mark nodes before their upgrade, so that the run after a failed one still tries them."""

    guard = Guard.LOCK
    nodes: Sequence[str]

    def perform(self, run: Run) -> None:
        run.ask_leader(probe_pods.FlagUnproved(self.nodes))


@dataclass
class AwaitWorkloads(Step):
    """Like the last check, it does not stop the run."""

    guard = Guard.OFFLINE
    request: workloads.AwaitWorkloads

    def perform(self, run: Run) -> None:
        run.progress.network += [found.finding() for found in run.ask_leader(self.request)]


@dataclass
class ProveTraffic(Step):
    """Each of `hosts` gets a pod, and so does the leader. That one is what the others call."""

    guard = Guard.LOCK
    hosts: Sequence[str]
    start: probe_pods.StartProbes
    # A name that the cluster's DNS must know.
    name: str
    allowed: Collection[str]
    # A fault ends the run here, and does not wait for its report.
    stops: bool = False

    def _targets(self, run: Run, probes: Probes, peer: ProbePod | None) -> Iterator[Target]:
        for address in peer.addresses if peer else ():
            yield Target(run.plan.leader_host, address, _PORT, "nodes")
        yield Target("", probes.service, 443, "service")
        if probes.dns and not any(f.subject == COREDNS.subject for f in run.progress.network):
            yield Target("", probes.dns, DNS_PORT, "dns")

    @contextlib.contextmanager
    def _answering(self, run: Run, pod: ProbePod | None) -> Iterator[ProbePod | None]:
        """The leader's pod, if it can be made to answer."""
        try:
            if pod:
                six = any(":" in address for address in pod.addresses)
                run.ask_leader(InPod(pod.uid, Listen([_PORT], six, probe_pods.LIFE)))
        except Refusal as refusal:
            run.progress.network.append(_not_tried(run.plan.leader_host, refusal.cause))
            pod = None
        try:
            yield pod
        finally:
            if pod:
                with contextlib.suppress(Refusal):
                    run.ask_leader(InPod(pod.uid, StopListening()))

    def _try(self, run: Run, probes: Probes, pods: Mapping[str, ProbePod]) -> None:
        leader = run.plan.leader_host
        callers = [host for host in self.hosts if host in pods]
        called = pods.get(leader) if set(callers) - {leader} else None
        with self._answering(run, called) as peer:
            targets = {
                host: list(self._targets(run, probes, None if host == leader else peer))
                for host in callers
            }
            patience = min(_PATIENCE, self.start.timeout)
            missed, faults = run.side_by_side(
                lambda host: run.ask(
                    host, InPod(pods[host].uid, Reach(targets[host], self.name, patience))
                ),
                callers,
            )
        run.progress.network += [_not_tried(host, fault.cause) for host, fault in faults.items()]
        run.progress.network += [_missed(host, t) for host in missed for t in missed[host]]
        if passed := [host for host in missed if not missed[host]]:
            tried = {target.owner for host in passed for target in targets[host]}
            what = listing(name for owner, (name, _fix) in _TRIALS.items() if owner in tried)
            run.progress.traffic = f"pods on {listing(passed)} reach {what}"

    def _has_failed(self, run: Run) -> bool:
        return bool(errors(accept(run.progress.network, self.allowed)))

    def _settled(self, run: Run) -> list[str]:
        """Return the nodes that no later run must try again."""
        findings = accept(run.progress.network, self.allowed)
        untried = {f.host for f in findings if f.subject == "untried" and f.severity == WARNING}
        # Without the leader's pod, no other has had a pod to call.
        if errors(findings) or run.plan.leader_host in untried:
            return []
        return [run.plan.hosts[host] for host in self.hosts if host not in untried]

    def perform(self, run: Run) -> None:
        if self._has_failed(run):
            return
        probes = run.ask_leader(self.start)
        hosts = {node: host for host, node in run.plan.hosts.items()}
        pods = {hosts[pod.node]: pod for pod in probes.pods}
        run.progress.network += [_not_started(h, pod) for h, pod in pods.items() if pod.fault]
        self._try(run, probes, {host: pod for host, pod in pods.items() if not pod.fault})
        run.ask_leader(probe_pods.EndProbes(self.start.nodes, self._settled(run)))
        if self.stops:
            refuse_errors(
                accept(run.progress.network, self.allowed), "The pod network does not work."
            )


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
