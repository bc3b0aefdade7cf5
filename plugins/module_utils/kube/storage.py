"""Whether an API server reaches etcd for all that it serves.

It has one connection for each resource, and another for /readyz. Once etcd has been away, each
comes back after a back-off of its own, of up to two minutes. Until then its requests hang.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..machine import Machine
from .client import Access, Api, ApiError

# Kubernetes' own groups. An extension may be down, and asking for a custom resource starts its cache.
_BUILT_IN = (
    "/apis/apiregistration.k8s.io/v1/apiservices"
    "?labelSelector=kube-aggregator.kubernetes.io/automanaged%3Donstart"
)
# Only etcd can say that there is no such object, and nothing has to be read or decrypted for it.
_ABSENT = "lockstep-absent"
_SECONDS = 5


def _probes(api: Api) -> Iterator[str]:
    services = api.get(_BUILT_IN).get("items")
    if not services:
        raise ApiError("it lists no API groups")
    for service in services:
        group = service["spec"].get("group")
        version = service["spec"]["version"]
        # A request for a deprecated version would count as its use before the next upgrade.
        if "alpha" in version or "beta" in version:
            continue
        base = f"/apis/{group}/{version}" if group else f"/api/{version}"
        # Another server may serve a group that this one has turned off.
        for resource in (api.find(base) or {}).get("resources") or ():
            if "watch" in resource["verbs"]:
                scope = "/namespaces/kube-system" if resource["namespaced"] else ""
                yield f"{base}{scope}/{resource['name']}/{_ABSENT}"


def fault_of(machine: Machine, server: str, access: Access) -> str:
    """The first request that hangs or fails, or nothing."""
    try:
        with machine.client(replace(access, server=server), _SECONDS) as api:
            for path in _probes(api):
                api.find(path)
    except ApiError as error:
        return f"it passes /readyz, but {error.cause}"
    return ""
