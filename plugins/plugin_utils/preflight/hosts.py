"""Checks of one host against what the inventory wants of it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.containerd import CONFIG
from ...module_utils.findings import Finding, Refusal
from ...module_utils.observe import membership
from ...module_utils.packages import ensure as packages
from ..compare import record as records
from ..inventory.model import Cluster, Host, Identity
from ..model.config import JOIN, KUBELET
from ..model.located import Place, listing
from ..render import containerd as runtime
from ..rules import network
from ..rules.gates import RESIZE
from ..rules.kubelet import accepts_swap

Facts = Mapping[str, Any]
MOST_SKEW = 10


def identify(cluster: Cluster, host: Host, facts: Facts) -> Identity:
    """The inventory's word first, then what the node joined with, then what the host says."""
    joined = facts["record"]["settings"]["node"] if facts["state"] == membership.MEMBER else {}
    found = []
    for subnet in network.subnets(cluster.config, network.SERVICE):
        family = subnet.network.version
        fitting = [a for a in facts["addresses"] if (":" in a) == (family == 6)]
        reached = [a for a in host.offline_identity.addresses if a in fitting]
        found += [facts["default_addresses"][str(family)] or next(iter(reached), None)]
    addresses = (
        host["node_address"] or joined.get("address") or (found[0] and filter(None, found)) or ()
    )
    return Identity(host["node_name"] or joined.get("name") or facts["hostname"], tuple(addresses))


def address(host: Host, identity: Identity, facts: Facts) -> Iterator[Finding]:
    has = listing(facts["addresses"]) or "none"
    place, fix = host.place("node_address"), "set lockstep_node_address to an address of the host"
    if not identity.addresses:
        message = f"The host has no default route to take its address from. Its addresses: {has}."
        yield place.error("host-address", host.name, message, fix)
    for missing in (a for a in identity.addresses if a not in facts["addresses"]):
        yield place.error(
            "host-address", missing, f"{missing} is not on the host. Its addresses: {has}.", fix
        )


def system(cluster: Cluster, host: Host, facts: Facts) -> Iterator[Finding]:
    config, place = host.configs[JOIN], host.place("packages")
    if not facts["systemd"]:
        yield Place().error(
            "host-unsupported", "systemd", "The host does not run systemd.", "use a host that does"
        )
    if host["packages"] == "present":
        yield from packages.lacks(facts["versions"], str(cluster.version), runtime.is_managed(host))
    elif not facts["apt"]:
        message = f"{facts['distribution']} is not Debian or Ubuntu, so Lockstep cannot install packages on it."
        fix = "install containerd, kubeadm, kubelet and kubectl yourself, and set lockstep_packages: present"
        yield place.error("host-unsupported", "packages", message, fix)
    refuses_v1 = config.get(KUBELET, "failCgroupV1", default=cluster.version.minor >= (1, 35))
    if facts["cgroup"] is None or (facts["cgroup"] == 1 and refuses_v1):
        message = (
            f"The host has {'cgroup v1' if facts['cgroup'] else 'no cgroups'}, on which this "
            "kubelet refuses to start."
        )
        yield Place().error(
            "host-cgroup", "cgroup", message, "boot it with systemd.unified_cgroup_hierarchy=1"
        )
    if facts["swap"] and host.kernel.swap == "unmanaged" and not accepts_swap(config):
        message = f"Swap is on ({listing(facts['swap'])}), and the kubelet would exit."
        yield host.place("swap").error(
            "swap-config", "failSwapOn", message, "set lockstep_swap to disabled or keep"
        )


def container_runtime(cluster: Cluster, host: Host, facts: Facts) -> Iterator[Finding]:
    if not runtime.is_managed(host):
        return
    observed = facts["containerd"]
    numbers = tuple(map(int, re.findall(r"\d+", observed["version"] or "")))
    if numbers and numbers < (1, 6):
        message = f"containerd {observed['version']} lacks the CRI version that the kubelet needs."
        yield Place().error(
            "host-runtime", "containerd", message, "install containerd 1.6 or later"
        )
    elif numbers and numbers < (1, 6, 9) and host.configs[JOIN].gates(KUBELET).get(RESIZE):
        message = (
            f"{RESIZE} needs containerd 1.6.9 or later, and the host has {observed['version']}."
        )
        yield Place().error("gate-needs-runtime", RESIZE, message, "upgrade containerd")
    record = facts["record"] if facts["state"] == membership.MEMBER else None
    try:
        runtime.files(runtime.wanted(cluster, host, observed, record), observed)
    except Refusal as refusal:
        yield Place(file=CONFIG).error("host-runtime", "containerd", refusal.cause, refusal.fix)


def adoptable(host: Host, facts: Facts) -> bool:
    """Whether something else has joined the host to the cluster that the inventory names."""
    joined = facts["state"] == membership.FOREIGN and membership.KUBELET_CONF in facts["remains"]
    return joined and bool(host["cluster_ca"]) and facts["fingerprint"] == host["cluster_ca"]


def as_adopted(cluster: Cluster, host: Host, facts: Facts) -> Facts:
    """The facts with the record that the host is about to get."""
    mode = cluster.offline_mode(host)
    settings = records.settings(host, identify(cluster, host, facts), mode)
    record = {"mode": mode, "settings": settings, "adopted": True}
    return {**facts, "state": membership.MEMBER, "record": record}


def history(cluster: Cluster, host: Host, facts: Facts, ca: str | None) -> Iterator[Finding]:
    """What earlier clusters and runs have left. `ca` is this cluster's, if it exists."""
    state = facts["state"]
    other = state == membership.MEMBER and (
        facts["ca"] != ca or host["cluster_ca"] not in (None, facts["fingerprint"])
    )
    if state == membership.FOREIGN or other:
        message = f"The host has files of a cluster that is not this inventory's: {listing(facts['remains'], 3)}."
        fix = "check that this is the host you mean; if that cluster is not needed, run `kubeadm reset` on it"
        if not (other or host["cluster_ca"]) and membership.KUBELET_CONF in facts["remains"]:
            fix += ". To adopt it, begin with `lockstep import --kubeconfig`"
        yield Place().error("host-remains", host.name, message, fix)
    elif state == membership.MEMBER:
        for program in ("kubeadm", "kubelet"):
            if (found := facts["versions"][program]) != str(cluster.version):
                message = f"The node has {program} {found}, not {cluster.version}, and its packages are never changed."
                fix = "state the version that the cluster has, or finish its upgrade with kubeadm"
                yield Place().error("change-refused", program, message, fix)
    elif state == membership.FRESH and facts["cni_configs"] and host["network_manifests"]:
        message = (
            f"/etc/cni/net.d already holds {listing(facts['cni_configs'])}, and containerd uses "
            "the first file there."
        )
        yield Place().warning(
            "host-remains", host.name, message, "delete them if they are left from another cluster"
        )


def clock(facts: Facts, reference: Facts, name: str) -> Iterator[Finding]:
    """Each clock is known only within the time that its answer took, so slowness is not skew."""
    (early, late), (their_early, their_late) = facts["offset"], reference["offset"]
    skew = max(early - their_late, their_early - late)
    if skew > MOST_SKEW:
        side = "ahead of" if early > their_late else "behind"
        message = f"The host's clock is at least {skew:.0f} s {side} {name}'s."
        yield Place().error(
            "host-clock", "clock", message, "synchronise them, with systemd-timesyncd or chrony"
        )
