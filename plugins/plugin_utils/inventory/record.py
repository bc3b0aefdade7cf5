"""What a node's record holds of the inventory: its identity, and the settings that it was given."""

import json
from typing import Any

from ...module_utils.observe.membership import Record
from ..model.config import ARGS, CLUSTER, GATES, INIT, JOIN, KUBE_PROXY, KUBELET, leaves, plant
from ..model.located import Path
from ..model.secrets import conceal, texts_in
from .model import Cluster, Host, Identity


def _lasting(host: Host, mode: str, path: Path) -> bool:
    """Whether a setting stays in effect on this node. Timeouts and preflight options do not."""
    if path[0] in (INIT, JOIN):
        return path[-1] in ("criSocket", "bindPort", "skipPhases") and path[0] == mode
    own = path[0] == KUBELET or path[:2] in ((ARGS, KUBELET), (GATES, KUBELET))
    return own or (host.control_plane and path[0] in (CLUSTER, KUBE_PROXY, ARGS, GATES))


def paths(host: Host, mode: str) -> dict[Path, Any]:
    found = leaves(host.configs[mode].values)
    return {path: value for path, value in found if value != {} and _lasting(host, mode, path)}


def settings(host: Host, identity: Identity, mode: str) -> dict[str, Any]:
    found: dict[str, Any] = {
        "node": {
            "name": identity.name,
            "address": list(identity.addresses),
            "control_plane": host.control_plane,
        }
    }
    for path, value in paths(host, mode).items():
        plant(found, path, value)
    return dict(json.loads(json.dumps(found)))


def vaulted(host: Host, mode: str, secrets: frozenset[str]) -> set[Path]:
    """The settings that hold a secret."""
    stated = paths(host, mode).items() if secrets else ()
    return {
        path for path, value in stated if any(conceal(t, secrets) != t for t in texts_in(value))
    }


def of_new_node(cluster: Cluster, host: Host, identity: Identity, mode: str) -> Record:
    hidden = sorted(vaulted(host, mode, cluster.secrets), key=str)
    stated = settings(host, identity, mode)
    return Record(mode, settings=stated, vaulted=hidden, needs_network_proof=True)
