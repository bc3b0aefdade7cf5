"""Whether an API server reaches etcd for all that it serves.

It has one connection for each resource, and another for /readyz. Once etcd has been away, each
comes back after a back-off of its own, of up to two minutes. Until then its requests hang.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .client import Access, ApiError, Client

# Kubernetes' own groups. An extension may be down, and asking for a custom resource starts its cache.
_BUILT_IN = (
    "/apis/apiregistration.k8s.io/v1/apiservices"
    "?labelSelector=kube-aggregator.kubernetes.io/automanaged%3Donstart"
)
# Only etcd can say that there is no such object, and nothing has to be read or decrypted for it.
_ABSENT = "lockstep-absent"
_SECONDS = 5


def _answer(api: Client, path: str) -> dict[str, Any]:
    """An error is an answer too, and an empty one."""
    try:
        return api.get(path)
    except ApiError as error:
        if not error.status:
            raise
    return {}


def _probes(api: Client) -> Iterator[str]:
    for service in _answer(api, _BUILT_IN).get("items") or ():
        group, version = service["spec"].get("group"), service["spec"]["version"]
        # A request for a deprecated version would count as its use before the next upgrade.
        if "alpha" in version or "beta" in version:
            continue
        base = f"/apis/{group}/{version}" if group else f"/api/{version}"
        for resource in _answer(api, base).get("resources") or ():
            if "watch" in resource["verbs"]:
                scope = "/namespaces/kube-system" if resource["namespaced"] else ""
                yield f"{base}{scope}/{resource['name']}/{_ABSENT}"


def fault_of(server: str, access: Access) -> str:
    """The first request that hangs, or nothing."""
    try:
        with Client(replace(access, server=server), _SECONDS) as api:
            for path in _probes(api):
                _answer(api, path)
    except ApiError as error:
        return f"it passes /readyz, but {error.cause}"
    return ""
