"""What a run of Ansible brings to a plan."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ...module_utils.findings import Finding
from ..engine.vault import Vault
from ..inventory.model import Cluster, Host


@dataclass(frozen=True)
class Play:
    cluster: Cluster
    # The host whose variables have the run's options, such as lockstep_confirm.
    first: Host
    # Returns a node of the inventory by its name.
    node: Callable[[str], Host]
    # The play's hosts, with those that have dropped out.
    hosts: Sequence[str]
    # The inventory's group kube_node, whatever --limit says.
    workers: Sequence[str]
    # Those that have failed in an earlier task.
    dropped_out: Collection[str] = ()
    # Of the play's hosts and the control plane, those that the run passes over for maintenance.
    away: Sequence[str] = ()
    skipped_tags: Collection[str] = ()
    vault: Vault | None = None
    # Returns the path in a variable, which is named without its prefix.
    path_in: Callable[[str], str | None] = lambda _variable: None
    # Shows warnings and notes that are no part of the plan.
    show: Callable[[Iterable[Finding]], None] = lambda _findings: None
