"""Which plan each playbook has, of those that begin with the role preflight."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import MEMBER
from ..compare.site import Site
from ..inventory.model import Cluster, Host
from ..model.located import Place
from ..preflight import layout
from . import prepare, reboot, restart, site, upgrade
from .drafting import Draft


class Planner(NamedTuple):
    draft: Callable[[Site], Draft]
    # The modules that run in check mode first, for the plan.
    tries: Sequence[str] = ()


BY_PLAYBOOK = {
    site.PLAYBOOK: Planner(site.draft, tuple(prepare.KINDS)),
    upgrade.PLAYBOOK: Planner(upgrade.draft, ("kubeadm_config",)),
    restart.PLAYBOOK: Planner(restart.draft),
    reboot.PLAYBOOK: Planner(reboot.draft, ("kernel",)),
}


def lay_out(
    playbook: str,
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Mapping[str, NodeFacts],
    selected: Collection[str],
) -> layout.Layout:
    """Only `site` has any business with a host that has not joined."""
    if playbook == site.PLAYBOOK:
        return layout.make(cluster, hosts, facts, selected)
    members = {name: own for name, own in facts.items() if own.membership.state == MEMBER}
    made = layout.make(cluster, hosts, members, selected, upgrading=playbook == upgrade.PLAYBOOK)
    message = "The host has not joined the cluster, so this run leaves it out."
    left_out = Place().warning("unverified", "host", message, "run site")
    made.findings += [
        replace(left_out, host=n) for n in facts if n in selected and n not in members
    ]
    return made
