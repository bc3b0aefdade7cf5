"""What must hold of the files and credentials that a restart would put into effect, for every playbook."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...module_utils.findings import Finding
from ..render import pki
from . import credentials, encryption, named, reading
from .model import Edit
from .reading import Reading
from .site import Site


def _of_members(site: Site, readings: Mapping[str, Reading], staged: bool) -> Iterator[Finding]:
    for host, view in readings.items():
        yield from named.of_node(host, view, site.cluster.version.minor)
    if planes := {host: view for host, view in readings.items() if host in site.control_plane}:
        yield from () if staged else encryption.of_own_file(site, planes)
        yield from () if site.layout.offline else credentials.refusals(site, planes)


def with_inventory(site: Site, edits: Mapping[str, Sequence[Edit]]) -> Iterator[Finding]:
    """For `site`. A run with no control-plane host has no business with their files."""
    layout = site.layout
    central = any(site.hosts[host].control_plane for host in layout.selected)
    members = {
        host: reading.after(member, edits.get(host, ()))
        for host, member in site.members.items()
        if host in layout.selected or central
    }
    yield from _of_members(site, members, encryption.is_staged(site))
    new = {host: reading.of_new_node(site.as_member(host)) for host in layout.new}
    for host, view in new.items():
        coming = named.made_by_kubeadm(pki.folder(site.hosts[host]))
        yield from named.of_node(host, view, site.cluster.version.minor, coming)
    # The inventory's own are equal once the run is over, whatever stage each node is at.
    differing = named.between_nodes(members | new)
    yield from (found for found in differing if found.file not in site.leader.host.shipped)


def as_they_are(site: Site, hosts: Collection[str]) -> Iterator[Finding]:
    """For a playbook that restarts these hosts' components with the files that they have."""
    return _of_members(
        site, {host: reading.as_it_is(site.members[host]) for host in hosts}, staged=False
    )
