"""The plan of `reboot`: each control-plane node alone, then the workers in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...module_utils.apply.reboot import Maintain, ProveBoot, ReadBoot
from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.kube.configmaps import PROXY
from ..compare import stale
from ..compare.model import Edit, Member
from ..compare.site import Site
from ..model.config import KUBELET
from ..model.located import listing
from ..render import containerd
from ..run import holder
from ..run.plan import Guard, Plan, Procedure, Step, Summary
from ..steps import jobs
from ..steps.cluster import snapshot
from ..steps.reboot import RebootBatch, Rebooting
from . import drafting, order, reconfigure, safety
from .drafting import Draft

PLAYBOOK = "reboot"
_ADVICE = "mend the cause, and run reboot again with --limit for the nodes that remain"
_LOCAL = ("local", "ansible.builtin.local")


def unprepared(preparations: Sequence[Summary]) -> Iterator[Finding]:
    """From the kernel module's check mode: a node must not find out at its boot."""
    for summary in preparations:
        settings = listing(change.setting for change in summary.changes)
        message = f"{listing(summary.hosts)} would not come back with the inventory's kernel settings: {settings}."
        yield Finding("change-refused", ERROR, "kernel", message, "run the kernel playbook first")


def _refusals(member: Member) -> Iterator[Finding]:
    host = member.host
    if host.raw.connection in _LOCAL:
        message, fix = "The host is the controller itself.", "run reboot from another machine"
        yield Finding("change-refused", ERROR, "controller", message, fix, host=host.name)
    for instance in map(member.process, member.components):
        if not instance.error:
            yield from (
                replace(f, fix="run site first") for f in stale.gate_findings(member, instance)
            )


def _rebooting(site: Site, member: Member, edits: list[Edit]) -> Rebooting:
    host, minor = member.host, site.cluster.version.minor
    watches = jobs.job(site.cluster, member, edits, "").job.watches
    accepted = {entry.partition(":")[2] for entry in host["allow"] if entry.startswith("drift:")}
    sysctls = host.kernel.as_arguments()["sysctls"]
    proxy, command = containerd.proxy_environment(site.cluster, host), host["maintenance_command"]
    node = site.node_of(host.name)
    return Rebooting(
        Maintain(command, proxy, host["reboot_timeout"]) if command else None,
        host["reboot"] == "always",
        host["reboot_timeout"],
        ProveBoot(
            {key: value for key, value in sysctls.items() if key not in accepted},
            list(host.kernel.modules),
            # While a host boots, its components may exit for lack of each other.
            [replace(watch, bystander=True) for watch in watches],
            0,
            host["timeout"],
            host["settle_seconds"],
        ),
        jobs.wanted_gates(minor, next(edit for edit in edits if edit.component == KUBELET)),
        bool(node and node.ready),
    )


def _roll(site: Site, edits: safety.Edits) -> Iterator[Step]:
    own = site.leader.host
    if edits.keys() & set(site.control_plane):
        yield from snapshot(own)
    for hosts in order.in_turn(list(edits), site.control_plane, own["batch_size"]):
        nodes = {host: _rebooting(site, site.members[host], edits[host]) for host in hosts}
        longest = max(2 * node.patience + node.proof.timeout for node in nodes.values())
        guard = Guard.WHOLE if hosts[0] in site.control_plane else Guard.LOCK
        yield RebootBatch(nodes, hosts, guard, lock_seconds=longest + 60)


def _questions(site: Site) -> drafting.Questions:
    unsure = (host for host in site.layout.selected if site.hosts[host]["reboot"] != "always")
    return {host: [ReadBoot(ask_if_due=True)] for host in unsure}


def _is_due(site: Site, member: Member) -> bool:
    """Whether a maintenance command makes a reboot necessary shows only afterwards."""
    host = member.host
    sure = host["reboot"] == "always" or host["maintenance_command"]
    return bool(sure) or site.answer(host.name, ReadBoot).due is not False


def _cannot_tell(site: Site, member: Member) -> Iterator[Finding]:
    host = member.host
    if host["reboot"] != "always" and site.answer(host.name, ReadBoot).due is None:
        message = "Nothing on the host says whether it needs a reboot, so it gets one."
        fix = "install unattended-upgrades, or with dnf, dnf-utils"
        yield Finding("unverified", WARNING, "reboot", message, fix, host=host.name)


def draft(site: Site) -> Draft:
    out = list(site.layout.findings)
    if unusable := list(drafting.unusable(site)):
        return Draft(Plan(PLAYBOOK, findings=[*out, *unusable]))
    if not site.answers and (questions := _questions(site)):
        return Draft(Plan(PLAYBOOK), questions=questions)
    due = [m for m in map(site.members.__getitem__, site.layout.selected) if _is_due(site, m)]
    proxy = site.overview.configmaps.texts.get(PROXY)
    edits = {m.host.name: [jobs.unchanged(m, name, proxy) for name in m.components] for m in due}
    out += [finding for member in due for finding in _cannot_tell(site, member)]
    out += [*holder.refusals(site.overview.lock), *safety.refusals(site, edits, ())]
    out += [finding for member in due for finding in _refusals(member)]
    procedures = [
        Procedure([*drafting.adopt(site), *drafting.kubeconfig(site)]),
        Procedure(list(reconfigure.after_earlier_drains(site, (), wait=True))),
        Procedure(list(_roll(site, edits)), _ADVICE),
        Procedure([drafting.last_check(site)]),
    ]
    made = drafting.plan(PLAYBOOK, site, procedures, out)
    rehearsals = {h: jobs.rehearsal(site.members[h], own, proxy) for h, own in edits.items()}
    return Draft(made, rehearsals=rehearsals, verification=drafting.verification(site, made))
