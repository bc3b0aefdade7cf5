"""Raise the quota of an etcd that is full, and clear its NOSPACE alarm.

Such a cluster takes no write, so the run cannot hold the lock before this is done.
"""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.guards import SaveSnapshot
from ....module_utils.findings import Finding
from ....module_utils.kube import configmaps
from ....module_utils.kube.etcd import NOSPACE
from ....module_utils.observe.observed import ETCD
from ...cluster import edits, shared
from ...cluster.needs import Needs
from ...cluster.site import Site
from ...engine.plan import Guard, Procedure, Step
from ...model.config import ARGS, INIT
from ...rolling import safety
from ...rolling.restarts import (
    SITE_ADVICE,
    Restarts,
    afterwards,
)
from .steps import AwaitHealthy, ClearAlarm, SnapshotWithoutLock

_FLAG = "quota-backend-bytes"
_DEFAULT_QUOTA = 2 << 30


def _quota(values: list[str] | None) -> int:
    """Return the quota that these values of the flag give. etcd takes 0 for its default."""
    given = int(values[-1]) if values and values[-1].isdecimal() else 0
    return given or _DEFAULT_QUOTA


def _wanted_quota(site: Site) -> int:
    return _quota(site.leader.host.configs[INIT].args(ETCD).get(_FLAG))


def _is_raised(site: Site) -> bool:
    """Whether the inventory has a higher quota than a member, or than kubeadm's ConfigMap.

    The ConfigMap is written last, so it still shows a raise that was cut off.
    """
    texts = (site.facts[host].files.texts.get(ETCD) for host in site.control_plane)
    present = [edits.read(ETCD, text) or {} for text in texts]
    present.append(
        shared.read(configmaps.CLUSTER, site.overview.configmaps.texts.get(configmaps.CLUSTER))
    )
    return _wanted_quota(site) > min(_quota(found.get((ARGS, ETCD, _FLAG))) for found in present)


def _steps(site: Site, restarted: safety.Edits) -> Iterator[Step]:
    leader = site.leader.host
    restarts = Restarts(site, [], "-quota")
    yield AwaitHealthy()
    if restarted and leader.settings.etcd_snapshots:
        yield SnapshotWithoutLock(leader.name, SaveSnapshot(leader.settings.etcd_snapshots))
    for host, own in restarted.items():
        yield replace(restarts.of({host: own}), guard=Guard.OFFLINE, checked=False)
        yield AwaitHealthy()
    yield ClearAlarm(leader.name)


def first(site: Site, needs: Needs, out: list[Finding]) -> tuple[Procedure, Site, Needs]:
    """Return what must come before any write, and the site and the needs that it leaves."""
    etcd = site.overview.etcd
    if not (etcd.stacked and etcd.alarms == [NOSPACE] and _is_raised(site)):
        return Procedure([]), site, needs
    restarted = {}
    remaining = {}
    for host, own in needs.edits.items():
        remaining[host] = [edit for edit in own if edit.component != ETCD]
        if of_etcd := [edit for edit in own if edit.component == ETCD]:
            restarted[host] = of_etcd
    out += safety.refusals(site, restarted, ())
    procedure = Procedure(list(_steps(site, restarted)), SITE_ADVICE)
    return procedure, afterwards(site, restarted), replace(needs, edits=remaining)
