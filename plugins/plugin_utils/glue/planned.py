"""What the task that plans leaves for the tasks after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...module_utils.findings import Finding, Refusal
from ..engine.plan import Plan
from ..output.secret_digests import Key
from .store import Store


@dataclass(frozen=True)
class Planned:
    plan: Plan
    # There is no step, and the last check on the present facts has passed.
    idle: bool = False
    # There is a cluster, and no host can read its API.
    offline: bool = False
    # For the last lines of the run.
    endpoint: str = ""
    kubeconfig: str = ""
    # For the digests of secrets in a saved plan, if the cluster has one.
    key: Key | None = None


@dataclass(frozen=True)
class Refused:
    """Why there is no plan. The loop's own result would hide that from a `rescue`."""

    cause: str = ""
    fix: str = ""
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Part:
    """One host's part in the plan, and what looking at it has shown."""

    result: Mapping[str, object] = field(default_factory=dict)
    fault: Refusal | None = None


def require(store: Store) -> None:
    if not store.has(Planned):
        fix = "run the role lockstep.kubeadm.preflight in this play"
        raise Refusal("The hosts have not been checked.", fix)


def load(store: Store) -> Planned:
    require(store)
    return cast(Planned, store.load(Planned))
