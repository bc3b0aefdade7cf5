"""A snapshot from a host, as an archive. The hosts have to say all else that one would."""

import calendar
import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

from ....module_utils.archive import Index
from ....module_utils.findings import Refusal
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.observe.membership import CA, MEMBER
from ...inventory.model import Cluster
from ...model.config import CLUSTER
from ...preflight import backups


def _made(name: str) -> int:
    """0 if it has been given another name."""
    with contextlib.suppress(ValueError):
        return calendar.timegm(time.strptime(Path(name).name, "etcd-%Y%m%dT%H%M%SZ.db"))
    return 0


def as_archive(
    snapshot: backups.Snapshot, cluster: Cluster, facts: Mapping[str, NodeFacts]
) -> backups.Opened:
    planes = [facts[name] for name in cluster.control_plane if name in facts]
    if not planes or any(found.membership.state != MEMBER for found in planes):
        cause = "A snapshot has no keys, so every control-plane host must still be a node of its cluster."
        raise Refusal(
            cause, "leave the fresh hosts out of the inventory for now, or name an archive"
        )
    own, has = planes[0], planes[0].membership
    index = Index(
        cluster.config.text(CLUSTER, "clusterName", default="kubernetes"),
        has.fingerprint or "",
        has.server or "",
        version="",
        control_plane={},
        settings={},
        certificates_folder=own.certificates.folder,
        made=_made(snapshot.name),
    )
    return backups.wrap(snapshot, index, own.certificates.pems.get(CA, ""))
