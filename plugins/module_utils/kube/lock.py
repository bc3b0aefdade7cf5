"""One run at a time: a Lease in kube-system, which expires unless its holder renews it.

Every run that changes the cluster also changes the Lease's version, so a run whose plan is out of
date does not get the lock.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

from ..findings import Refusal
from ..machine import Machine
from ..messages import Message
from .admin import epoch
from .client import Api, ApiError

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_NAME = "lockstep"
_LAST = "lockstep.kubeadm/last-holder"


@dataclass(frozen=True)
class Lock(Message):
    version: str | None = None
    # The run that took it last, and the one that holds it now.
    last: str | None = None
    holder: str | None = None
    seconds_left: int = 0


@dataclass(frozen=True)
class Claim(Message):
    holder: str
    # The Lease's version when the run read the cluster.
    seen: str | None
    seconds: int


def observe(machine: Machine, api: Api) -> Lock:
    lease = api.find(f"{_LEASES}/{_NAME}") or {"metadata": {}}
    spec = lease.get("spec", {})
    left = 0
    if spec.get("renewTime"):
        left = round(epoch(spec["renewTime"]) + spec.get("leaseDurationSeconds", 0) - machine.now())
    return Lock(
        lease["metadata"].get("resourceVersion"),
        lease["metadata"].get("annotations", {}).get(_LAST),
        spec.get("holderIdentity") if left > 0 else None,
        left,
    )


def is_ours(machine: Machine, api: Api, claim: Claim) -> bool:
    """Whether no other run has had the lock since this one."""
    return observe(machine, api).last == claim.holder


def _write(
    machine: Machine, api: Api, version: str | None, claim: Claim, holder: str | None
) -> None:
    metadata = {"name": _NAME, "annotations": {_LAST: claim.holder}, "resourceVersion": version}
    spec = {
        "holderIdentity": holder,
        "leaseDurationSeconds": claim.seconds,
        "renewTime": time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime(machine.now())),
    }
    method, path = ("PATCH", f"{_LEASES}/{_NAME}") if version else ("POST", _LEASES)
    api.write(method, path, {"metadata": metadata, "spec": spec})


def take(machine: Machine, api: Api, claim: Claim) -> None:
    """Take or renew the lock."""
    found = observe(machine, api)
    try:
        if found.last == claim.holder or found.version == claim.seen:
            _write(machine, api, found.version, claim, claim.holder)
            return
    except ApiError as error:
        if error.status != 409:
            raise
        if (found := observe(machine, api)).last == claim.holder:  # Only the first answer was lost.
            return
    raise Refusal(
        f"Another run has taken the cluster's lock since this one read the cluster: {found.last}.",
        "wait for it to end, and run again",
    )


def forget(api: Api) -> None:
    """A backup may have the lock of a run that ended long ago."""
    api.delete(f"{_LEASES}/{_NAME}")


def release(machine: Machine, api: Api, claim: Claim) -> None:
    if (found := observe(machine, api)).last == claim.holder:
        _write(machine, api, found.version, claim, None)
