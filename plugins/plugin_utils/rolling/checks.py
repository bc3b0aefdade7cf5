"""The checks that a plan gets before it restarts anything."""

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils.findings import Finding
from ..cluster import before_restart, disruptions
from ..cluster.model import Edit
from ..cluster.site import Site
from ..engine.hosts import Asker
from ..engine.plan import Plan
from ..model.config import CONTROL_PLANE
from . import jobs


def rehearse(
    site: Site, hosts: Asker, edits: Mapping[str, Sequence[Edit]], proxy_config: str | None
) -> Iterator[Finding]:
    """Have each host's own binaries judge the settings that they are to restart with."""
    questions = {
        host: jobs.rehearsal(site.members[host], own, proxy_config)
        for host, own in edits.items()
        if own
    }
    return jobs.judge(hosts.ask_each(questions))


def of_present_files(
    site: Site,
    hosts: Asker,
    plan: Plan,
    edits: Mapping[str, Sequence[Edit]] | None = None,
    proxy_config: str | None = None,
) -> Plan:
    """Check a plan that restarts components with the files that they have, whoever has edited those.

    A host rehearses its `edits`, or else those components whose files are newer than their process.
    """
    restarted = {host: None for step in plan.summaries if step.major for host in step.hosts}
    members = {host: site.members[host] for host in restarted if host in site.members}
    rehearsed: dict[str, Sequence[Edit]] = {}
    for host, member in members.items():
        edited = (name for name in CONTROL_PLANE if member.process(name).newer_files)
        rehearsed[host] = [jobs.unchanged(member, name, None) for name in edited]
    return plan.with_findings(
        [
            *before_restart.as_they_are(site, members),
            *disruptions.unreached(site),
            *disruptions.of_restarts(site, plan.summaries, {}),
            *rehearse(site, hosts, rehearsed | dict(edits or {}), proxy_config),
        ]
    )
