"""Where components listen: the ports between nodes, and the metrics that show their gates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.findings import Finding
from ..model.config import (
    API_SERVER,
    CLUSTER,
    CONTROLLER_MANAGER,
    GATES,
    INIT,
    KUBE_PROXY,
    KUBELET,
    SCHEDULER,
    Config,
)
from ..rules.gates import word
from ..rules.network import split_endpoint
from .model import Host, Identity

ETCD_PORTS = (2379, 2380)
SECURE_PORTS = {API_SERVER: "6443", CONTROLLER_MANAGER: "10257", SCHEDULER: "10259"}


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
        endpoint = (mode, *("controlPlane",) * (mode != INIT), "localAPIEndpoint", "bindPort")
        found[int(config.arg(API_SERVER, "secure-port") or config.get(*endpoint) or 6443)] = (
            API_SERVER
        )
    return found | dict.fromkeys(ETCD_PORTS if etcd_folder(host) else (), "etcd")


def url(scheme: str, address: str, port: object, path: str = "/metrics") -> str:
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"{scheme}://{f'[{address}]' if ':' in address else address}:{port}{path}"


def local(host: Host, identity: Identity, mode: str) -> list[dict[str, str]]:
    """The metrics that are read on the node itself."""
    config, urls = host.configs[mode], {}
    if host.control_plane:
        port = next(port for port, owner in ports(host, mode).items() if owner == API_SERVER)
        urls[API_SERVER] = url("https", identity.address or "127.0.0.1", port)
        for component in (CONTROLLER_MANAGER, SCHEDULER):
            default = SECURE_PORTS[component]
            bound = config.arg(component, "bind-address") or "127.0.0.1"
            urls[component] = url("https", bound, config.arg(component, "secure-port") or default)
    if KUBE_PROXY in config.components:
        loopback = (
            "::1"
            if ":" in config.text(KUBE_PROXY, "bindAddress", default=identity.address or "")
            else "127.0.0.1"
        )
        bound, chosen = split_endpoint(
            config.text(KUBE_PROXY, "metricsBindAddress", default=loopback)
        )
        urls[KUBE_PROXY] = url("http", bound or loopback, chosen or 10249)
    return [
        {"host": host.name, "component": component, "url": found}
        for component, found in urls.items()
    ]


def kubelet(host: str, identity: Identity) -> dict[str, str]:
    return {
        "host": host,
        "component": KUBELET,
        "url": f"/api/v1/nodes/{identity.name}/proxy/metrics",
    }


def judge(
    readings: Sequence[Mapping[str, Any]], configs: Mapping[str, Config]
) -> Iterator[Finding]:
    """drift and unverified."""
    for reading in readings:
        host, component = reading["host"], reading["component"]
        config = configs[host]
        if "error" in reading:
            message = f"{component} did not show its gates: {reading['error']}"
            yield Finding(
                "unverified",
                "error",
                component,
                message,
                "get it running, and run again",
                host=host,
            )
            continue
        for name, wanted in config.gates(component).items():
            if (found := reading["gates"].get(name)) is not wanted:
                place = config.place(GATES, component, name)
                state = "does not know" if found is None else f"runs with {word(found)} for"
                message = f"{component} {state} {name}, and the inventory wants {word(wanted)}."
                fix = "look for a feature-gates flag or field that was set by hand, and remove it"
                yield Finding("drift", "error", name, message, fix, place.file, place.line, host)
