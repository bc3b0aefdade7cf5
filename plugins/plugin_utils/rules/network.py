"""Rules for subnets and addresses."""

import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import ARGS, CLUSTER, CONTROLLER_MANAGER, INIT, JOIN, KUBELET, Config
from ..model.located import Place
from .flags import Flags
from .setting import absent

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Address = ipaddress.IPv4Address | ipaddress.IPv6Address
POD = "podSubnet"
SERVICE = "serviceSubnet"
DEFAULT_SERVICE_SUBNET = "10.96.0.0/12"
_NODE_MASKS = {4: 24, 6: 64}
_TITLES = {POD: "pod subnet", SERVICE: "service subnet"}


class Subnet(NamedTuple):
    field: str
    text: str
    network: Network
    place: Place

    def __str__(self) -> str:
        return f"the {_TITLES[self.field]} {self.text}"


def as_address(text: str) -> Address | None:
    try:
        return None if "%" in text else ipaddress.ip_address(text.strip())
    except ValueError:
        return None


def as_network(text: str) -> Network | None:
    return go.network(text)


def split_endpoint(endpoint: str) -> tuple[str, str]:
    """The host and the port, which may be empty, of `host[:port]` or `[v6][:port]`."""
    if endpoint.startswith("["):
        host, _, rest = endpoint[1:].partition("]")
        return host, rest.removeprefix(":")
    host, colon, port = endpoint.rpartition(":")
    return (host, port) if colon and ":" not in host else (endpoint, "")


def _texts(config: Config, field: str) -> list[str]:
    path = (CLUSTER, "networking", field)
    defaulted = field == SERVICE and CLUSTER in config.values and not config.partial
    default = DEFAULT_SERVICE_SUBNET if defaulted and not config.hidden(*path) else ""
    text = config.text(*path, default=default)
    return [part.strip() for part in text.split(",")] if text else []


def subnets(config: Config, *fields: str) -> list[Subnet]:
    """The subnets that can be read; pod and service unless `fields` says which."""
    return [
        Subnet(field, text, network, config.place(CLUSTER, "networking", field))
        for field in fields or (POD, SERVICE)
        for text in _texts(config, field)
        if (network := as_network(text))
    ]


def node_ranges(manager: Flags) -> Iterator[tuple[Subnet, int]]:
    """Each pod subnet that the controller manager divides, with the prefix length of a node's part."""
    for subnet in (
        subnets(manager.config, POD) if manager.value("allocate-node-cidrs", True) else ()
    ):
        family = subnet.network.version
        either = manager.value("node-cidr-mask-size", _NODE_MASKS[family])
        mask = manager.value(f"node-cidr-mask-size-ipv{family}", either)
        if (
            isinstance(mask, int)
            and subnet.network.prefixlen <= mask <= subnet.network.max_prefixlen
        ):
            yield subnet, mask


def _size_fault(config: Config, subnet: Subnet) -> tuple[str, str] | None:
    network = subnet.network
    bits = subnet.network.max_prefixlen
    if subnet.field == SERVICE:
        if network.num_addresses < 11:
            return (
                "has no room for the DNS service, its tenth address",
                f"use a /{bits - 8} or wider",
            )
        # kubeadm had this limit in every release that was measured.
        if bits - network.prefixlen > 20 and not (
            config.version and config.version.minor > (1, 34)
        ):
            return "has more than 20 bits of addresses", f"use a /{bits - 20} or narrower"
        return None
    if config.arg(CONTROLLER_MANAGER, "allocate-node-cidrs") == "false":
        return None
    flags = (f"node-cidr-mask-size-ipv{network.version}", "node-cidr-mask-size")
    if any(
        config.hidden(ARGS, CONTROLLER_MANAGER, flag) for flag in (*flags, "allocate-node-cidrs")
    ):
        return None
    given = next(filter(None, (config.arg(CONTROLLER_MANAGER, flag) for flag in flags)), "")
    usual = _NODE_MASKS[network.version]
    masks = [int(given) if given.isdecimal() and len(given) < 4 else usual]
    if not config.arg(CONTROLLER_MANAGER, flags[0]):  # kubeadm's own check reads only that flag.
        masks.append(usual)
    change = f"or set kube-controller-manager's {flags[0]}"
    for mask in masks:
        if network.prefixlen > mask:
            return f"cannot hold even one node's /{mask}", f"use a /{mask - 8} or so, {change}"
        if mask - network.prefixlen > 16:
            return (
                f"is more than 16 bits wider than a node's /{mask}",
                f"use a /{mask - 16} or narrower, {change}",
            )
    return None


def validity(config: Config) -> Iterator[Finding]:
    """cidr-invalid."""
    for field, title in _TITLES.items():
        place = config.place(CLUSTER, "networking", field)
        for text in _texts(config, field):
            if not as_network(text):
                message = f"The {title} {text!r} is not a subnet."
                yield place.error(
                    "cidr-invalid", text, message, "write ADDRESS/LENGTH, as in 10.244.0.0/16"
                )
        read = subnets(config, field)
        whole = config.text(CLUSTER, "networking", field)
        if read and " " in whole:
            message = f"The {title} {whole!r} has a space, which kubeadm refuses."
            yield place.error("cidr-invalid", whole, message, "take out the spaces")
        if len({subnet.network.version for subnet in read}) < len(read):
            message = f"The {title} lists two subnets of one address family."
            yield place.error(
                "cidr-invalid", read[-1].text, message, "give at most one IPv4 and one IPv6 subnet"
            )
        for subnet in read:
            if fault := _size_fault(config, subnet):
                yield place.error(
                    "cidr-invalid", subnet.text, f"The {title} {subnet.text} {fault[0]}.", fault[1]
                )


def overlap(config: Config) -> Iterator[Finding]:
    """cidr-overlap."""
    for pods in subnets(config, POD):
        for services in subnets(config, SERVICE):
            if pods.network.version == services.network.version and pods.network.overlaps(
                services.network
            ):
                message = (
                    f"The pod subnet {pods.text} overlaps {services}, which runs from "
                    f"{services.network[0]} to {services.network[-1]}."
                )
                place = pods.place if pods.place.file else services.place
                yield place.error("cidr-overlap", pods.text, message, "move one of the two")


def address_outside(known: list[Subnet], text: str, what: str, place: Place) -> Iterator[Finding]:
    """address-in-cidr, for one address."""
    address = as_address(text)
    for subnet in known:
        if address and not address.is_unspecified and address in subnet.network:
            message = (
                f"{what} {text} is inside {subnet}, so host routes and cluster routes collide."
            )
            fix = f"choose a {_TITLES[subnet.field]} outside the hosts' network"
            yield (subnet.place if subnet.place.file else place).error(
                "address-in-cidr", subnet.text, message, fix
            )


def addresses(config: Config) -> Iterator[Finding]:
    """address-in-cidr, for the addresses in the documents."""
    known = subnets(config)
    for path in (
        (INIT, "localAPIEndpoint", "advertiseAddress"),
        (JOIN, "controlPlane", "localAPIEndpoint", "advertiseAddress"),
    ):
        yield from address_outside(
            known, config.text(*path), "The node address", config.place(*path)
        )
    for text in (config.arg(KUBELET, "node-ip") or "").split(","):
        yield from address_outside(
            known, text, "The node address", config.place(ARGS, KUBELET, "node-ip")
        )
    endpoint = (CLUSTER, "controlPlaneEndpoint")
    host = split_endpoint(config.text(*endpoint))[0]
    yield from address_outside(known, host, "The control-plane endpoint", config.place(*endpoint))


def dns(config: Config) -> Iterator[Finding]:
    """dns-outside-service-cidr. A link-local address is how a node-local cache is used."""
    services = subnets(config, SERVICE)
    if not services or services[0].network.num_addresses < 11:
        return
    for text in config.items(KUBELET, "clusterDNS"):
        address = as_address(str(text))
        if (
            address
            and not address.is_link_local
            and not any(address in s.network for s in services)
        ):
            real = services[0].network[10]
            message = (
                f"Pods are told to ask {address} for names, but the DNS service will be {real}."
            )
            fix = f"write {real}, or delete clusterDNS"
            place = config.place(KUBELET, "clusterDNS")
            # Anywhere else than in the default range, it may be a resolver of the user's own.
            stale = address in ipaddress.ip_network(DEFAULT_SERVICE_SUBNET)
            yield (place.error if stale else place.warning)(
                "dns-outside-service-cidr", "clusterDNS", message, fix
            )


def endpoint(config: Config) -> Iterator[Finding]:
    """endpoint-missing."""
    joins = config.get(JOIN, "controlPlane") is not None and config.get(CLUSTER) is not None
    if joins and not config.partial and absent(config, CLUSTER, "controlPlaneEndpoint"):
        message = "kubeadm refuses a second control-plane node in a cluster that was made without a shared endpoint."
        name = "controlPlaneEndpoint" if config.from_file else "lockstep_control_plane_endpoint"
        fix = f"set {name} to a load balancer or virtual address"
        yield config.place(JOIN, "controlPlane").error(
            "endpoint-missing", "controlPlaneEndpoint", message, fix
        )


RULES = (validity, overlap, addresses, dns, endpoint)
