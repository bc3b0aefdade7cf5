"""Which kubelet settings go into the cluster's ConfigMap, and which into a node's patch.

The ConfigMap has those of most control-plane nodes. So no worker's setting changes another node's files.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.config import GATES, KUBELET, Config, leaves, plant, same

# kubeadm gives these values of its own. A patch can only take a field out, and not put those back.
_KUBEADMS = (
    "authentication", "authorization", "cgroupDriver", "clusterDNS", "clusterDomain",
    "containerRuntimeEndpoint", "healthzBindAddress", "healthzPort", "logging", "resolvConf",
    "rotateCertificates", "staticPodPath",
)  # fmt: skip


def document(config: Config) -> dict[str, Any]:
    gates = config.get(GATES, KUBELET)
    return {**config.get(KUBELET, default={}), **({"featureGates": gates} if gates else {})}


def shared(control_plane: Sequence[Config], everyone: Sequence[Config]) -> dict[str, Any]:
    votes = Counter(
        (path, json.dumps(value))
        for config in control_plane
        for path, value in leaves(document(config))
        if path
    )
    paths = [dict(leaves(document(config))).keys() for config in everyone]
    found: dict[str, Any] = {}
    for (path, value), count in votes.items():
        removable = path[0] not in _KUBEADMS or all(path in own for own in paths)
        if 2 * count > len(control_plane) and removable:
            plant(found, path, json.loads(value))
    return found


def patch(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON merge patch, in which null takes a field out."""
    found = dict.fromkeys(name for name in base if name not in own)
    for name, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            if below := patch(base[name], value):
                found[name] = below
        elif not same(base.get(name), value):
            found[name] = value
    return found
