"""All that `site` needs to know of a host before it changes anything."""

from __future__ import annotations

import ipaddress
import re
import socket
import time
from collections.abc import Mapping
from typing import Any

from . import containerd, packages
from .cluster import membership, objects
from .commands import which
from .files import Tree
from .kernel.swap import active_swap
from .outcome import Outcome

# Documentation addresses. Connecting a datagram socket asks the routing table and sends nothing.
_BEYOND = {"4": (socket.AF_INET, "203.0.113.1"), "6": (socket.AF_INET6, "2001:db8:ffff::1")}


def _default_address(family: socket.AddressFamily, beyond: str) -> str | None:
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((beyond, 9))
            address = ipaddress.ip_address(probe.getsockname()[0].partition("%")[0])
    except OSError:
        return None
    return None if address.is_link_local or address.is_loopback else str(address)


def _addresses(tree: Tree) -> list[str]:
    four = re.findall(
        r"-- (\S+)\n(?:\s+/.*\n)*?\s+/32 host LOCAL", tree.read("/proc/net/fib_trie") or ""
    )
    six = [
        int(line.split()[0], 16) for line in (tree.read("/proc/net/if_inet6") or "").splitlines()
    ]
    found = dict.fromkeys([*map(ipaddress.ip_address, four), *map(ipaddress.IPv6Address, six)])
    return [str(address) for address in found if not (address.is_loopback or address.is_link_local)]


def _cgroup_version(tree: Tree) -> int | None:
    if tree.exists("/sys/fs/cgroup/cgroup.controllers"):
        return 2
    return 1 if tree.exists("/sys/fs/cgroup/cpu") else None


def identity() -> dict[str, Any]:
    return {
        "hostname": socket.gethostname().lower(),
        "addresses": _addresses(Tree()),
        "default_addresses": {
            version: _default_address(*target) for version, target in _BEYOND.items()
        },
    }


def gather(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree, facts = Tree(), outcome.data
    facts.update(identity(), **membership.observe(tree, wanted["etcd_folder"]))
    if wanted["identity_only"]:
        return
    release = dict(
        re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", tree.read("/etc/os-release") or "")
    )
    family = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    facts.update(
        distribution=release.get("PRETTY_NAME", "This system"),
        apt=bool({"debian", "ubuntu"} & set(family) and which("apt-get")),
        systemd=tree.exists("/run/systemd/system"),
        cgroup=_cgroup_version(tree),
        swap=active_swap(tree),
        versions=packages.versions(),
        containerd=containerd.observe(tree, wanted["version"], wanted["image_repository"]),
        cni_configs=[
            name for name in tree.names("/etc/cni/net.d") if name.endswith((".conf", ".conflist"))
        ],
    )
    if facts["state"] == membership.MEMBER and tree.exists(membership.ADMIN_CONF):
        facts["cluster"] = objects.observe()
    facts["time"] = time.time()
