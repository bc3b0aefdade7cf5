"""Giving kubelets the certificates that they ask the cluster for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...module_utils.apply.signing import ApproveRequests
from ...module_utils.findings import ERROR, Finding, Refusal
from ...module_utils.kube.signing import SigningRequest
from ..cluster import signing
from ..engine.plan import Guard, Step, Summary
from ..engine.run import Run
from ..model.located import listing

_PAUSE = 2


def approve(run: Run, nodes: signing.Nodes) -> None:
    """Until the API server reaches each. Meanwhile, a person can approve what Lockstep does not."""
    deadline = run.controller.monotonic() + run.leader().timeout
    sound = list[SigningRequest]()
    said = set[Finding]()
    while True:
        seen = run.ask_leader(ApproveRequests(run.leader(), sound, list(nodes)))
        sound, doubtful = signing.sort(seen.pending, nodes)
        if not (sound or seen.silent):
            return
        for finding in (f for f in doubtful if f not in said and f.subject in seen.silent):
            said.add(finding)
            run.say(str(finding))
        if run.controller.monotonic() > deadline:
            break
        run.controller.sleep(0 if sound else _PAUSE)
    fix = "see `kubectl get csr`: the controller manager signs them, and needs the CA's key"
    faults = [
        Finding(
            signing.CODE,
            ERROR,
            node,
            f"The kubelet on {node} serves no signed certificate: {why}.",
            fix,
        )
        for node, why in seen.silent.items()
    ]
    if faults:
        raise Refusal("\n".join(finding.message for finding in (*faults, *said)), fix, faults)


@dataclass
class ApproveServing(Step):
    guard = Guard.LOCK
    hosts: Sequence[str]
    nodes: signing.Nodes = field(default_factory=dict)

    def describe(self) -> Summary:
        title = f"Approve the serving certificate of the kubelet on {listing(self.hosts)}"
        return Summary("approve", title, self.hosts, reversible=False)

    def perform(self, run: Run) -> None:
        approve(run, self.nodes)
