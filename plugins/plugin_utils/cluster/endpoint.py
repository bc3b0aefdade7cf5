"""The cluster's endpoint against the inventory's."""

from typing import NamedTuple

from ...module_utils.kube import configmaps
from ...module_utils.kube.streams import url_of
from ...module_utils.observe.overview import Overview
from ..inventory.model import Cluster
from ..model.config import API_SERVER
from ..rules.network import split_endpoint
from . import settings
from .layout import Layout


class Move(NamedTuple):
    server: str
    # The URLs that a kubeconfig may still have.
    former: list[str]


def url(layout: Layout, endpoint: str) -> str:
    """With no endpoint, the one control-plane node's."""
    leader = layout.nodes[layout.leader]
    (address, port) = split_endpoint(endpoint)
    own = next(own for own, owner in leader.ports.items() if owner == API_SERVER)
    return url_of("https", address or leader.identity.address or "", port or own)


def move(cluster: Cluster, layout: Layout, overview: Overview) -> Move | None:
    """Also one that a run has begun, whether the inventory now wants it finished or undone."""
    if not (live := settings.load(overview.configmaps.texts.get(configmaps.CLUSTER) or "")):
        return None
    was = str(live.get("controlPlaneEndpoint") or "")
    server = url(layout, cluster.endpoint)
    before, after = (split_endpoint(endpoint.lower()) for endpoint in (was, cluster.endpoint))
    same = before[0] == after[0] and after[1] in ("", before[1] or "6443")
    if same and not overview.configmaps.endpoints:
        return None
    known = [*overview.configmaps.endpoints, *([] if same else [url(layout, was)])]
    return Move(server, sorted({old.lower() for old in known} - {server.lower()}))
