"""The one table of the playbooks that make a plan. Nothing else picks a feature by its name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from ...module_utils.apply import supplies
from ..cluster.play import Play
from ..cluster.site import Site
from ..engine.hosts import Asker
from ..engine.plan import Plan
from ..rolling import drain_check, plans
from .backup import planner as backup
from .certificates import planner as certificates
from .etcd import defragment
from .membership import remove, reset
from .preparation import planner as preparation
from .reboot import planner as reboot
from .restart import planner as restart
from .restore import planner as restore
from .restore import site as restore_site
from .site import planner as site
from .upgrade import planner as upgrade


@dataclass(frozen=True)
class Feature:
    """How one playbook comes to its plan."""

    # It gets the site that `lay_out` has returned.
    plan: Callable[[Any, Asker], Plan]
    # Says which hosts are members and which one leads. None for a planner that needs only the facts.
    lay_out: Callable[[Site], Site] | None = plans.of_members
    # The hosts to look at, beside the control plane.
    concerns: Callable[[Play], Sequence[str]] = attrgetter("hosts")
    # Whether the planner needs what the kubelets and the API say of the settings.
    inspects: bool = True
    # The modules that the playbook runs before the plan's steps, and on which hosts.
    prepares: Sequence[str] = ()
    prepared: Callable[[Site], Sequence[str]] = attrgetter("selected")
    # Of the finding about a disruption budget that a drain cannot meet.
    blocked_drain: str = drain_check.BLOCKED
    # Whether it runs while a restore that was cut off has left the control plane stopped.
    ends_restore: bool = False
    # Whether it leaves a host with lockstep_in_maintenance alone.
    passes_over: bool = True


FEATURES = {
    site.PLAYBOOK: Feature(site.plan, site.lay_out, prepares=tuple(preparation.ROLES)),
    upgrade.PLAYBOOK: Feature(
        upgrade.plan,
        plans.of_members_at_any_version,
        prepares=("kubeadm_config",),
        blocked_drain=supplies.CODE,
    ),
    restart.PLAYBOOK: Feature(restart.plan),
    reboot.PLAYBOOK: Feature(reboot.plan),
    certificates.PLAYBOOK: Feature(certificates.plan, plans.of_members_at_any_version),
    backup.PLAYBOOK: Feature(backup.plan, plans.of_members_at_any_version, inspects=False),
    defragment.PLAYBOOK: Feature(defragment.plan, plans.of_members_at_any_version, inspects=False),
    restore.PLAYBOOK: Feature(
        restore.plan,
        restore_site.lay_out,
        inspects=False,
        prepares=tuple(preparation.ROLES),
        prepared=attrgetter("layout.new"),
        ends_restore=True,
        passes_over=False,
    ),
    remove.PLAYBOOK: Feature(
        remove.plan, lay_out=None, concerns=remove.concerned, passes_over=False
    ),
    reset.PLAYBOOK: Feature(reset.plan, lay_out=None, passes_over=False),
}
