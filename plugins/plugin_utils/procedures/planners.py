"""Which plan each playbook has, of those that begin with the role preflight."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.findings import refuse_errors
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import MEMBER
from ..compare.site import Site
from ..inventory.model import Cluster, Host
from ..model.located import Place, listing
from ..preflight import layout
from ..preflight.backups import Opened
from . import backup, certificates, prepare, reboot, restart, restore, site, upgrade
from .drafting import Draft


class Planner(NamedTuple):
    draft: Callable[[Site], Draft]
    # The modules that run in check mode first, for the plan.
    tries: Sequence[str] = ()
    # Whether it needs what the kubelets and the API say of the settings.
    inspects: bool = True


BY_PLAYBOOK = {
    site.PLAYBOOK: Planner(site.draft, tuple(prepare.KINDS)),
    upgrade.PLAYBOOK: Planner(upgrade.draft, ("kubeadm_config",)),
    restart.PLAYBOOK: Planner(restart.draft),
    reboot.PLAYBOOK: Planner(reboot.draft, ("kernel",)),
    certificates.PLAYBOOK: Planner(certificates.draft),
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
