"""What the plans for a running cluster share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...module_utils.apply.guards import Leader
from ...module_utils.files import digest
from ...module_utils.findings import Finding
from ...module_utils.kube.lock import Claim
from ...module_utils.kube.streams import url_of
from ...module_utils.observe.membership import MEMBER
from ...module_utils.observe.overview import Overview
from ..cluster import certificates, health, settings
from ..cluster import layout as layouts
from ..cluster.model import Member
from ..cluster.site import Site
from ..engine import lock_holder
from ..engine.health_check import HealthCheck
from ..engine.plan import Guard, Plan, Procedure, Step
from ..model.config import API_SERVER, ARGS
from ..model.located import Place
from .controller_kubeconfig import FetchKubeconfig
from .last_check import TakeToken, Verify, judge
from .steps import Adopt, ReleaseLeftLock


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
        yield Adopt(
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
    if set(site.play.hosts) <= set(site.play.away):
        message = "Every host of this run is in maintenance."
        fix = "widen --limit, or take lockstep_in_maintenance off and run site"
        yield Place().error("change-refused", "maintenance", message, fix)
    elif layout.creating or layout.leader not in layout.nodes:
        message = "No host of this run is in a cluster whose control plane answers."
        yield Place().error("change-refused", "cluster", message, "run site first")
    elif layout.offline:
        fix = "get the control plane running. site does that if one of its changes has stopped it"
        yield no_api(site, fix)


def last_check(site: Site) -> Step:
    members = {name: site.as_member(name) for name in site.layout.selected}
    return Verify(members, site.leader.host.settings.timeout)


def _with_token(site: Site, procedures: Iterable[Procedure]) -> list[Procedure]:
    """Any restart of an API server may put an edit into effect that cuts pods off."""
    found = [procedure for procedure in procedures if procedure.steps]
    steps = [step for procedure in found for step in procedure.steps]
    restarts = any(API_SERVER in own.restarts for step in steps if (own := step.describe()))
    proved = any(isinstance(step, Verify) for step in steps) and not site.layout.offline
    return [Procedure([TakeToken()]), *found] if restarts and proved else found


def _refused_by_alarms(site: Site, procedures: Sequence[Procedure]) -> list[Finding]:
    """Refuse a plan that must write to an etcd that takes no writes, unless it first mends that."""
    etcd = site.overview.etcd
    steps = [step for procedure in procedures for step in procedure.steps]
    if all(step.guard is Guard.OFFLINE for step in steps) or any(s.clears_alarms for s in steps):
        return []
    return [health.alarm(name, etcd.stacked) for name in etcd.alarms]


def lock_seconds(site: Site) -> int:
    """A job waits for its components, and then for those that exit with the API server."""
    own = site.leader.host
    return int(2 * own.settings.timeout + own.settings.settle_seconds + 60)


def left_lock(overview: Overview, procedures: Sequence[Procedure]) -> Iterator[Procedure]:
    """Release the lock of a run that has ended, unless these procedures take it over anyway."""
    steps = (step for procedure in procedures for step in procedure.steps)
    is_left = lock_holder.is_gone(overview.lock.holder) and not overview.etcd.alarms
    if is_left and all(step.guard is Guard.OFFLINE for step in steps):
        yield Procedure([ReleaseLeftLock()])


def plan(
    playbook: str,
    site: Site,
    procedures: Iterable[Procedure],
    out: list[Finding],
    claim: Claim | None = None,
    needs_writes: bool = True,
) -> Plan:
    """Return the plan of these procedures. Making them may add to the findings in `out`.

    Without `needs_writes`, it also runs on a cluster whose etcd takes none.
    """
    layout = site.layout
    own = site.leader.host
    timeout = own.settings.timeout
    settle = own.settings.settle_seconds
    command = own.settings.health_check
    claim = claim or Claim(lock_holder.name(), site.overview.lock.version, lock_seconds(site))
    planned = _with_token(site, procedures)
    if needs_writes:
        planned = [*left_lock(site.overview, planned), *planned]
        out += _refused_by_alarms(site, planned)
    return Plan(
        playbook,
        planned,
        out,
        layout.leader,
        Leader(
            site.leader.identity.name,
            servers(site),
            claim,
            timeout,
            settle,
            own.settings.allow,
            sorted(site.absent),
        ),
        {name: layout.nodes[name].identity.name for name in (layout.leader, *layout.selected)},
        HealthCheck(command, layout.kubeconfig, settle, timeout) if command else None,
    )


def judged_as_it_is(site: Site, made: Plan, version: str = "") -> Plan:
    """Return the plan with the last check on the present facts, unless its steps will outdate them."""
    if any(summary.major for summary in made.summaries):
        return made
    members = [site.members[name] for name in site.layout.selected]
    return replace(made, verification=judge(members, site.overview, version=version))


def of_members(site: Site, any_version: bool = False) -> Site:
    """Lay the site out with only the hosts that have joined."""
    members = {name: own for name, own in site.facts.items() if own.membership.state == MEMBER}
    layout = layouts.make(site.cluster, site.hosts, members, site.selected, any_version)
    message = "The host has not joined the cluster, so this run leaves it out."
    left_out = Place().warning("unverified", "host", message, "run site")
    strangers = [name for name in site.selected if name in site.facts and name not in members]
    layout.findings += [replace(left_out, host=name) for name in strangers]
    return replace(site, layout=layout)


def of_members_at_any_version(site: Site) -> Site:
    """For a playbook that must work on a cluster that is between two versions."""
    return of_members(site, any_version=True)
