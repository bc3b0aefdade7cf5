"""Fields, flags, defaults and APIs by Kubernetes minor, as tools/schemas.py reads them from binaries."""

import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .version import V1BETA3, V1BETA4, Minor, dotted

DATA = Path(__file__).parent / "data" / "schemas"
# The first kubeadm that reads each, and the first that no longer does.
KUBEADM_APIS: Mapping[str, tuple[Minor, Minor | None]] = {
    "kubeadm.k8s.io/v1alpha1": ((1, 4), (1, 12)),
    "kubeadm.k8s.io/v1alpha2": ((1, 11), (1, 13)),
    "kubeadm.k8s.io/v1alpha3": ((1, 12), (1, 15)),
    "kubeadm.k8s.io/v1beta1": ((1, 13), (1, 22)),
    "kubeadm.k8s.io/v1beta2": ((1, 15), (1, 27)),
    V1BETA3: ((1, 22), (1, 37)),
    V1BETA4: ((1, 31), None),
}


@cache
def minors() -> tuple[Minor, ...]:
    return tuple(sorted((1, int(name.split(".")[1])) for name in os.listdir(DATA)))


@cache
def _load(minor: Minor) -> Any:
    return json.loads((DATA / f"{dotted(minor)}.json").read_bytes())


def fields(minor: Minor, api: str, kind: str) -> Any:
    """A type is a word, [element], {"*": value} or {field: type}. None if the minor lacks the document."""
    return _load(minor)["fields"].get(f"{api} {kind}")


def flags(minor: Minor, component: str) -> Mapping[str, str | None]:
    """Each flag with its default, where that is known. Empty for etcd, which is not Kubernetes' own."""
    found: Mapping[str, str | None] = _load(minor)["flags"].get(component, {})
    return found


def defaults(minor: Minor, kind: str) -> Any:
    """kubeadm's defaults in the nearest minor that was measured."""
    return _load(min(max(minor, minors()[0]), minors()[-1]))["defaults"][kind]


def api_versions(minor: Minor, group: str) -> list[str] | None:
    """None for a group that is not the API server's own."""
    folder = (
        "apiserverinternal" if group == "internal.apiserver.k8s.io" else group.partition(".")[0]
    )
    own = group in ("apps", "autoscaling", "batch", "policy") or group.endswith(".k8s.io")
    found: list[str] | None = _load(minor)["apis"].get(folder) if own else None
    return found
