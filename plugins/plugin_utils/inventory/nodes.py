"""Checks that compare a cluster's nodes with each other and with the subnets."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.findings import Finding
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROLLER_MANAGER,
    INIT,
    JOIN,
    KUBELET,
    Config,
)
from ..model.located import Path, listing
from ..rules import network, ports
from ..rules.flags import Flags
from . import hardening
from .model import Host, Identity
from .values import is_node_name


def identities(nodes: Sequence[tuple[Host, Identity]], config: Config) -> Iterator[Finding]:
    """host-name, host-address and address-in-cidr. An empty name is one that is not known yet."""
    subnets = network.subnets(config)
    names: dict[str, list[Host]] = defaultdict(list)
    addresses: dict[str, list[Host]] = defaultdict(list)
    for host, identity in nodes:
        if identity.name:
            names[identity.name].append(host)
        if identity.name and not is_node_name(identity.name):
            message = f"{identity.name!r} cannot be a node's name: it must be a DNS name of at most 63 characters."
            finding = host.place("node_name").error(
                "host-name", identity.name, message, "set lockstep_node_name"
            )
            yield replace(finding, host=host.name)
        for address in identity.addresses:
            addresses[address].append(host)
            for finding in network.address_outside(
                subnets, address, "The node address", host.place("node_address")
            ):
                yield replace(finding, host=host.name)
    for what, table in (("name", names), ("address", addresses)):
        for value, hosts in table.items():
            if len(hosts) > 1:
                message = (
                    f"{listing(host.name for host in hosts)} have the same node {what}, {value}."
                )
                fix = f"give each its own lockstep_node_{what}"
                if what == "address":
                    fix += ", on the network that they share: behind NAT, every VM has the same default address"
                yield hosts[0].place(f"node_{what}").error(f"host-{what}", value, message, fix)


def _pod_ranges(members: Sequence[Host]) -> Iterator[Finding]:
    for subnet, mask in network.node_ranges(Flags(members[0].configs[JOIN], CONTROLLER_MANAGER)):
        if (count := 2 ** (mask - subnet.network.prefixlen)) < len(members):
            message = (
                f"The pod subnet {subnet.text} has a /{mask} for only {count} of the {len(members)} "
                "nodes. The others get no pod range, which most network plugins need."
            )
            wider = mask - (len(members) - 1).bit_length()
            fix = f"use a /{wider} or wider, or raise kube-controller-manager's node-cidr-mask-size"
            yield subnet.place.warning("value-risky", subnet.text, message, fix)


def _local_ports(members: Sequence[Host]) -> Iterator[Finding]:
    """Once for all hosts that have the same sysctls."""
    config = members[0].configs[JOIN]
    server = Flags(config, API_SERVER)
    seen = set()
    for host in members:
        sysctls = {sysctl.key: sysctl for sysctl in host.kernel.sysctls}
        stated = sysctls.get(ports.LOCAL_PORTS)
        reserved = sysctls.get(ports.RESERVED_PORTS)
        if (stated, reserved) in seen:
            continue
        seen.add((stated, reserved))
        local = ports.KERNELS_LOCAL_PORTS
        place = config.place(ARGS, API_SERVER, ports.NODE_PORTS)
        if stated:
            bounds = re.fullmatch(r"\s*(\d{1,5})\s+(\d{1,5})\s*", stated.value)
            if not bounds or stated.minimum:
                continue
            local = range(int(bounds[1]), int(bounds[2]) + 1)
            place = stated.place
        yield from ports.local_ports(server, local, reserved.value if reserved else "", place)


def ranges(members: Sequence[Host]) -> Iterator[Finding]:
    """value-risky: ranges of addresses and of ports that do not suit the hosts."""
    yield from _pod_ranges(members)
    yield from _local_ports(members)


def snapshot_timer(host: Host) -> Iterator[Finding]:
    if host.settings.backup_seconds and not host.settings.etcd_snapshots:
        message = (
            "lockstep_backup_seconds asks for snapshots, and lockstep_etcd_snapshots: 0 for none."
        )
        place = host.place("backup_seconds")
        yield place.error(
            "variable-conflict", "lockstep_backup_seconds", message, "drop one of them"
        )


def serving_certificates(members: Sequence[Host]) -> Iterator[Finding]:
    """variable-conflict: hardening has the API servers verify every kubelet, or none."""
    first = members[0]
    if first.settings.hardening != hardening.CIS or not first.configs[JOIN].arg(
        API_SERVER, hardening.KUBELET_CA
    ):
        return
    for host in members:
        config = host.configs[JOIN]
        if not (hardening.is_served_signed(config) or config.get(KUBELET, "tlsCertFile")):
            message = f"The API servers would not accept the certificate that the kubelet of {host.name} signs itself."
            fix = f'turn {hardening.SERVING} on there, or set {hardening.KUBELET_CA}: "" in lockstep_extra_args'
            place = config.place(KUBELET, hardening.SERVING)
            yield place.error("variable-conflict", hardening.SERVING, message, fix)
            return


def virtual_address(control_plane: Sequence[Host], config: Config) -> Iterator[Finding]:
    """variable-conflict: haproxy shares the hosts with the API servers, and keepalived needs an address."""
    if not (control_plane and control_plane[0].settings.virtual_address):
        return
    first = control_plane[0]
    address, port = network.split_endpoint(config.text(CLUSTER, "controlPlaneEndpoint"))
    own = {
        str(first.configs[INIT].get(INIT, "localAPIEndpoint", "bindPort") or 6443),
        str(first.configs[JOIN].get(JOIN, "controlPlane", "localAPIEndpoint", "bindPort") or 6443),
    }
    taken = [host.name for host in control_plane if address in host.offline_identity.addresses]
    if not network.as_address(address) or not port or port in own or taken:
        message = (
            f"lockstep_control_plane_endpoint is {taken[0]}'s own address, so it cannot move between hosts."
            if taken
            else "With lockstep_virtual_address, lockstep_control_plane_endpoint must be an IP address, "
            f"with another port than the API servers' {listing(sorted(own))}."
        )
        fix = "give a free address of the hosts' network, as in 192.0.2.100:8443"
        yield first.place("virtual_address").error(
            "variable-conflict", "lockstep_virtual_address", message, fix
        )


def own_fields(host: Host) -> Iterator[Finding]:
    """variable-conflict: upstream fields that say something else than the node's own variables."""
    name = host.settings.node_name
    addresses = host.settings.node_address
    address = next(iter(addresses), None)
    taints = [taint.as_json() for taint in host.taints]
    for mode, config in host.configs.items():
        endpoint = (INIT,) if mode == INIT else (JOIN, "controlPlane")
        fields: Mapping[Path, tuple[str, object]] = {
            (mode, "nodeRegistration", "name"): ("lockstep_node_name", name),
            (ARGS, KUBELET, "hostname-override"): ("lockstep_node_name", [name]),
            (*endpoint, "localAPIEndpoint", "advertiseAddress"): ("lockstep_node_address", address),
            (ARGS, API_SERVER, "advertise-address"): ("lockstep_node_address", [address]),
            (ARGS, KUBELET, "node-ip"): ("lockstep_node_address", [",".join(addresses)]),
            (mode, "nodeRegistration", "taints"): (
                "lockstep_node_taints and the kube_node group",
                taints,
            ),
        }
        for path, (variable, wanted) in fields.items():
            if config.get(*path) not in (None, wanted):
                place = config.place(*path)
                message = (
                    f"{place.label} contradicts {variable}, from which each node gets its own."
                )
                yield place.error(
                    "variable-conflict", path[-1], message, f"remove it, and use {variable}"
                )
