"""What a node has missed in maintenance, and what `site` cannot plan for: a renewal, or a version."""

from collections.abc import Sequence
from dataclasses import replace

from ....module_utils.findings import WARNING, Finding
from ...cluster import certificates
from ...cluster.health import IN_MAINTENANCE
from ...cluster.site import Site
from ...engine.hosts import Asker
from ...engine.plan import Plan
from ...model.located import listing
from ..certificates import planner as renewal
from ..upgrade import planner as upgrade
from .planner import returning


def _needs_renewal(site: Site, host: str) -> bool:
    node = site.node_of(host)
    return bool(certificates.expired(site.facts[host]) or (node and node.missed_renewal))


def _needs_upgrade(site: Site, host: str) -> bool:
    node = site.node_of(host)
    installed = site.facts[host].versions
    versions = {installed["kubeadm"], installed["kubelet"], node and node.version.removeprefix("v")}
    return versions != {str(site.cluster.version)}


def _only(site: Site, hosts: Sequence[str]) -> Site:
    return replace(site, layout=replace(site.layout, selected=list(hosts)))


def _preliminary(plan: Plan, hosts: Sequence[str], missed: str) -> Plan:
    message = f"{listing(hosts)} has missed {missed}. The run first makes up for that, and then plans the rest."
    finding = Finding(IN_MAINTENANCE, WARNING, "catch-up", message, "")
    return replace(plan.with_findings([finding]), is_preliminary=True, verification=None)


def plan(site: Site, hosts: Asker) -> Plan | None:
    """Return the plan that must be carried out first, if any. A kubelet needs its certificate for an upgrade."""
    back = returning(site)
    if due := [host for host in back if _needs_renewal(site, host)]:
        return _preliminary(renewal.plan(_only(site, due), hosts), due, "a renewal of certificates")
    if behind := [host for host in back if _needs_upgrade(site, host)]:
        return _preliminary(upgrade.plan(_only(site, behind), hosts), behind, "an upgrade")
    return None
