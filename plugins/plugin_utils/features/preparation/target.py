"""One host, as a role that prepares it sees it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ....module_utils.findings import Finding
from ....module_utils.messages import Convergence, Question
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.outcome import Result
from ...cluster.layout import ClusterNode
from ...inventory.model import Cluster, Host


@dataclass(frozen=True)
class PlannedHost:
    """What a plan has learnt of a host. It is empty for a role that runs with no plan."""

    facts: NodeFacts | None = None
    cluster_node: ClusterNode | None = None
    # The files of haproxy and keepalived. None while the cluster cannot say which servers there are.
    balancer: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Target:
    """The same code serves a role's task and the plan's dry run, through these three functions."""

    cluster: Cluster
    host: Host
    known: PlannedHost
    checking: bool
    ask: Callable[[Question[Any]], Any]
    converge: Callable[[Convergence], Result]
    # Refuses on an error that the user has not accepted, and else shows the findings.
    report: Callable[[Iterable[Finding]], Result]


def unchanged() -> Result:
    return {"changed": False, "changes": [], "findings": []}
