"""The whole cluster, as one control-plane node sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..apply.drain import CORDONED
from ..apply.objects import readiness
from ..files import Tree
from ..findings import Refusal
from ..kube import configmaps, lock
from ..kube.admin import NODES, Api, ApiError, fault_of, fetch, own_server, trusting_anyone
from ..kube.etcd import Etcd
from .membership import ADMIN_CONF, CONTROL_PLANE_LABEL, digest


def _node(node: Mapping[str, Any]) -> dict[str, Any]:
    metadata, addresses = node["metadata"], node["status"].get("addresses", [])
    return {
        "addresses": [a["address"] for a in addresses if a["type"] == "InternalIP"],
        "control_plane": CONTROL_PLANE_LABEL in metadata.get("labels", {}),
        "ready": readiness(node)["status"] == "True",
        "alive": readiness(node)["status"] != "Unknown",
        "cordoned": CORDONED in metadata.get("annotations", {}),
    }


def _etcd() -> dict[str, Any]:
    try:
        etcd = Etcd()
        return {"stacked": etcd.stacked, "members": etcd.members(), "fault": ""}
    except Refusal as error:
        return {"stacked": False, "members": [], "fault": error.cause}


def observe() -> dict[str, Any]:
    try:
        api = Api()
        # First, so that a run which changes anything that is read below also outdates this version.
        held = lock.observe(api)
        nodes = {node["metadata"]["name"]: _node(node) for node in api.call(NODES)["items"]}
        shared = configmaps.observe(api)
    except Refusal as error:
        return {"error": str(error)}
    own = own_server()
    return {
        "lock": held,
        "nodes": nodes,
        **shared,
        "kubeconfig": digest(Tree().read(ADMIN_CONF)),
        "api_fault": fault_of(f"{own}/readyz", api.verified) if own else "it has no manifest",
        "etcd": _etcd(),
    }


def answers(url: str) -> bool:
    """Whether an API server of any cluster is there. A load balancer with none behind it is not one."""
    try:
        fetch(f"{url}/version", trusting_anyone(), timeout=3)
    except ApiError as error:
        return error.status in (401, 403)
    return True
