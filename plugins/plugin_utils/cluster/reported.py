"""A field of a configuration file, as a kubelet or kube-proxy reports it at /configz."""

from typing import Any

from ...module_utils.observe.observed import Instance
from ..model.config import KUBELET, dig
from ..model.located import Path
from .settings import Settings

# The component does not report the field as it was written.
UNKNOWN = object()
_HEADINGS = ("apiVersion", "kind")
# The kubelet masks the first. kubeadm fills the others in for each node.
_NOT_OF_THE_KUBELET = (*_HEADINGS, "staticPodURLHeader", "resolvConf", "containerRuntimeEndpoint")
# kube-proxy takes these from flags or from its node, or adds a port.
_NOT_OF_THE_PROXY = (
    *_HEADINGS,
    "hostnameOverride",
    "logging",
    "healthzBindAddress",
    "metricsBindAddress",
    "bindAddress",
)
_OF_THE_MODE = ("masqueradeAll", "syncPeriod", "minSyncPeriod")


def any_case(tree: Any, *path: str) -> Any:
    for key in path:
        names = {name.lower(): name for name in tree} if isinstance(tree, dict) else {}
        if key.lower() not in names:
            return UNKNOWN
        tree = tree[names[key.lower()]]
    return tree


def _of_proxy(shown: Any, path: Path, wanted: Any) -> Any:
    """It reports Go's own structure. From 1.31, that has a section Linux, and one mode's settings."""
    if path[0] in _NOT_OF_THE_PROXY or wanted == ["primary"]:
        return UNKNOWN
    places = [path, ("Linux", *path)]
    mode = any_case(shown, "mode") or "iptables"
    # ipvs takes masqueradeAll from the section iptables.
    section = "iptables" if (mode, path[-1]) == ("ipvs", "masqueradeAll") else mode
    if path[0] == section and path[-1] in _OF_THE_MODE:
        places += [path[1:], ("Linux", *path[1:])]
    if path == ("clusterCIDR",) and isinstance(
        ranges := any_case(shown, "DetectLocal", "ClusterCIDRs"), list
    ):
        return ",".join(ranges)
    return next((v for place in places if (v := any_case(shown, *place)) is not UNKNOWN), UNKNOWN)


def field(instance: Instance, path: Path, wanted: Settings) -> Any:
    """None where the component has left out a zero."""
    if not path:
        return UNKNOWN
    if instance.component != KUBELET:
        return _of_proxy(
            instance.settings, tuple(map(str, path)), wanted[instance.component, *path]
        )
    replaced = path[1:] == ("cpu",) and dig(instance.settings, "reservedSystemCPUs")
    return UNKNOWN if path[0] in _NOT_OF_THE_KUBELET or replaced else dig(instance.settings, *path)
