"""Where components listen: the ports between nodes, and the metrics that show their gates."""

from ...module_utils.kube.streams import url_of
from ...module_utils.observe.observed import SECURE_PORTS
from ..model.config import (
    API_SERVER,
    CLUSTER,
    CONTROLLER_MANAGER,
    INIT,
    KUBE_PROXY,
    KUBELET,
    SCHEDULER,
)
from ..rules.network import split_endpoint
from .model import Host, Identity

ETCD_PORTS = (2379, 2380)


def etcd_folder(host: Host) -> str | None:
    """Where the host's own etcd keeps its data, if it runs one."""
    if not host.control_plane or host.configs[INIT].get(CLUSTER, "etcd", "external"):
        return None
    return host.configs[INIT].text(CLUSTER, "etcd", "local", "dataDir", default="/var/lib/etcd")


def ports(host: Host, mode: str) -> dict[int, str]:
    """The ports that other nodes must reach on this one."""
    config = host.configs[mode]
    found = {
        int(config.arg(KUBELET, "port") or config.get(KUBELET, "port", default=10250)): KUBELET
    }
    if host.control_plane:
        endpoint = (INIT,) if mode == INIT else (mode, "controlPlane")
        bound = config.get(*endpoint, "localAPIEndpoint", "bindPort")
        found[int(config.arg(API_SERVER, "secure-port") or bound or 6443)] = API_SERVER
    return found | dict.fromkeys(ETCD_PORTS if etcd_folder(host) else (), "etcd")


def local(host: Host, identity: Identity, mode: str) -> list[dict[str, str]]:
    """The metrics that are read on the node itself."""
    config = host.configs[mode]
    urls = {}
    if host.control_plane:
        port = next(port for port, owner in ports(host, mode).items() if owner == API_SERVER)
        urls[API_SERVER] = url_of("https", identity.address or "127.0.0.1", port)
        for component in (CONTROLLER_MANAGER, SCHEDULER):
            default = SECURE_PORTS[component]
            bound = config.arg(component, "bind-address") or "127.0.0.1"
            urls[component] = url_of(
                "https", bound, config.arg(component, "secure-port") or default
            )
    if KUBE_PROXY in config.components:
        loopback = (
            "::1"
            if ":" in config.text(KUBE_PROXY, "bindAddress", default=identity.address or "")
            else "127.0.0.1"
        )
        bound, chosen = split_endpoint(
            config.text(KUBE_PROXY, "metricsBindAddress", default=loopback)
        )
        urls[KUBE_PROXY] = url_of("http", bound or loopback, chosen or 10249)
    return [
        {"host": host.name, "component": component, "url": f"{found}/metrics"}
        for component, found in urls.items()
    ]


def kubelet(host: str, identity: Identity) -> dict[str, str]:
    return {
        "host": host,
        "component": KUBELET,
        "url": f"/api/v1/nodes/{identity.name}/proxy/metrics",
    }
