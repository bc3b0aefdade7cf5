"""The plan of `defragment`: one member at a time and the leader last, and then the NOSPACE alarm."""

from collections.abc import Iterator, Mapping

from ....module_utils.apply.guards import SaveSnapshot
from ....module_utils.features.etcd import EtcdSpace, ReadEtcdSpace
from ....module_utils.findings import Finding, errors
from ....module_utils.kube.etcd import NOSPACE, Space
from ....module_utils.observe.observed import ETCD
from ...cluster import health
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Guard, Plan, Procedure, Step
from ...kubernetes.version import Version, parse_version
from ...model.located import Place
from ...rolling import plans
from ...rolling.steps import snapshot
from .steps import ClearAlarm, Defragment, ProveWrite, SnapshotWithoutLock

PLAYBOOK = "defragment"
_ADVICE = "mend the cause, and run defragment again"
_WAIT = "wait for it if an earlier run is defragmenting it, or else get it running, and run again"
_WORTH_A_PAUSE = 200 << 20
# An earlier 3.5 can lose data if it ends while it defragments.
_FIRST_SAFE = Version((3, 5), 6)


def _least_gain(space: Space) -> int:
    """Return how many bytes a member must get back for its pause to pay."""
    if space.size >= health.NEARLY_FULL * space.quota:
        return space.quota // 100
    return min(_WORTH_A_PAUSE, space.quota // 10)


def _refusals(found: EtcdSpace) -> Iterator[Finding]:
    if found.state.fault:
        yield Place().error(
            health.UNHEALTHY, ETCD, f"etcd cannot be read: {found.state.fault}", _WAIT
        )
        return
    if not found.state.stacked:
        message = "etcd is external, so Lockstep knows neither its hosts nor the room on them."
        yield Place().error("change-refused", ETCD, message, health.BY_HAND)
        return
    for alarm in set(found.state.alarms) - {NOSPACE}:
        yield health.alarm(alarm, stacked=True)
    for member in found.state.members:
        if member.fault:
            message = (
                f"etcd's member {member.name} is not well, so no other may pause: {member.fault}"
            )
            yield Place().error(health.UNHEALTHY, member.name, message, _WAIT)
    for name, space in found.spaces.items():
        version = parse_version(space.version)
        if version and version.minor == _FIRST_SAFE.minor and version.rank < _FIRST_SAFE.rank:
            message = f"{name} runs etcd {version}, which can lose data while it defragments."
            fix = (
                f"set etcd.local.imageTag in lockstep_cluster_configuration to {_FIRST_SAFE}-0 or "
                "later, and run upgrade"
            )
            yield Place().error("change-refused", ETCD, message, fix)


def _of_selected(site: Site, found: EtcdSpace) -> dict[str, Space]:
    """Return the space of the run's members, by host, with the leader last."""
    names = {host: site.members[host].identity.name for host in site.layout.selected}
    spaces = {host: found.spaces[name] for host, name in names.items() if name in found.spaces}
    return dict(sorted(spaces.items(), key=lambda entry: entry[1].leads))


def _while_healthy(site: Site, spaces: Mapping[str, Space]) -> Iterator[Step]:
    """How much is unused shows only after the compaction. A small file cannot pay in any case."""
    due = {host: space for host, space in spaces.items() if space.size > _least_gain(space)}
    if due:
        yield from snapshot(site.leader.host)
    revision = min((space.revision for space in due.values()), default=0)
    for host, space in due.items():
        yield Defragment(host, space, revision, _least_gain(space), Guard.HEALTHY)


def _while_full(site: Site, spaces: Mapping[str, Space]) -> Iterator[Step]:
    leader = site.leader.host
    if leader.settings.etcd_snapshots:
        yield SnapshotWithoutLock(leader.name, SaveSnapshot(leader.settings.etcd_snapshots))
    revision = min((space.revision for space in spaces.values()), default=0)
    for host, space in spaces.items():
        yield Defragment(host, space, revision, 0, Guard.OFFLINE)
    yield ClearAlarm(leader.name)
    if not site.layout.offline:
        yield ProveWrite()


def _outage(host: str) -> Finding:
    message = f"{host} has etcd's only member, so the API waits while that is defragmented. Running pods go on."
    return Place().warning("outage", ETCD, message, "add control-plane nodes, to take them in turn")


def plan(site: Site, hosts: Asker) -> Plan:
    layout = site.layout
    out = list(layout.findings)
    if layout.creating or layout.leader not in layout.nodes:
        return Plan(PLAYBOOK, findings=[*out, *plans.unusable(site)])
    found = hosts.ask(layout.leader, ReadEtcdSpace())
    is_full = NOSPACE in found.state.alarms or any(
        space.size >= space.quota for space in found.spaces.values()
    )
    out += _refusals(found)
    out += lock_holder.refusals(site.overview.lock)
    if not is_full:
        out += plans.unusable(site)
    if errors(out):
        return Plan(PLAYBOOK, findings=out)

    spaces = _of_selected(site, found)
    steps = list(_while_full(site, spaces) if is_full else _while_healthy(site, spaces))
    if steps and len(found.spaces) == 1:
        out.append(_outage(layout.leader))
    # The alarm's refusal names its own ways out.
    procedures = [Procedure(steps, "" if is_full else _ADVICE)]
    return plans.plan(PLAYBOOK, site, procedures, out)
