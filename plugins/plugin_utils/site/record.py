"""The settings that a node joins with, and what has changed in the inventory since."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.findings import Finding
from ..config import ARGS, CLUSTER, GATES, INIT, JOIN, KUBE_PROXY, KUBELET, dig, leaves, plant, same
from ..inventory.build import kubelet_document
from ..inventory.model import Cluster, Host, Identity
from ..located import Path, Place, listing
from ..render import kubelet_patch

_FIX = "put the old value back: site does not change this on a running cluster"


def _lasting(host: Host, mode: str, path: Path) -> bool:
    """Whether a setting stays in effect on this node. Timeouts and preflight options do not."""
    if path[0] in (INIT, JOIN):
        return path[-1] in ("criSocket", "bindPort", "skipPhases") and path[0] == mode
    own = path[0] == KUBELET or path[:2] in (
        (ARGS, KUBELET),
        (GATES, KUBELET),
        (CLUSTER, "kubernetesVersion"),
    )
    return own or (host.control_plane and path[0] in (CLUSTER, KUBE_PROXY, ARGS, GATES))


def settings(host: Host, identity: Identity, mode: str) -> dict[str, Any]:
    found: dict[str, Any] = {
        "node": {
            "name": identity.name,
            "address": list(identity.addresses),
            "control_plane": host.control_plane,
        }
    }
    for path, value in leaves(host.configs[mode].values):
        if value != {} and _lasting(host, mode, path):
            plant(found, path, value)
    return dict(json.loads(json.dumps(found)))


def _place(host: Host, mode: str, path: Path) -> Place:
    if path[0] == "node":
        return host.place(f"node_{path[1]}") if path[1] != "control_plane" else Place()
    return host.configs[mode].place(*path)


def _shown(path: Path, value: Any) -> str:
    single = path[0] in (ARGS, "node") and isinstance(value, list) and len(value) == 1
    return "unset" if value is None else json.dumps(value[0] if single else value)


def changes(members: Sequence[tuple[Host, Identity, Mapping[str, Any]]]) -> Iterator[Finding]:
    """change-refused: one finding for each setting, however many nodes and components have it."""
    found: dict[tuple[str, str, str, Place], dict[str, None]] = defaultdict(dict)
    for host, identity, record in members:
        mode = record["mode"] if record["mode"] in host.configs else JOIN
        old, new = record["settings"], settings(host, identity, mode)
        for path in dict(leaves(old)) | dict(leaves(new)):
            before, after = dig(old, *path), dig(new, *path)
            if not same(before, after):
                name = (
                    f"the gate {path[-1]}"
                    if path[0] == GATES
                    else ".".join(path[path[0] in (ARGS, CLUSTER) :])
                )
                found[name, _shown(path, before), _shown(path, after), _place(host, mode, path)][
                    host.name
                ] = None
    for (name, before, after, place), hosts in found.items():
        message = (
            f"{listing(hosts)} joined with {name} {before}, and the inventory now has it {after}."
        )
        yield place.error("change-refused", name.removeprefix("the gate "), message, _FIX)


def inherited(cluster: Cluster, host: Host, shared: Mapping[str, Any]) -> Iterator[Finding]:
    """change-refused, if the cluster's kubelet settings and its patch would not give a new node its own."""
    config = host.configs[JOIN]
    wanted = dict(leaves(kubelet_document(config)))
    result = dict(leaves(shared)) | dict(leaves(kubelet_patch(cluster, config)))
    for path in wanted | result:
        if (
            path
            and not same(wanted.get(path), result.get(path))
            and {} not in (wanted.get(path), result.get(path))
        ):
            name = ".".join(path)
            message = (
                f"{host.name} would get the kubelet's {name} {_shown(path, result.get(path))} from the cluster, "
                f"but the inventory has it {_shown(path, wanted.get(path))}."
            )
            fix = "state the value for this host, in lockstep_kubelet_configuration"
            yield config.place(KUBELET, *path).error("change-refused", name, message, fix)
