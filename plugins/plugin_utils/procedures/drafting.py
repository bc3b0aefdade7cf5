"""What the plans of all playbooks that begin with the role preflight share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...module_utils.apply.guards import Leader
from ...module_utils.files import digest
from ...module_utils.findings import Finding
from ...module_utils.kube.lock import Claim
from ...module_utils.kube.streams import url_of
from ...module_utils.messages import Request
from ...module_utils.observe.overview import Overview
from ...module_utils.observe.survey import Generate
from ...module_utils.serving import Rehearse
from ..compare import health, settings
from ..compare.model import Member
from ..compare.site import Site
from ..model.config import API_SERVER, ARGS
from ..model.located import Place
from ..preflight import certificates
from ..run import holder
from ..run.health_check import HealthCheck
from ..run.plan import Guard, Plan, Procedure, Step
from ..run.state import Verification
from ..steps import membership
from ..steps.cluster import ReleaseLeftLock
from ..steps.etcd_alarm import ClearAlarm
from ..steps.kubeconfig import FetchKubeconfig
from ..steps.verify import TakeToken, Verify, judge
from . import pod_network

Questions = Mapping[str, Sequence[Request[Any]]]


@dataclass(frozen=True)
class Draft:
    """A plan, or the questions that hosts must answer before there can be one."""

    plan: Plan
    surveys: Mapping[str, Generate] = field(default_factory=dict)
    rehearsals: Mapping[str, Rehearse] = field(default_factory=dict)
    # The last check on the facts as they are, if no step is to restart or join anything.
    verification: Verification | None = None
    # By host. The next draft finds the answers in its Site.
    questions: Questions = field(default_factory=dict)

    @property
    def asked(self) -> list[str]:
        return list(dict.fromkeys([*self.surveys, *self.questions]))


def _server(member: Member) -> str:
    """Where the API server listens now."""
    flags = settings.of_pod(API_SERVER, member.facts.files.texts.get(API_SERVER, ""))
    address, port = (
        flags.get((ARGS, API_SERVER, name), [None])[-1]
        for name in ("advertise-address", "secure-port")
    )
    return url_of("https", address or member.identity.address or "", port or 6443)


def adopt(site: Site) -> Iterator[Step]:
    found = {name: site.facts[name].membership for name in site.layout.adopted}
    if found:
        yield membership.Adopt(
            {name: replace(has.record, joined=True, ca=has.ca) for name, has in found.items()}
        )


def kubeconfig(site: Site) -> Iterator[Step]:
    path = Path(site.layout.kubeconfig)
    private = path.is_file() and path.stat().st_mode & 0o777 == 0o600
    current = (
        private and digest(path.read_text(errors="surrogateescape")) == site.leader.facts.kubeconfig
    )
    if site.layout.creating or not current:
        yield FetchKubeconfig(site.layout.leader, str(path))


def servers(site: Site) -> dict[str, str]:
    """Each API server's URL, by its node's name."""
    members = (site.members[name] for name in site.control_plane)
    return {member.identity.name: _server(member) for member in members}


def no_api(site: Site, fix: str) -> Finding:
    message = f"The cluster's API cannot be read from {site.layout.leader}"
    if expired := certificates.expired(site.leader.facts):
        day = min(held.certificate.ends for held in expired)
        message += f", whose certificates expired on {day:%Y-%m-%d}."
        fix = f"{certificates.RENEW}, which needs no API"
    else:
        message += f": {site.overview.error}"
    return Place().error("cluster-unhealthy", API_SERVER, message, fix)


def unusable(site: Site) -> Iterator[Finding]:
    """For a playbook that needs a cluster that runs."""
    layout = site.layout
    if layout.creating or layout.leader not in layout.nodes:
        message = "No host of this run is in a cluster whose control plane answers."
        yield Place().error("change-refused", "cluster", message, "run site first")
    elif layout.offline:
        fix = "get the control plane running. site does that if one of its changes has stopped it"
        yield no_api(site, fix)


def last_check(site: Site) -> Step:
    members = {name: site.as_member(name) for name in site.layout.selected}
    return Verify(members, site.leader.host["timeout"])


def verification(site: Site, made: Plan, version: str = "") -> Verification | None:
    """The last check on the facts as they are, unless the plan will outdate them."""
    if any(summary.major for summary in made.summaries):
        return None
    members = [site.members[name] for name in site.layout.selected]
    found = judge(members, site.overview, version=version)
    found.findings.extend(pod_network.findings(site))
    return found


def _with_token(site: Site, procedures: Iterable[Procedure]) -> list[Procedure]:
    """Any restart of an API server may put an edit into effect that cuts pods off."""
    found = [procedure for procedure in procedures if procedure.steps]
    steps = [step for procedure in found for step in procedure.steps]
    restarts = any(API_SERVER in own.restarts for step in steps if (own := step.describe()))
    proved = any(isinstance(step, Verify) for step in steps) and not site.layout.offline
    return [Procedure([TakeToken()]), *found] if restarts and proved else found


def _refused_by_alarms(playbook: str, site: Site, steps: Sequence[Step]) -> list[Finding]:
    """Refuse a plan that must write to an etcd that takes no writes, unless it first mends that."""
    etcd = site.overview.etcd
    writes = any(step.guard is not Guard.OFFLINE for step in steps)
    mends = playbook == "restore" or any(isinstance(step, ClearAlarm) for step in steps)
    return [health.alarm(name, etcd.stacked) for name in etcd.alarms if writes and not mends]


def lock_seconds(site: Site) -> int:
    """A job waits for its components, and then for those that exit with the API server."""
    own = site.leader.host
    return int(2 * own["timeout"] + own["settle_seconds"] + 60)


def left_lock(overview: Overview, procedures: Sequence[Procedure]) -> Iterator[Procedure]:
    """Release the lock of a run that has ended, unless these procedures take it over anyway."""
    steps = (step for procedure in procedures for step in procedure.steps)
    is_left = holder.is_gone(overview.lock.holder) and not overview.etcd.alarms
    if is_left and all(step.guard is Guard.OFFLINE for step in steps):
        yield Procedure([ReleaseLeftLock()])


def plan(
    playbook: str,
    site: Site,
    procedures: Iterable[Procedure],
    out: list[Finding],
    claim: Claim | None = None,
) -> Plan:
    layout, own = site.layout, site.leader.host
    timeout, settle, command = own["timeout"], own["settle_seconds"], own["health_check"]
    claim = claim or Claim(holder.name(), site.overview.lock.version, lock_seconds(site))
    planned = _with_token(site, procedures)
    # These two must work on a cluster that takes no writes.
    if playbook not in ("backup", "restore"):
        planned = [*left_lock(site.overview, planned), *planned]
    out += _refused_by_alarms(playbook, site, [step for one in planned for step in one.steps])
    return Plan(
        playbook,
        planned,
        out,
        layout.leader,
        Leader(site.leader.identity.name, servers(site), claim, timeout, settle, own["allow"]),
        {name: layout.nodes[name].identity.name for name in (layout.leader, *layout.selected)},
        HealthCheck(command, layout.kubeconfig, settle, timeout) if command else None,
    )
