"""Give a running cluster its new settings, one control-plane node or one batch of workers at a time."""

from collections.abc import Iterator, Mapping

from ....module_utils.findings import Finding
from ....module_utils.kube.configmaps import PROXY
from ....module_utils.observe.membership import STATIC_PODS
from ....module_utils.observe.observed import CONTAINERD
from ...cluster import stale
from ...cluster.model import Batch, Edit, Texts
from ...cluster.needs import Needs
from ...cluster.site import Site
from ...engine.plan import Procedure, Step
from ...model.config import KUBE_PROXY
from ...rolling import order, safety
from ...rolling.restart_batch import WriteProxyConfig
from ...rolling.restarts import SITE_ADVICE, Restarts, proxy_rollback, restarting
from ...rolling.roll import roll
from ...rolling.steps import snapshot
from .steps import UpdateConfigMaps


def _proxy_config(site: Site, texts: Texts, edits: Mapping[str, list[Edit]]) -> Step:
    rollbacks = {}
    current = []
    for host, edit in (
        (h, e) for h, own in edits.items() for e in own if e.component == KUBE_PROXY
    ):
        member = site.members[host]
        rollbacks[host] = proxy_rollback(site, member, edit)
        if not stale.of_proxy(member, site.overview.configmaps):
            current.append(member.identity.name)
    return WriteProxyConfig(texts, rollbacks, current)


def _steps(
    site: Site, needs: Needs, restarts: Restarts, first: list[Batch], rest: list[Batch]
) -> Iterator[Step]:
    leader = site.layout.leader
    proxy = needs.configmaps.get(PROXY)
    risky = any(
        set(restarting(batch, *STATIC_PODS, CONTAINERD)) & set(site.control_plane) for batch in rest
    )
    for number, batch in enumerate([*first, *rest]):
        # Not before the nodes that are down are mended: one of them may be why it would fail.
        if risky and number == len(first) and not needs.staging.before:
            yield from snapshot(site.leader.host)
        if proxy and restarting(batch, KUBE_PROXY):
            yield _proxy_config(site, proxy, needs.edits)
            proxy = None
        yield restarts.of(batch)
    if needs.configmaps:
        yield UpdateConfigMaps(leader, needs.configmaps)


def procedures(site: Site, needs: Needs, out: list[Finding]) -> Iterator[Procedure]:
    mending = safety.mending(site, needs.edits)
    others = {host: edits for host, edits in needs.edits.items() if host not in mending}
    out += safety.refusals(site, {**others, **mending}, mending)
    last = [host for host, edits in mending.items() if safety.can_wait(site, host, edits, others)]
    first: list[Batch] = [{host: edits} for host, edits in mending.items() if host not in last]
    rest = order.batches(
        site.cluster.version.minor, others, site.control_plane, site.leader.host.settings.batch_size
    )
    restarts = Restarts(site, list(mending))
    steps = list(_steps(site, needs, restarts, first, rest))
    last_steps = [restarts.of({host: mending[host]}) for host in last]
    return roll(site, steps, last_steps, advice=SITE_ADVICE, down=mending)
