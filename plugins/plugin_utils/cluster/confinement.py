"""Checks of SELinux and firewalld. They warn: both can be set up in ways that are not read here."""

from collections.abc import Iterable, Iterator, Sequence

from ...module_utils.findings import Finding
from ...module_utils.observe.confinement import SELINUX, Zone
from ...module_utils.observe.facts import NodeFacts
from ..inventory.model import Cluster, Host, Identity
from ..model.located import Place, listing
from ..rules import network

_ALIASES = {"112": "vrrp"}


def selinux(facts: NodeFacts) -> Iterator[Finding]:
    found = facts.system.confinement
    if found.enforcing or found.enforcing_at_boot:
        when = "is enforcing" if found.enforcing else "will be enforcing after the next boot"
        message = f"SELinux {when}, and may keep pods and the network plugin from the host's files."
        fix = f"run `setenforce 0`, and set SELINUX=permissive in {SELINUX}"
        yield Place().warning("host-selinux", "selinux", message, fix)


def _zone_of(zones: Sequence[Zone], source: str, interface: str | None = None) -> Zone:
    """firewalld goes by the source first, and then by the interface."""
    wanted = network.as_network(source)

    def holds(zone: Zone) -> bool:
        ranges = filter(None, map(_as_range, zone.sources))
        return bool(wanted and any(wanted[0] in own and wanted[-1] in own for own in ranges))

    return min(zones, key=lambda z: (not holds(z), interface not in z.interfaces, not z.default))


def _as_range(source: str) -> network.Network | None:
    bits = "" if "/" in source else "/128" if ":" in source else "/32"
    return network.as_network(source + bits)


def _admits(zone: Zone, need: str) -> bool:
    port, _, protocol = need.rpartition("/")
    for entry in zone.admits:
        span, _, own = entry.rpartition("/")
        low, _, high = span.partition("-")
        within = not span or bool(port and int(low) <= int(port) <= int(high or low))
        if _ALIASES.get(own, own) == protocol and within:
            return True
    return zone.accepts_all


def firewall(
    cluster: Cluster,
    host: Host,
    identity: Identity,
    ports: Iterable[int],
    facts: NodeFacts,
    plugin_ports: Sequence[str],
) -> Iterator[Finding]:
    """The other nodes are taken to be in this one's own zone. NodePorts are forwarded past zones."""
    if not ((zones := facts.system.confinement.zones) and identity.address):
        return
    own = _as_range(identity.address)
    zone = _zone_of(zones, str(own), facts.interfaces.get(identity.address))
    needs = [*(f"{port}/tcp" for port in sorted(ports)), *plugin_ports]
    if host.control_plane and host.settings.virtual_address:
        needs += [f"{network.split_endpoint(cluster.endpoint)[1]}/tcp", "vrrp"]
    closed = [need for need in needs if not _admits(zone, need)]
    subnets = [str(subnet.network) for subnet in network.subnets(cluster.config, network.POD)]
    distrusted = [subnet for subnet in subnets if not _zone_of(zones, subnet).accepts_all]
    options = [f"--add-{'port' if '/' in need else 'protocol'}={need}" for need in closed]
    commands = [
        *([f"--permanent --zone={zone.name} {' '.join(options)}"] if closed else []),
        *(f"--permanent --zone=trusted --add-source={subnet}" for subnet in distrusted),
    ]
    if commands:
        blocked = [*closed, *(f"the pods of {subnet}" for subnet in distrusted)]
        message = f"firewalld does not admit {listing(blocked, 9)}."
        line = " && ".join(f"firewall-cmd {command}" for command in (*commands, "--reload"))
        yield Place().warning("host-firewall", "firewalld", message, f"run `{line}`")
