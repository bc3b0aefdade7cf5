"""The plan of `reboot`: each control-plane node alone, then the workers in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....module_utils.features.reboot import Maintain, ProveBoot, ReadBoot
from ....module_utils.findings import ERROR, WARNING, Finding
from ....module_utils.kube.configmaps import PROXY
from ...cluster import stale
from ...cluster.model import Edit, Member
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Guard, Plan, Procedure, Summary
from ...model.config import KUBELET
from ...model.located import listing
from ...render import containerd
from ...rolling import checks, jobs, plans, safety
from ...rolling.resume import Resumption, Turn
from ...rolling.roll import in_turn, roll
from ...rolling.steps import snapshot
from ..preparation import planner as preparation
from .steps import RebootBatch, Rebooting

PLAYBOOK = "reboot"
_ADVICE = "mend the cause, and run the same reboot again to finish"
_HOST = "host"
_LOCAL = ("local", "ansible.builtin.local")


def _unprepared(preparations: Sequence[Summary]) -> Iterator[Finding]:
    """From the kernel module's check mode: a node must not find out at its boot."""
    for summary in preparations:
        settings = listing(change.setting for change in summary.changes)
        message = f"{listing(summary.hosts)} would not come back with the inventory's kernel settings: {settings}."
        yield Finding("change-refused", ERROR, "kernel", message, "run the kernel playbook first")


def _refusals(member: Member) -> Iterator[Finding]:
    host = member.host
    if host.raw.connection in _LOCAL:
        message = "The host is the controller itself."
        fix = "run reboot from another machine"
        yield Finding("change-refused", ERROR, "controller", message, fix, host=host.name)
    for instance in map(member.process, member.components):
        if not instance.error:
            yield from (
                replace(f, fix="run site first") for f in stale.gate_findings(member, instance)
            )


def _rebooting(site: Site, member: Member, edits: list[Edit]) -> Rebooting:
    host = member.host
    minor = site.cluster.version.minor
    watches = jobs.job(site.cluster, member, edits, "").job.watches
    accepted = {
        entry.partition(":")[2] for entry in host.settings.allow if entry.startswith("drift:")
    }
    sysctls = host.kernel.as_arguments()["sysctls"]
    proxy = containerd.proxy_environment(site.cluster, host)
    command = host.settings.maintenance_command
    node = site.node_of(host.name)
    return Rebooting(
        Maintain(command, proxy, host.settings.reboot_timeout) if command else None,
        host.settings.reboot == "always",
        host.settings.reboot_timeout,
        ProveBoot(
            {key: value for key, value in sysctls.items() if key not in accepted},
            list(host.kernel.modules),
            # While a host boots, its components may exit for lack of each other.
            [replace(watch, bystander=True) for watch in watches],
            0,
            host.settings.timeout,
            host.settings.settle_seconds,
        ),
        jobs.wanted_gates(minor, next(edit for edit in edits if edit.component == KUBELET)),
        bool(node and node.ready),
    )


def _turns(site: Site, edits: safety.Edits) -> Iterator[Turn]:
    if edits.keys() & set(site.control_plane):
        yield from map(Turn, snapshot(site.leader.host))
    for batch in in_turn(site, edits):
        nodes = {host: _rebooting(site, site.members[host], edits[host]) for host in batch}
        longest = max(2 * node.patience + node.proof.timeout for node in nodes.values())
        guard = Guard.HEALTHY if batch[0] in site.control_plane else Guard.LOCK
        step = RebootBatch(nodes, batch, guard, lock_seconds=longest + 60)
        yield Turn(step, dict.fromkeys(batch, (_HOST,)))


def _cannot_tell(host: str) -> Finding:
    message = "Nothing on the host says whether it needs a reboot, so it gets one."
    fix = "install unattended-upgrades, or with dnf, dnf-utils"
    return Finding("unverified", WARNING, "reboot", message, fix, host=host)


def _due(site: Site, hosts: Asker, earlier: Resumption, out: list[Finding]) -> list[Member]:
    """Return the nodes to drain. Whether a maintenance command needs a reboot shows only afterwards."""
    selected = [site.hosts[name] for name in site.layout.selected]
    done = [host.name for host in selected if earlier.is_done(host.name, _HOST)]
    unsure = [host.name for host in selected if host.settings.reboot != "always"]
    boots = hosts.ask_each(dict.fromkeys([*done, *unsure], ReadBoot(ask_if_due=True)))
    passed_over = [name for name in done if not boots[name].due]
    out += earlier.findings(passed_over)
    due = []
    for host in (host for host in selected if host.name not in passed_over):
        needs_reboot = host.settings.reboot == "always" or boots[host.name].due
        if needs_reboot is None:
            out.append(_cannot_tell(host.name))
        if needs_reboot is not False or host.settings.maintenance_command:
            due.append(site.members[host.name])
    return due


def _task(site: Site) -> str:
    selected = (site.hosts[name] for name in site.layout.selected)
    settings = [
        (h.settings.reboot, h.settings.maintenance_command, h.kernel.as_arguments())
        for h in selected
    ]
    return f"{PLAYBOOK} {settings}"


def plan(site: Site, hosts: Asker) -> Plan:
    out = list(site.layout.findings)
    if unusable := list(plans.unusable(site)):
        return Plan(PLAYBOOK, findings=[*out, *unusable])
    earlier = Resumption(site, hosts, _task(site))
    due = _due(site, hosts, earlier, out)
    proxy_config = site.overview.configmaps.texts.get(PROXY)
    edits = {
        member.host.name: [jobs.unchanged(member, name, proxy_config) for name in member.components]
        for member in due
    }
    out += [*lock_holder.refusals(site.overview.lock), *safety.refusals(site, edits, ())]
    out += [finding for member in due for finding in _refusals(member)]
    out += _unprepared(preparation.dry_runs(site, hosts, ["kernel"], site.layout.selected))
    steps = list(earlier.bookmarked(list(_turns(site, edits))))
    procedures = [
        Procedure([*plans.adopt(site), *plans.kubeconfig(site)]),
        *roll(site, steps, advice=_ADVICE),
        Procedure([plans.last_check(site)]),
    ]
    made = plans.judged_as_it_is(site, plans.plan(PLAYBOOK, site, procedures, out))
    return checks.of_present_files(site, hosts, made, edits, proxy_config)
