"""The plan of `restart`: the named components, with the settings that their files have."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.findings import Finding
from ....module_utils.kube.configmaps import PROXY
from ....module_utils.observe.observed import ETCD
from ...cluster.model import Batch, Edit, Member
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...model.located import listing
from ...rolling import checks, jobs, order, plans, safety
from ...rolling.restarts import (
    Restarts,
)
from ...rolling.resume import Resumption, Turn
from ...rolling.roll import roll
from ...rolling.steps import snapshot

PLAYBOOK = "restart"
_ADVICE = "mend the cause, and run the same restart again to finish"


def _requested(site: Site, member: Member) -> list[Edit]:
    """Return a restart for each component that the user has named and that this node runs."""
    proxy_config = site.overview.configmaps.texts.get(PROXY)
    return [
        replace(jobs.unchanged(member, name, proxy_config, "it was asked for"), on_request=True)
        for name in member.components
        if name in member.host.settings.restart
    ]


def _remaining(site: Site, requested: safety.Edits, earlier: Resumption) -> safety.Edits:
    """Leave out what an unfinished roll has restarted, unless that is down or its files are newer."""
    remaining: dict[str, list[Edit]] = {}
    for host, edits in requested.items():
        for edit in edits:
            process = site.members[host].process(edit.component)
            if process.error or process.newer_files or not earlier.is_done(host, edit.component):
                remaining.setdefault(host, []).append(edit)
    return remaining


def _nothing_named(site: Site, edits: safety.Edits) -> Iterator[Finding]:
    own = site.leader.host
    present = {edit.component for found in edits.values() for edit in found}
    if not own.settings.restart:
        fix = "add -e lockstep_restart=kubelet,kube-apiserver, or others"
        yield own.place("restart").error(
            "variable-invalid", "lockstep_restart", "No component is named.", fix
        )
    elif absent := [name for name in own.settings.restart if name not in present]:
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


def _steps(site: Site, edits: safety.Edits, down: list[str], earlier: Resumption) -> list[Step]:
    leader = site.leader.host
    healthy = {host: own for host, own in edits.items() if host not in down}
    minor = site.cluster.version.minor
    batches: list[Batch] = [{host: edits[host]} for host in down]
    batches += order.batches(minor, healthy, site.control_plane, leader.settings.batch_size)
    restarts = Restarts(site, down)
    turns: list[Turn] = [
        Turn(restarts.of(batch), {host: [e.component for e in own] for host, own in batch.items()})
        for batch in batches
    ]
    if any(edit.component == ETCD for own in healthy.values() for edit in own):
        # Not before the nodes that are down are back: one of them may be why it would fail.
        turns[len(down) : len(down)] = map(Turn, snapshot(leader))
    return list(earlier.bookmarked(turns))


def plan(site: Site, hosts: Asker) -> Plan:
    out = list(site.layout.findings)
    if unusable := list(plans.unusable(site)):
        return Plan(PLAYBOOK, findings=[*out, *unusable])
    requested = {host: _requested(site, site.members[host]) for host in site.layout.selected}
    named = {host: sorted(site.hosts[host].settings.restart) for host in requested}
    earlier = Resumption(site, hosts, f"{PLAYBOOK} {named}")
    edits = _remaining(site, requested, earlier)
    down = _down(site, edits)
    out += earlier.findings(host for host in requested if requested[host] != edits.get(host, []))
    out += [*lock_holder.refusals(site.overview.lock), *_nothing_named(site, requested)]
    out += safety.refusals(site, edits, down)
    procedures = [
        Procedure([*plans.adopt(site), *plans.kubeconfig(site)]),
        *roll(site, _steps(site, edits, down, earlier), advice=_ADVICE, down=down),
        Procedure([plans.last_check(site)]),
    ]
    made = plans.plan(PLAYBOOK, site, procedures, out)
    proxy_config = site.overview.configmaps.texts.get(PROXY)
    return checks.of_present_files(site, hosts, made, edits, proxy_config)
