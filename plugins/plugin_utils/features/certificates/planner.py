"""The plan of `certificates`: revive what has expired, then renew the rest one node at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from ....module_utils.apply import certificates as actions
from ....module_utils.findings import ERROR, WARNING, Finding
from ....module_utils.job.actions import Action
from ....module_utils.observe.certificates import ISSUED, KUBELET_SERVING, Listener
from ....module_utils.observe.observed import ETCD
from ...cluster import certificates
from ...cluster.certificates import HostCertificate
from ...cluster.model import Batch, Edit, Member
from ...cluster.server_names import CERTIFICATE, EXTERNAL, listeners, signer
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Guard, Plan, Procedure, Step
from ...model.config import API_SERVER, ARGS, CONTROLLER_MANAGER, KUBELET, SCHEDULER
from ...model.located import Path, listing
from ...rolling import checks, jobs, plans, safety
from ...rolling.controller_kubeconfig import FetchKubeconfig
from ...rolling.restarts import (
    Restarts,
)
from ...rolling.roll import in_turn, roll
from ...rolling.steps import snapshot
from ..maintenance import planner as maintenance
from ..signing import planner as signing
from .steps import RenewFiles, ShowServed, SignKubelets

PLAYBOOK = "certificates"
_ADVICE = (
    "mend the cause, and run certificates again. With -e lockstep_renew_days=300 it passes over "
    "what has been renewed"
)
# They exit if they start while their API server is away, so they get a step after its.
_FOLLOWERS = (CONTROLLER_MANAGER, SCHEDULER)
_ALL = (ETCD, API_SERVER, *_FOLLOWERS, KUBELET)
# Workers that are revived together.
_AT_ONCE = 20


@dataclass
class _Renewal:
    """What one node needs."""

    member: Member
    edits: dict[str, Edit] = field(default_factory=dict)
    # kubeadm's names of the certificates that need no restart.
    files: list[str] = field(default_factory=list)
    # The components that have an expired certificate.
    dead: set[str] = field(default_factory=set)
    needs_pair: bool = False

    def has_expired(self, held: HostCertificate) -> bool:
        return held.certificate.ends < certificates.clock(self.member.facts)

    def is_due(self, held: HostCertificate) -> bool:
        days = self.member.host.settings.renew_days
        now = certificates.clock(self.member.facts)
        return days is None or held.certificate.ends - now < timedelta(days=days)

    def edit(self, component: str) -> Edit:
        unchanged = replace(jobs.unchanged(self.member, component, None), on_request=True)
        return self.edits.get(component, unchanged)

    def revived(self, offline: bool) -> set[str]:
        """The components that restart with no guard, since the cluster has nothing of them."""
        return set(self.edits) if offline and self.dead & {ETCD, API_SERVER} else self.dead

    def add(
        self, component: str, held: HostCertificate, action: Action, served: list[Listener]
    ) -> None:
        edit = self.edit(component)
        setting = (CERTIFICATE, held.path)
        self.edits[component] = replace(
            edit,
            before=edit.before | {setting: f"until {held.certificate.ends:%Y-%m-%d %H:%M}"},
            after=edit.after | {setting: "renewed"},
            actions=[*edit.actions, action],
            listeners=served or edit.listeners,
        )


def _unsignable(renewal: _Renewal, foreign: list[HostCertificate]) -> Finding:
    """Only a warning if it is another's certificate, such as for an external etcd, and has time."""
    member = renewal.member
    now = certificates.clock(member.facts)
    has_ca = "ca" in member.facts.certificates.signers
    urgent = any(held.certificate.fault(now) for held in foreign)
    lines = ["The CA of these is external, and must sign them anew:"]
    lines += (f"  {certificates.to_be_signed(held)}" for held in foreign)
    fix = (
        "`kubeadm certs generate-csr` makes the requests. Put the signed files in place, and run the "
        "playbook lockstep.kubeadm.restart for their components"
    )
    severity = WARNING if has_ca and not urgent else ERROR
    name = member.host.name
    return Finding(EXTERNAL, severity, name, "\n".join(lines), fix, host=name)


def _of_control_plane(site: Site, renewal: _Renewal, foreign: list[HostCertificate]) -> None:
    member = renewal.member
    # etcd reads its files at each handshake. One of two members cannot restart without an outage.
    spared = ("", ETCD) if len(site.overview.etcd.members) == 2 else ("",)
    own = signer(site.cluster, member)
    for name, held in certificates.issued(member.facts).items():
        component = ISSUED[name].component
        expired = renewal.has_expired(held)
        if not renewal.is_due(held):
            continue
        if not held.renewable:
            foreign.append(held)
        elif component in spared:
            renewal.files.append(name)
        else:
            issue = actions.Issue(own, name, expired=expired)
            renewal.add(component, held, issue, listeners(member, component))
            renewal.dead |= {component} if expired else set()
    for component in set(member.facts.certificates.behind) - renewal.edits.keys():
        reason = "it began before its kubeconfig was written"
        renewal.edits[component] = replace(renewal.edit(component), reason=reason)


def _signing_host(site: Site) -> str | None:
    hosts = (name for name in site.control_plane if "ca" in site.facts[name].certificates.signers)
    return next(hosts, None)


def _kubelet_listeners(site: Site, member: Member) -> list[Listener]:
    """None if it has been given another certificate than its own."""
    has = jobs.unchanged(member, KUBELET, None).before
    others: list[Path] = [(KUBELET, "serverTLSBootstrap"), (KUBELET, "tlsCertFile")]
    others += [(ARGS, KUBELET, "rotate-server-certificates"), (ARGS, KUBELET, "tls-cert-file")]
    if any(map(has.get, others)) or not certificates.kubelet_serving(member.facts):
        return []
    ports = site.layout.nodes[member.host.name].ports
    port = next(port for port, owner in ports.items() if owner == KUBELET)
    return [Listener(member.identity.address or "", port, KUBELET_SERVING)]


def _of_kubelet(site: Site, renewal: _Renewal, foreign: list[HostCertificate]) -> None:
    """A kubelet renews its client's certificate by itself, unless it is too late for that."""
    member = renewal.member
    client = certificates.kubelet_client(member.facts)
    now = certificates.clock(member.facts)
    if client and client.certificate.fault(now) and not _signing_host(site):
        foreign.append(client)
    elif client and client.certificate.fault(now):
        renewal.add(KUBELET, client, actions.GiveKubeletPair(), [])
        renewal.needs_pair = True
        renewal.dead |= {KUBELET} if renewal.has_expired(client) else set()
    serving = certificates.kubelet_serving(member.facts)
    served = _kubelet_listeners(site, member)
    if serving and served and renewal.is_due(serving):
        renewal.add(KUBELET, serving, actions.ForgetKubeletServing(), served)


def _renewal(site: Site, member: Member, out: list[Finding]) -> _Renewal:
    renewal = _Renewal(member)
    foreign: list[HostCertificate] = []
    if member.host.control_plane:
        _of_control_plane(site, renewal, foreign)
        out += certificates.expiring_authorities(member.host.name, member.facts)
    _of_kubelet(site, renewal, foreign)
    if foreign:
        out.append(_unsignable(renewal, foreign))
    return renewal


class _Steps:
    def __init__(self, site: Site, renewals: dict[str, _Renewal]) -> None:
        self._site = site
        self._renewals = renewals
        self.down = [host for host, renewal in renewals.items() if renewal.dead]
        self._restarts = Restarts(site, [])
        self._revivals = Restarts(site, [], "-revive")

    def edits(
        self, hosts: Sequence[str], components: Sequence[str], reviving: bool = False
    ) -> Batch:
        """Either those of the revival, or the others."""
        found: dict[str, list[Edit]] = {}
        for host in hosts:
            own = self._renewals[host]
            revived = own.revived(self._site.layout.offline)
            for component in components:
                if component in own.edits and (component in revived) == reviving:
                    found.setdefault(host, []).append(own.edits[component])
        return found

    def _restart(
        self, among: Sequence[str], components: Sequence[str], reviving: bool = False
    ) -> Iterator[Step]:
        if not (batch := self.edits(among, components, reviving)):
            return
        site = self._site
        step = (self._revivals if reviving else self._restarts).of(batch)
        if reviving:
            step = replace(step, guard=Guard.OFFLINE, checked=False, drain=())
        hosts = [
            host
            for host, edits in batch.items()
            if self._renewals[host].needs_pair and any(e.component == KUBELET for e in edits)
        ]
        if hosts and (host := _signing_host(site)):
            yield SignKubelets(host, signer(site.cluster, site.members[host]), hosts, step)
        yield step

    def files(self) -> Iterator[Step]:
        site = self._site
        requests = {
            host: actions.RenewFiles(signer(site.cluster, renewal.member), renewal.files)
            for host, renewal in self._renewals.items()
            if renewal.files
        }
        if requests:
            yield RenewFiles(requests, Guard.OFFLINE if site.layout.offline else Guard.LOCK)
        if site.layout.leader in requests:
            yield FetchKubeconfig(site.layout.leader, site.layout.kubeconfig)
        else:
            yield from plans.kubeconfig(site)

    def revival(self) -> Iterator[Step]:
        """The workers come first: a controller manager evicts the pods of nodes that stay silent."""
        site = self._site
        planes = [host for host in self.down if host in site.control_plane]
        workers = [host for host in self.down if host not in planes]
        for start in range(0, len(workers), _AT_ONCE):
            yield from self._restart(workers[start : start + _AT_ONCE], [KUBELET], reviving=True)
        # With no API they go side by side, since no member of etcd is ready without the others.
        for hosts in [planes] if site.layout.offline else [[host] for host in planes]:
            yield from self._restart(hosts, (ETCD, API_SERVER, KUBELET), reviving=True)
            yield from self._restart(hosts, _FOLLOWERS, reviving=True)

    def renewals(self, hosts: list[str]) -> Iterator[Step]:
        site = self._site
        if self.edits(hosts, [ETCD]):
            yield from snapshot(site.leader.host)
        for batch in in_turn(site, hosts):
            for components in ((ETCD,), (API_SERVER,), (*_FOLLOWERS, KUBELET)):
                yield from self._restart(batch, components)


def _proof(site: Site) -> Step:
    served = {}
    for host in site.layout.selected:
        member = site.members[host]
        pods = (listeners(member, c) for c in (API_SERVER, ETCD) if c in member.facts.files.texts)
        served[host] = [*(one for own in pods for one in own), *_kubelet_listeners(site, member)]
    return ShowServed({host: own for host, own in served.items() if own})


def _left_for_later(hosts: list[str]) -> Finding:
    message = f"With no API, only what has expired restarts. The rest waits, on {listing(hosts)}."
    return Finding(certificates.CODE, WARNING, "cluster", message, "run certificates again")


def plan(site: Site, hosts: Asker) -> Plan:
    layout = site.layout
    out = list(layout.findings)
    members = {host: site.members[host] for host in layout.selected if host in site.members}
    reviving = layout.offline and any(certificates.expired(m.facts) for m in members.values())
    if not reviving and (unusable := list(plans.unusable(site))):
        return Plan(PLAYBOOK, findings=[*out, *unusable])
    renewals = {host: _renewal(site, member, out) for host, member in members.items()}
    steps = _Steps(site, renewals)
    rest = list(steps.edits(list(renewals), _ALL))
    if reviving and rest:
        out.append(_left_for_later(rest))
        rest = []
    revival = list(steps.revival())
    out += lock_holder.refusals(site.overview.lock)
    out += safety.refusals(site, steps.edits(rest, _ALL), steps.down)
    procedures = [
        Procedure([*plans.adopt(site), *steps.files()]),
        Procedure(revival, _ADVICE),
        *roll(site, list(steps.renewals(rest)), advice=_ADVICE, down=steps.down),
        Procedure([*signing.steps(site, out), _proof(site), plans.last_check(site)]),
        Procedure(list(maintenance.note_renewal(site))),
    ]
    return checks.of_present_files(site, hosts, plans.plan(PLAYBOOK, site, procedures, out))
