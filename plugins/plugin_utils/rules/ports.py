"""Rules for the range of NodePorts, which must leave alone the ports that a node itself uses."""

import re
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..model.config import API_SERVER, CLUSTER, INIT, KUBELET, Config
from ..model.located import Place, listing
from .flags import Flags

NODE_PORTS = "service-node-port-range"
LOCAL_PORTS = "net.ipv4.ip_local_port_range"
RESERVED_PORTS = "net.ipv4.ip_local_reserved_ports"
KERNELS_LOCAL_PORTS = range(32768, 61000)


def _in_words(ports: range) -> str:
    return f"{ports[0]}-{ports[-1]}"


def node_ports(server: Flags) -> range:
    """Empty if they are not known."""
    text = server.value(NODE_PORTS, "30000-32767") or ""
    if not (match := re.fullmatch(r"\s*(\d+)(?:([-+])(\d+))?\s*", text)):
        return range(0)
    low = int(match[1])
    other = int(match[3] or match[1])
    return range(low, (low + other if match[2] == "+" else other) + 1)


def _component_ports(config: Config) -> dict[str, object]:
    own_etcd = not config.get(CLUSTER, "etcd", "external")
    return {
        API_SERVER: config.get(INIT, "localAPIEndpoint", "bindPort") or 6443,
        **({"etcd": 2379, "etcd's peers": 2380} if own_etcd else {}),
        KUBELET: config.get(KUBELET, "port") or 10250,
        "kube-proxy": 10256,
        "kube-controller-manager": 10257,
        "kube-scheduler": 10259,
    }


def local_ports(server: Flags, local: range, reserved: str, place: Place) -> Iterator[Finding]:
    """`reserved` is the value of the sysctl that keeps ports from being used as local ones."""
    ports = node_ports(server)
    shared = set(range(max(local.start, ports.start), min(local.stop, ports.stop)))
    for low, high in re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", reserved) if shared else ():
        shared.difference_update(range(int(low), int(high or low) + 1))
    if shared:
        default = ", by default" if local == KERNELS_LOCAL_PORTS else ""
        message = (
            f"The local ports ({LOCAL_PORTS}{default}) are {_in_words(local)}, and overlap the "
            f"NodePorts (--{NODE_PORTS}), {_in_words(ports)}. An outgoing connection that gets "
            "such a port may hang."
        )
        fix = f"move one of the ranges, or set the sysctl {RESERVED_PORTS} to {_in_words(ports)}"
        yield place.warning("value-risky", LOCAL_PORTS, message, fix)


def check(server: Flags) -> Iterator[Finding]:
    """An inventory has its hosts' sysctls, and compares the local ports for each."""
    if not (setting := server.get(NODE_PORTS)):
        return
    config = server.config
    ports = node_ports(server)
    own = _component_ports(config).items()
    if covered := [
        f"{port} ({name})" for name, port in own if isinstance(port, int) and port in ports
    ]:
        message = (
            f"{setting} covers {listing(covered, 7)}. A Service can be given such a port, "
            "and then takes that component's traffic."
        )
        yield setting.risky(message, "begin the range above 10259, as in 30000-32767")
    elif config.from_file:
        yield from local_ports(server, KERNELS_LOCAL_PORTS, "", config.place(*setting.path))
