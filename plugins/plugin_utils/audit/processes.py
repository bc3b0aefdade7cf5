"""What only a node knows of its processes: their real arguments, and their age."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ...module_utils.findings import WARNING, Finding
from ...module_utils.observe.observed import Instance, Observed
from ..model.config import CONTROL_PLANE, KUBE_PROXY
from ..model.located import listing


@dataclass(frozen=True)
class Processes:
    by_component: Mapping[str, Instance] = field(default_factory=dict)


def merge(observed: Observed, nodes: Mapping[str, Processes]) -> Iterator[Finding]:
    """A process's own arguments take the place of its pod's, which can lag behind or lie."""
    for instance in observed.instances:
        own = nodes.get(instance.node, Processes()).by_component.get(instance.component)
        if own and own.flags is not None and instance.component in CONTROL_PLANE:
            instance.flags = own.flags
    for node, processes in nodes.items():
        for component, process in processes.by_component.items():
            # kube-proxy's file is also renewed by a change that was taken back.
            if process.newer_files and component != KUBE_PROXY:
                message = f"{component} is older than {listing(process.newer_files)}, which it reads only as it starts."
                fix = "run site, which restarts it if the file is as the inventory says"
                yield Finding("restart-pending", WARNING, component, message, fix, host=node)
