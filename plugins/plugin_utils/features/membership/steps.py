"""Steps by which a host enters a cluster, or leaves it."""

import contextlib
import secrets
import string
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils.apply import guards, removal
from ....module_utils.apply.supplies import DownloadPackagesAndImages
from ....module_utils.features.membership import bootstrap, tokens
from ....module_utils.findings import Finding, Refusal
from ....module_utils.observe.membership import INTERRUPTED, STATIC_PODS, Record
from ....module_utils.observe.observed import ETCD
from ...cluster import settings
from ...cluster.site import Site
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...inventory import probes, record
from ...model.config import ARGS, GATES, INIT, JOIN, KUBE_PROXY, leaves
from ...model.located import listing
from ...render.kubeadm import CONFIG_FILE, render
from ...rolling.drain import drain


def request(site: Site, name: str, certificate_key: str = "") -> bootstrap.Bootstrap:
    member = site.as_member(name)
    host = member.host
    identity = member.identity
    mode = member.mode
    config = host.configs[mode]
    # At init, a kube-proxy that cannot run is still a setting that can be mended.
    awaited = (*STATIC_PODS, KUBE_PROXY) if mode == INIT else STATIC_PODS
    private = (
        render(site.cluster, host, identity, mode, certificate_key).config
        if certificate_key
        else None
    )
    return bootstrap.Bootstrap(
        record.of_new_node(site.cluster, host, identity, mode),
        CONFIG_FILE,
        host.cri_socket(mode),
        probes.etcd_folder(host),
        [
            component
            for component in member.components
            if component in awaited and component != ETCD
        ],
        host.settings.timeout,
        keep_tokens=bool(config.get(INIT, "bootstrapTokens")),
        discovery_path=config.text(JOIN, "discovery", "file", "kubeConfigPath"),
        private_config=private,
        files=host.shipped,
    )


def leftovers(site: Site, names: Sequence[str]) -> list[str]:
    found = {name: site.facts[name].membership for name in names}
    return [
        f"First take back an unfinished kubeadm {has.record.mode} on {name}."
        for name, has in found.items()
        if has.state == INTERRUPTED
    ]


def _settings(host: str, new: Record) -> Iterator[Change]:
    for path, value in leaves(dict(new.settings)):
        component = path[1] if path[0] in (ARGS, GATES) else path[0]
        owner = f"node/{host}" if component == "node" else component
        yield Change(owner, settings.name(path), None, settings.text_of(path, value))


@dataclass
class Kubeadm(Step):
    """kubeadm init or join, on hosts side by side. Each takes a failed attempt back by itself."""

    guard = Guard.LOCK
    requests: Mapping[str, bootstrap.Bootstrap]
    notes: Sequence[str]
    lock_seconds: int = 0
    # What other hosts do meanwhile: pull their images, or begin a later step. That step does the rest.
    pulls: Mapping[str, DownloadPackagesAndImages] = field(default_factory=dict)
    ahead: "Kubeadm | None" = None
    _outcomes: dict[str, Refusal | None] = field(default_factory=dict, repr=False)

    def describe(self) -> Summary:
        mode = next(iter(self.requests.values())).record.mode
        found = (
            c for host, request in self.requests.items() for c in _settings(host, request.record)
        )
        return Summary(
            "create" if mode == INIT else "join",
            f"Run kubeadm {mode} on {listing(self.requests)}",
            list(self.requests),
            changes=list(dict.fromkeys(found)),
            notes=self.notes,
            major=True,
        )

    def attempt(self, run: Run, host: str) -> None:
        """Run kubeadm on a host, unless an earlier step has. A fault is kept for this step's turn."""
        if host in self._outcomes:
            return
        try:
            run.ask(host, replace(self.requests[host], discovery=run.progress.discovery or None))
            self._outcomes[host] = None
        except Refusal as refusal:
            self._outcomes[host] = refusal

    def perform(self, run: Run) -> None:
        over = threading.Event()

        def work(host: str) -> None:
            if host in self.requests:
                try:
                    self.attempt(run, host)
                finally:
                    over.set()
                if fault := self._outcomes[host]:
                    raise fault
            elif not over.is_set():
                self._begin_ahead(run, host)

        run.on_each(
            work, [*self.requests, *self.pulls, *(self.ahead.requests if self.ahead else ())]
        )

    def _begin_ahead(self, run: Run, host: str) -> None:
        if self.ahead:
            self.ahead.attempt(run, host)
        else:
            with contextlib.suppress(Refusal):
                run.ask(host, self.pulls[host])


class Init(Kubeadm):
    guard = Guard.OFFLINE


def _token() -> str:
    letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    return f"{letters[:6]}.{letters[6:]}"


@dataclass
class OfferToken(Step):
    guard = Guard.LOCK
    minutes: int
    # The kubeadm file that shares the control plane's certificates, if a node needs them.
    upload_config: str | None = field(repr=False)
    token: str = field(default_factory=_token, repr=False)

    def perform(self, run: Run) -> None:
        run.progress.discovery = run.ask_leader(
            tokens.MakeToken(self.token, self.minutes, self.upload_config)
        )

    def withdraw(self, run: Run) -> None:
        name = self.token.partition(".")[0]
        certificates = bool(self.upload_config)
        run.ask_leader(tokens.DeleteToken(name, certificates, run.leader().claim))

    def undo(self, run: Run, fault: Refusal) -> None:
        self.withdraw(run)


@dataclass
class WithdrawToken(Step):
    guard = Guard.LOCK
    offer: OfferToken

    def perform(self, run: Run) -> None:
        self.offer.withdraw(run)


@dataclass
class WithdrawLeftTokens(Step):
    guard = Guard.LOCK
    names: Sequence[str]

    def describe(self) -> Summary:
        return Summary(
            "token", "Delete the join token that an earlier run has left", [], reversible=False
        )

    def perform(self, run: Run) -> None:
        for name in self.names:
            run.ask_leader(tokens.DeleteToken(name, True, run.leader().claim))


@dataclass
class DeleteNodes(Step):
    guard = Guard.LOCK
    host: str
    nodes: Sequence[str]

    def describe(self) -> Summary:
        return Summary(
            "delete-node", f"Delete the node {listing(self.nodes)}", [self.host], reversible=False
        )

    def perform(self, run: Run) -> None:
        run.ask_leader(removal.DeleteNodes(self.nodes))


@dataclass
class DrainForGood(Step):
    guard = Guard.LOCK
    host: str
    node: str

    def __post_init__(self) -> None:
        self.drain = [self.host]

    def describe(self) -> Summary:
        return Summary("drain", f"Drain {self.node}", [self.host], reversible=False, major=True)

    def perform(self, run: Run) -> None:
        drain(run, {self.host: self.node}, for_good=True)

    def undo(self, run: Run, fault: Refusal) -> None:
        run.ask_leader(guards.Uncordon(run.leader(), [self.node]))


@dataclass
class LeaveEtcd(Step):
    guard = Guard.LOCK
    host: str
    request: removal.RemoveMember

    def describe(self) -> Summary:
        return Summary(
            "leave-etcd", f"Take {self.request.name} out of etcd", [self.host], reversible=False
        )

    def perform(self, run: Run) -> None:
        run.ask_leader(self.request)


@dataclass
class Reset(Step):
    guard = Guard.OFFLINE
    requests: Mapping[str, removal.Wipe]

    def describe(self) -> Summary:
        title = f"Run kubeadm reset on {listing(self.requests)}"
        return Summary("reset", title, list(self.requests), reversible=False, major=True)

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, self.requests[host]), list(self.requests))


@dataclass
class ReportNotReset(Step):
    """The end of a reset that some of its hosts have missed."""

    guard = Guard.OFFLINE
    finding: Finding

    def perform(self, run: Run) -> None:
        raise Refusal(
            f"{self.finding.message} The others are reset.", self.finding.fix, [self.finding]
        )
