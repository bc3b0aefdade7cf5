"""Checks of one host against what the inventory wants of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils.findings import Finding
from ...module_utils.observe import membership
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import ATTEMPT_LOCK
from ...module_utils.observe.overview import ApiNode
from ...module_utils.packages import ensure as packages
from ...module_utils.packages import family
from ..inventory import record as records
from ..inventory.model import Cluster, Host, Identity
from ..model.config import JOIN, KUBELET
from ..model.located import Place, listing
from ..render import containerd as runtime
from ..rules import network
from ..rules.kubelet import accepts_swap

MOST_SKEW = 10


def identify(cluster: Cluster, host: Host, facts: NodeFacts) -> Identity:
    """The inventory's word first, then what the node joined with, then what the host says."""
    joined = (
        facts.membership.record.settings["node"]
        if facts.membership.state == membership.MEMBER
        else {}
    )
    found = []
    for subnet in network.subnets(cluster.config, network.SERVICE):
        family = subnet.network.version
        fitting = [a for a in facts.addresses if (":" in a) == (family == 6)]
        reached = [a for a in host.offline_identity.addresses if a in fitting]
        found += [facts.default_addresses[str(family)] or next(iter(reached), None)]
    addresses = (
        host.settings.node_address
        or joined.get("address")
        or (found[0] and filter(None, found))
        or ()
    )
    return Identity(
        host.settings.node_name or joined.get("name") or facts.hostname, tuple(addresses)
    )


def node_name_of_unseen(host: Host, nodes: Mapping[str, ApiNode]) -> str:
    """Return the name that a host's node must have, if the host itself cannot be asked."""
    offline = host.offline_identity
    held = (name for name, node in nodes.items() if node.held == host.name)
    by_address = (name for name, node in nodes.items() if offline.address in node.addresses)
    return str(host.settings.node_name or next(held, None) or next(by_address, offline.name))


def address(host: Host, identity: Identity, facts: NodeFacts) -> Iterator[Finding]:
    has = listing(facts.addresses) or "none"
    place = host.place("node_address")
    fix = "set lockstep_node_address to an address of the host"
    if not identity.addresses:
        message = f"The host has no default route to take its address from. Its addresses: {has}."
        yield place.error("host-address", host.name, message, fix)
    for missing in (a for a in identity.addresses if a not in facts.addresses):
        yield place.error(
            "host-address", missing, f"{missing} is not on the host. Its addresses: {has}.", fix
        )


def system(cluster: Cluster, host: Host, facts: NodeFacts) -> Iterator[Finding]:
    config = host.configs[JOIN]
    place = host.place("packages")
    if not facts.system.systemd:
        yield Place().error(
            "host-unsupported", "systemd", "The host does not run systemd.", "use a host that does"
        )
    if host.settings.packages == "install" and not facts.system.installs:
        message = f"{facts.system.distribution} is not {family.SUPPORTED}, so Lockstep cannot install packages on it."
        yield place.error("host-unsupported", "packages", message, family.BY_HAND)
    refuses_v1 = config.get(KUBELET, "failCgroupV1", default=cluster.version.minor >= (1, 35))
    if facts.system.cgroup is None or (facts.system.cgroup == 1 and refuses_v1):
        message = (
            f"The host has {'cgroup v1' if facts.system.cgroup else 'no cgroups'}, on which this "
            "kubelet refuses to start."
        )
        yield Place().error(
            "host-cgroup", "cgroup", message, "boot it with systemd.unified_cgroup_hierarchy=1"
        )
    if facts.system.swap and host.kernel.swap == "unmanaged" and not accepts_swap(config):
        message = f"Swap is on ({listing(facts.system.swap)}), and the kubelet would exit."
        yield host.place("swap").error(
            "swap-config", "failSwapOn", message, "set lockstep_swap to disabled or keep"
        )


def adopted(
    cluster: Cluster, hosts: Mapping[str, Host], facts: Mapping[str, NodeFacts]
) -> dict[str, NodeFacts]:
    """The facts of hosts that are in this cluster with no record, with the one that they are to get.

    The inventory names the cluster's CA, or the hosts that have a record show it.
    """
    known = {f.membership.ca for f in facts.values() if f.membership.state == membership.MEMBER}
    found = {}
    for name, own in facts.items():
        host = hosts[name]
        has = own.membership
        ours = (
            has.fingerprint == host.settings.cluster_ca
            if host.settings.cluster_ca
            else has.ca in known
        )
        if ours and has.state == membership.FOREIGN and has.has_joined:
            mode = cluster.offline_mode(host)
            record = records.of_new_node(cluster, host, identify(cluster, host, own), mode)
            member = replace(has, state=membership.MEMBER, record=replace(record, adopted=True))
            found[name] = replace(own, membership=member)
    return found


def _remains(host: Host, has: membership.Membership, ca: str | None) -> Finding:
    files = listing(has.remains, 3)
    if has.has_joined and has.fingerprint and not (ca or host.settings.cluster_ca):
        message = (
            f"The host is in a cluster, and has no record of Lockstep's that says which: {files}."
        )
        fix = (
            f'if that is this inventory\'s cluster, set lockstep_cluster_ca: "{has.fingerprint}", and site '
            "takes the host over with no restart. To adopt another, begin with `lockstep import --kubeconfig`"
        )
    elif ca and has.ca == ca:
        message = (
            f"The host has this cluster's CA and files, but not {membership.KUBELET_CONF}: {files}."
        )
        fix = f"restore that file; or take the node out with remove_node -e lockstep_remove={host.name}, and run site"
    else:
        message = f"The host has files of a cluster that is not this inventory's: {files}."
        fix = "check that this is the host you mean; if that cluster is not needed, run `kubeadm reset` on it"
    return Place().error("host-remains", host.name, message, fix)


def history(cluster: Cluster, host: Host, facts: NodeFacts, ca: str | None) -> Iterator[Finding]:
    """What earlier clusters and runs have left. `ca` is this cluster's, if it exists."""
    has = facts.membership
    state = facts.membership.state
    named_another = host.settings.cluster_ca not in (None, has.fingerprint)
    if state == membership.MEMBER and named_another:
        message = "The host is in another cluster than the one that lockstep_cluster_ca names."
        fix = f'check that this is the host you mean; its CA is "{has.fingerprint}"'
        yield host.place("cluster_ca").error("host-remains", host.name, message, fix)
    elif state == membership.MEMBER and ca is None:
        message = "The host is in a cluster, and none of the control-plane hosts that answered is."
        fix = "list that cluster's control-plane hosts; if it is gone, run the reset playbook"
        yield Place().error("host-remains", host.name, message, fix)
    elif state == membership.FOREIGN or (state == membership.MEMBER and has.ca != ca):
        yield _remains(host, has, ca)
    elif state == membership.FRESH and facts.system.cni_configs and host.has_network_plugin:
        message = (
            f"/etc/cni/net.d already holds {listing(facts.system.cni_configs)}, and containerd uses "
            "the first file there."
        )
        yield Place().warning(
            "host-remains", host.name, message, "delete them if they are left from another cluster"
        )


def versions(cluster: Cluster, host: Host, facts: NodeFacts, selected: bool) -> Iterator[Finding]:
    """Outside an upgrade, a node must have the inventory's version."""
    if facts.membership.state == membership.MEMBER:
        for program in ("kubeadm", "kubelet"):
            if (found := facts.versions[program]) != str(cluster.version):
                message = f"The node has {program} {found}, not {cluster.version}."
                fix = "run the playbook lockstep.kubeadm.upgrade, or state the version that the cluster has"
                yield Place().error("change-refused", program, message, fix)
    if selected and host.settings.packages == "present":
        yield from packages.lacks(facts.versions, str(cluster.version), runtime.is_managed(host))


def clock(facts: NodeFacts, reference: NodeFacts, name: str) -> Iterator[Finding]:
    """Each clock is known only within the time that its answer took, so slowness is not skew."""
    (early, late) = facts.offset
    (their_early, their_late) = reference.offset
    skew = max(early - their_late, their_early - late)
    if skew > MOST_SKEW:
        side = "ahead of" if early > their_late else "behind"
        message = f"The host's clock is at least {skew:.0f} s {side} {name}'s."
        yield Place().error(
            "host-clock", "clock", message, "synchronise them, with systemd-timesyncd or chrony"
        )


def still_joining() -> Iterator[Finding]:
    """Taking the attempt back would delete the Node of a host that is about to be a member."""
    message = "An earlier run's kubeadm init or join is still at work on the host."
    fix = f"wait for it, or end the process that has {ATTEMPT_LOCK} open, and run again"
    yield Place().error("change-refused", "kubeadm", message, fix)
