"""What the audit's action plugins share."""

from dataclasses import dataclass
from typing import Any

from ...module_utils.observe.observed import Observed
from ...module_utils.outcome import Result
from ..inventory.model import CONTROL_PLANE_GROUP
from .action import Action
from .inventory import CLUSTER, KERNEL


@dataclass(frozen=True)
class ClusterReading:
    observed: Observed | None
    error: str = ""


class AuditAction(Action):
    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        # An inventory that was checked for its kernel settings alone is audited for those.
        self.has_cluster = self.was_read(CLUSTER) or not self.was_read(KERNEL)
        self.scope = CLUSTER if self.has_cluster else KERNEL
        return super().run(tmp, task_vars)

    @property
    def reads_cluster(self) -> bool:
        """Whichever host the task runs for: the first of a play may have nothing to do with it."""
        control_plane = self.variables["groups"].get(CONTROL_PLANE_GROUP, ())
        return (
            self.has_cluster
            and bool(self.host)
            and any(self.node(name).live for name in control_plane)
        )


def in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:600] or "the module failed."
