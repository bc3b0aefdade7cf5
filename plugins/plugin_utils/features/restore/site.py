"""The site of a restore, and how it comes to its archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from ....module_utils.findings import Refusal, refuse_errors
from ...cluster.site import Site
from ...model.located import Place
from ..backup import archives
from . import refusals, snapshots


@dataclass(frozen=True, kw_only=True)
class RestoreSite(Site):
    archive: archives.Opened
    # By host and component, also those that a restore which was cut off has put aside.
    manifests: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def _open_archive(site: Site) -> archives.Opened:
    play = site.play
    name = play.path_in("restore")
    try:
        if not name:
            raise Refusal("No archive is named.", "add -e lockstep_restore=FILE")
        source = archives.Source(name, play.path_in("backup_identity"))
        open_snapshot = partial(snapshots.as_archive, site.cluster, site.facts)
        return archives.open_archive(source, play.vault, open_snapshot)
    except Refusal as refusal:
        place = Place("", name) if name else play.first.place("restore")
        refuse_errors([place.error(archives.CODE, "archive", refusal.cause, refusal.fix)])
        raise


def lay_out(site: Site) -> RestoreSite:
    archive = _open_archive(site)
    layout = refusals.lay_out(archive, site.cluster, site.hosts, site.facts, site.selected)
    return RestoreSite(
        site.play, site.cluster, site.hosts, site.facts, site.selected, layout, archive=archive
    )
