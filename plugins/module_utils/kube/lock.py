"""One run at a time: a Lease in kube-system, which expires unless its holder renews it.

A claim has the run's name as `holder`, the Lease's version when the run read the cluster as `seen`,
and `seconds`. Every run that changes the cluster also changes that version, so a run whose plan
is out of date does not get the lock.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ..findings import Refusal
from .admin import Api, ApiError, epoch

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_NAME, _LAST = "lockstep", "lockstep.kubeadm/last-holder"


def observe(api: Api) -> dict[str, Any]:
    lease = api.find(f"{_LEASES}/{_NAME}") or {"metadata": {}}
    spec = lease.get("spec", {})
    end = (
        epoch(spec["renewTime"]) + spec.get("leaseDurationSeconds", 0)
        if spec.get("renewTime")
        else 0
    )
    left = round(end - time.time())
    return {
        "version": lease["metadata"].get("resourceVersion"),
        "last": lease["metadata"].get("annotations", {}).get(_LAST),
        "holder": spec.get("holderIdentity") if left > 0 else None,
        "seconds_left": left,
    }


def _write(api: Api, version: str | None, claim: Mapping[str, Any], holder: str | None) -> None:
    body: dict[str, Any] = {
        "metadata": {"name": _NAME, "annotations": {_LAST: claim["holder"]}},
        "spec": {
            "holderIdentity": holder,
            "leaseDurationSeconds": claim["seconds"],
            "renewTime": time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime()),
        },
    }
    if version:
        body["metadata"]["resourceVersion"] = version
        api.call(f"{_LEASES}/{_NAME}", "PATCH", body)
    else:
        api.call(_LEASES, "POST", body)


def take(api: Api, claim: Mapping[str, Any]) -> None:
    """Take or renew the lock."""
    found = observe(api)
    try:
        if found["last"] == claim["holder"] or found["version"] == claim["seen"]:
            _write(api, found["version"], claim, claim["holder"])
            return
    except ApiError as error:
        if error.status != 409:
            raise
        if (found := observe(api))["last"] == claim["holder"]:  # Only the first answer was lost.
            return
    raise Refusal(
        f"Another run has taken the cluster's lock since this one read the cluster: {found['last']}.",
        "wait for it to end, and run again",
    )


def release(api: Api, claim: Mapping[str, Any]) -> None:
    if (found := observe(api))["last"] == claim["holder"]:
        _write(api, found["version"], claim, None)
