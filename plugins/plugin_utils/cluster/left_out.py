"""Changes that nodes outside the run must have too: those that are down, in maintenance, or outside --limit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ..model.config import ARGS
from ..model.located import Path, Place, listing
from . import credentials, settings
from .site import Site

AFTER_MAINTENANCE = "leave that until the node is back, or take the node out with remove_node"


def nodes(site: Site, control_plane: bool = False) -> list[str]:
    """Return the cluster's nodes that the run does not reach, or only those of the control plane."""
    reached = {site.layout.nodes[name].identity.name for name in site.layout.selected}
    return [
        name
        for name, node in site.overview.nodes.items()
        if name not in reached and (node.control_plane or not control_plane)
    ]


def refusals(site: Site, changes: Iterable[Path], missing: Sequence[str]) -> Iterator[Finding]:
    """Refuse changes that the `missing` nodes cannot catch up on."""
    what = listing(dict.fromkeys(map(settings.name, changes)))
    if not (what and missing):
        return
    if away := [name for name in missing if name in site.absent]:
        message = (
            f"{what} would change, and could lock out {listing(away)}, which is in maintenance."
        )
        yield Place().error("change-refused", "maintenance", message, AFTER_MAINTENANCE)
    elif not site.everyone:
        message = f"{what} would change for the whole cluster, but this run does not reach {listing(missing)}."
        fix = (
            "run without --limit and with every host up; give a dead one lockstep_in_maintenance, "
            "or take it out with remove_node"
        )
        yield Place().error("change-refused", "limit", message, fix)
    else:
        for node in missing:
            message = f"{what} would change for the whole cluster, but its node {node} is not in the inventory."
            fix = "add it to the inventory, or take it out with remove_node"
            yield Place().error("node-unlisted", node, message, fix)


def _among(paths: Iterable[Path], flags: Iterable[tuple[str, str]]) -> list[Path]:
    wanted = {(ARGS, component, flag) for component, flag in flags}
    return [path for path in paths if path in wanted]


def of_configmaps(site: Site, changes: Mapping[str, Sequence[Path]]) -> Iterator[Finding]:
    """`changes` is by ConfigMap. Workers read nothing from kubeadm's own, but they rest on its CAs."""
    paths = [path for own in changes.values() for path in own]
    authorities = _among(paths, credentials.AUTHORITIES)
    only_planes = changes.keys() == {configmaps.CLUSTER} and not authorities
    concerned = nodes(site, control_plane=only_planes)
    yield from refusals(site, paths, [name for name in concerned if name not in site.absent])

    # A node in maintenance catches up on all else.
    yield from refusals(site, authorities, sorted(site.absent))
    planes = [name for name in nodes(site, control_plane=True) if name in site.absent]
    yield from refusals(site, _among(paths, credentials.SHARED_BY_SERVERS), planes)
