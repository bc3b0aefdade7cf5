"""Steps of a renewal, beside the restarts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ....module_utils.apply import certificates
from ....module_utils.job.execution import RunJob
from ....module_utils.observe.certificates import ISSUED, Listener
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...kubernetes.certificates import read
from ...model.located import listing
from ...rolling.restart_batch import RestartBatch


@dataclass
class RenewFiles(Step):
    requests: Mapping[str, certificates.RenewFiles]
    guard: Guard = Guard.LOCK

    def describe(self) -> Summary:
        paths = (
            ISSUED[name].path(request.signer.folder)
            for request in self.requests.values()
            for name in request.names
        )
        return Summary(
            "certificates",
            f"Renew the certificates that need no restart on {listing(self.requests)}",
            list(self.requests),
            reversible=False,
            changes=[Change("certificate", path) for path in dict.fromkeys(paths)],
        )

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, self.requests[host]), list(self.requests))


def _with_pair(request: RunJob, pair: Sequence[str]) -> RunJob:
    actions = [
        replace(action, pair=pair) if isinstance(action, certificates.GiveKubeletPair) else action
        for action in request.job.actions
    ]
    return replace(request, job=replace(request.job, actions=actions))


@dataclass
class SignKubelets(Step):
    """For the jobs of the restart that follows, which need no API for it."""

    guard = Guard.OFFLINE
    signing_host: str
    signer: certificates.Signer
    hosts: Sequence[str]
    restart: RestartBatch

    def perform(self, run: Run) -> None:
        nodes = {host: run.plan.hosts[host] for host in self.hosts}
        request = certificates.SignKubeletPairs(self.signer, list(nodes.values()))
        pairs = run.ask(self.signing_host, request)
        jobs = dict(self.restart.jobs)
        for host, node in nodes.items():
            jobs[host] = _with_pair(jobs[host], pairs[node])
        self.restart.jobs = jobs


@dataclass
class ShowServed(Step):
    """The proof of a renewal: what a client is shown now."""

    guard = Guard.OFFLINE
    listeners: Mapping[str, Sequence[Listener]]

    def perform(self, run: Run) -> None:
        served = run.on_each(
            lambda host: run.ask(host, certificates.ReadServed(self.listeners[host])),
            list(self.listeners),
        )
        hosts: dict[str, list[str]] = {}
        for host, pems in served.items():
            ports = listing(
                sorted({str(listener.port) for listener in self.listeners[host]}, key=int)
            )
            ends = min(certificate.ends for pem in pems for certificate in read(pem))
            hosts.setdefault(f"{ports} until {ends:%Y-%m-%d}", []).append(host)
        for text, names in hosts.items():
            run.say(f"Certificates served by {listing(names)}: on port {text}.")
