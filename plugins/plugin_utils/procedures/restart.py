"""The plan of `restart`: the named components, with the settings that their files have."""

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.findings import Finding
from ...module_utils.kube.configmaps import PROXY
from ...module_utils.observe.observed import ETCD
from ..compare.model import Edit, Member
from ..compare.site import Site
from ..model.located import listing
from ..run import holder
from ..run.plan import Plan, Procedure, Step
from ..steps import jobs
from ..steps.cluster import snapshot
from . import drafting, order, reconfigure, safety
from .drafting import Draft

PLAYBOOK = "restart"
_ADVICE = "mend the cause, and run restart again with --limit for the nodes that remain"


def _edits(site: Site, member: Member) -> list[Edit]:
    proxy, found = site.overview.configmaps.texts.get(PROXY), []
    for component in (name for name in member.components if name in member.host["restart"]):
        edit = jobs.unchanged(member, component, proxy, "it was asked for")
        found.append(replace(edit, on_request=True))
    return found


def _nothing_named(site: Site, edits: safety.Edits) -> Iterator[Finding]:
    own = site.leader.host
    present = {edit.component for found in edits.values() for edit in found}
    if not own["restart"]:
        fix = "add -e lockstep_restart=kubelet,kube-apiserver, or others"
        yield own.place("restart").error(
            "variable-invalid", "lockstep_restart", "No component is named.", fix
        )
    elif absent := [name for name in own["restart"] if name not in present]:
        message = f"No node of this run has {listing(absent)} from Lockstep."
        report = own.place("restart").warning if present else own.place("restart").error
        yield report(
            "variable-invalid", "lockstep_restart", message, "leave that out, or widen --limit"
        )


def _down(site: Site, edits: safety.Edits) -> list[str]:
    """The hosts where all that is down is to restart. They come first."""
    return [
        host
        for host, own in edits.items()
        if (faults := safety.faults(site, site.members[host]))
        and faults.keys() <= {edit.component for edit in own}
    ]


def _roll(site: Site, edits: safety.Edits, down: list[str]) -> Iterator[Step]:
    own, restarts = site.leader.host, reconfigure.Restarts(site, down)
    yield from (restarts.of({host: edits[host]}) for host in down)
    rest = {host: found for host, found in edits.items() if host not in down}
    if any(edit.component == ETCD for found in rest.values() for edit in found):
        yield from snapshot(own)
    minor = site.cluster.version.minor
    yield from map(restarts.of, order.batches(minor, rest, site.control_plane, own["batch_size"]))


def draft(site: Site) -> Draft:
    out = list(site.layout.findings)
    if unusable := list(drafting.unusable(site)):
        return Draft(Plan(PLAYBOOK, findings=[*out, *unusable]))
    edits = {h: own for h in site.layout.selected if (own := _edits(site, site.members[h]))}
    down = _down(site, edits)
    roll = list(_roll(site, edits, down))
    drains = any(step.drain for step in roll)
    out += [*holder.refusals(site.overview.lock), *_nothing_named(site, edits)]
    out += safety.refusals(site, edits, down)
    procedures = [
        Procedure([*drafting.adopt(site), *drafting.kubeconfig(site)]),
        Procedure(list(reconfigure.after_earlier_drains(site, down, wait=drains))),
        Procedure(roll, _ADVICE),
        Procedure([*reconfigure.uncordon(site, down), drafting.last_check(site)]),
    ]
    proxy = site.overview.configmaps.texts.get(PROXY)
    rehearsals = {h: jobs.rehearsal(site.members[h], own, proxy) for h, own in edits.items()}
    return Draft(drafting.plan(PLAYBOOK, site, procedures, out), rehearsals=rehearsals)
