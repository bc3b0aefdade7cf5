"""All that `site` needs to know of a host before it changes anything."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import re
import socket
import time
from collections.abc import Mapping
from typing import Any

from .. import containerd
from ..apply import balancer, job
from ..commands import attempt, enabled, which
from ..files import Tree
from ..findings import Refusal
from ..kernel.swap import active_swap
from ..outcome import Outcome
from ..packages import ensure as packages
from . import installed, membership, overview, processes, survey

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


def member(tree: Tree, patch_folder: str) -> dict[str, Any]:
    return {
        "unfinished": job.unfinished(),
        "files": installed.files(tree),
        "kubelet_flags": tree.read(installed.KUBELET_FLAGS),
        "kubelet_sources": installed.kubelet_sources(tree),
        "kubelet_runs": bool(processes.find("kubelet")),
        "patches": survey.patches_digest(tree, patch_folder),
        "survey": survey.cached(tree),
    }


def _in_order(tree: Tree, wanted: Mapping[str, Any], versions: Mapping[str, Any]) -> dict[str, Any]:
    """What lets a run pass over the modules for packages, containerd and the kubeadm file."""
    runtime = {"version": versions["containerd"], "pause": None, "files": containerd.files_of(tree)}
    with contextlib.suppress(Refusal):
        if processes.find("containerd") and enabled("containerd"):
            runtime["effective"] = containerd.effective(None)
    trial, installed_well = Outcome(check=True, data={"versions": versions}), False
    with contextlib.suppress(Refusal):
        if wanted["packages"] and versions["kubeadm"] == wanted["version"]:
            packages.ensure(wanted["packages"], trial)
            installed_well = not trial.changes
    asked = membership.digest(json.dumps(wanted["packages"], sort_keys=True))
    private = [path for path in wanted["rendered"] if tree.mode(path) & 0o777 in (0, 0o600)]
    rendered = {path: membership.digest(tree.read(path)) for path in private}
    return {"containerd": runtime, "packages": installed_well and asked, "rendered": rendered}


def _interfaces() -> dict[str, str]:
    """The interface that has each address."""
    rows = (line.split() for line in attempt("ip", "-o", "address").out.splitlines())
    return {row[3].partition("/")[0]: row[1] for row in rows if len(row) > 3}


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
        balancer=balancer.observe(tree),
        interfaces=_interfaces() if wanted["endpoint"] else {},
        cni_configs=[
            name for name in tree.names("/etc/cni/net.d") if name.endswith((".conf", ".conflist"))
        ],
    )
    if joined := membership.KUBELET_CONF in facts["remains"]:
        facts.update(member(tree, wanted["patch_folder"]))
    facts.update(_in_order(tree, wanted, facts["versions"]))
    if not joined and facts["versions"]["kubeadm"] == wanted["version"]:
        pause = containerd.pause_image(wanted["version"], wanted["image_repository"])
        facts["containerd"]["pause"] = pause
    adopted = facts["fingerprint"] and facts["fingerprint"] == wanted["adopt"]
    if (facts["state"] == membership.MEMBER or adopted) and tree.exists(membership.ADMIN_CONF):
        facts["cluster"] = overview.observe()
    elif facts["state"] == membership.FRESH and wanted["endpoint"]:
        facts["endpoint_answers"] = overview.answers(wanted["endpoint"])
    facts["time"] = time.time()
