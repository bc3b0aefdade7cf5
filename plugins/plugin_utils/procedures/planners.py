"""Which plan each playbook has, of those that begin with the role preflight."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.apply import supplies
from ...module_utils.findings import refuse_errors
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import MEMBER
from ...module_utils.observe.obstacles import ForecastDrains
from ..compare import before_restart, disruptions
from ..compare.site import Site
from ..inventory.model import Cluster, Host
from ..model.config import CONTROL_PLANE
from ..model.located import Place, listing
from ..preflight import layout
from ..preflight.backups import Opened
from ..steps import jobs
from . import (
    backup,
    certificates,
    drafting,
    drains,
    prepare,
    reboot,
    restart,
    restore,
    site,
    upgrade,
)
from .drafting import Draft


class Planner(NamedTuple):
    draft: Callable[[Site], Draft]
    # The modules that run in check mode first, for the plan.
    tries: Sequence[str] = ()
    # Whether it needs what the kubelets and the API say of the settings.
    inspects: bool = True


def _with_files_checked(draft: Callable[[Site], Draft]) -> Callable[[Site], Draft]:
    """For a playbook that restarts components with the files that they have, whoever has edited those."""

    def checked(site: Site) -> Draft:
        made = draft(site)
        hosts = {host: None for step in made.plan.summaries if step.major for host in step.hosts}
        members = {host: site.members[host] for host in hosts if host in site.members}
        rehearsals = dict(made.rehearsals)
        for host, member in members.items():
            edited = [c for c in CONTROL_PLANE if member.process(c).newer_files]
            if edited and host not in rehearsals:
                edits = [jobs.unchanged(member, component, None) for component in edited]
                rehearsals[host] = jobs.rehearsal(member, edits, None)
        findings = [*made.plan.findings, *before_restart.as_they_are(site, members)]
        findings += disruptions.unreached(site)
        findings += disruptions.of_restarts(site, made.plan.summaries, {})
        return replace(made, plan=replace(made.plan, findings=findings), rehearsals=rehearsals)

    return checked


def _with_drains_checked(
    draft: Callable[[Site], Draft], always: bool = False, code: str = drains.BLOCKED
) -> Callable[[Site], Draft]:
    """For a playbook that drains `always`, or with lockstep_drain."""

    def checked(site: Site) -> Draft:
        made = draft(site)
        if any(drafting.unusable(site)) or not (always or site.leader.host["drain"]):
            return made
        leader = site.leader.host
        selected = (host for host in site.layout.selected if host in site.members)
        nodes = {host: site.members[host].identity.name for host in selected}
        if ForecastDrains in site.answers.get(leader.name, {}):
            return replace(made, plan=drains.checked(made.plan, leader, nodes, site.answers))
        # Which nodes are drained may depend on the answers to the draft's own questions.
        asked = drains.questions(leader, nodes, nodes, code, for_good=False)
        for host, requests in made.questions.items():
            asked.setdefault(host, []).extend(requests)
        return replace(made, questions=asked)

    return checked


BY_PLAYBOOK = {
    site.PLAYBOOK: Planner(_with_drains_checked(site.draft), tuple(prepare.KINDS)),
    upgrade.PLAYBOOK: Planner(
        _with_drains_checked(_with_files_checked(upgrade.draft), always=True, code=supplies.CODE),
        ("kubeadm_config",),
    ),
    restart.PLAYBOOK: Planner(_with_drains_checked(_with_files_checked(restart.draft))),
    reboot.PLAYBOOK: Planner(
        _with_drains_checked(_with_files_checked(reboot.draft), always=True), ("kernel",)
    ),
    certificates.PLAYBOOK: Planner(_with_drains_checked(_with_files_checked(certificates.draft))),
    backup.PLAYBOOK: Planner(backup.draft, inspects=False),
    restore.PLAYBOOK: Planner(restore.draft, tuple(prepare.KINDS), inspects=False),
}
# They must work on a cluster that is between two versions.
_FOR_ANY_VERSION = (upgrade.PLAYBOOK, certificates.PLAYBOOK, backup.PLAYBOOK)


def lay_out(
    playbook: str,
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Mapping[str, NodeFacts],
    selected: Collection[str],
    archive: Opened | None = None,
) -> layout.Layout:
    """Only `site` and `restore` have any business with a host that has not joined."""
    if archive:
        return restore.refusals.lay_out(archive, cluster, hosts, facts, selected)
    if cut_off := [name for name, own in facts.items() if own.membership.restoring]:
        message = (
            f"A restore was cut off, and has left the control plane stopped on {listing(cut_off)}."
        )
        fix = "run the playbook lockstep.kubeadm.restore again. A host that was fresh can also leave the inventory"
        refuse_errors([Place().error("restore-unfinished", "cluster", message, fix)])
    if playbook == site.PLAYBOOK:
        return layout.make(cluster, hosts, facts, selected)
    members = {name: own for name, own in facts.items() if own.membership.state == MEMBER}
    made = layout.make(cluster, hosts, members, selected, any_version=playbook in _FOR_ANY_VERSION)
    message = "The host has not joined the cluster, so this run leaves it out."
    left_out = Place().warning("unverified", "host", message, "run site")
    made.findings += [
        replace(left_out, host=n) for n in facts if n in selected and n not in members
    ]
    return made
