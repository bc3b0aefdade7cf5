"""Give a running cluster its new settings, one control-plane node or one batch of workers at a time."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.apply.watch import AwaitSettled
from ...module_utils.findings import Finding, is_allowed
from ...module_utils.kube.configmaps import PROXY
from ...module_utils.observe.membership import STATIC_PODS
from ...module_utils.observe.observed import CONTAINERD
from ..compare import signing, stale
from ..compare.cluster import Needs
from ..compare.model import Batch, Edit, Member, Texts, files_after, ships_after
from ..compare.site import Site
from ..model.config import KUBE_PROXY, KUBELET
from ..run.plan import Guard, Procedure, Step
from ..steps import jobs
from ..steps.cluster import AwaitEvicted, Uncordon, UpdateConfigMaps, snapshot
from ..steps.restart import RestartBatch, WriteProxyConfig
from . import order, safety

ADVICE = "mend the cause and run site again to finish, or revert the inventory and run it to undo"
RENEWS_STATIC_PODS = "This can also restart the node's API server and etcd."


def _restarts(batch: Batch, *components: str) -> list[str]:
    return [host for host, edits in batch.items() if any(e.component in components for e in edits)]


class Restarts:
    """Makes the steps of one roll. `down` has the hosts that it has still to mend."""

    def __init__(
        self, site: Site, down: Sequence[str], name: str = "", drain: bool = False
    ) -> None:
        """A plan with several rolls gives each a `name`."""
        self._site, self._down, self._numbers = site, list(down), itertools.count()
        self._name, self._drain = site.layout.run + name, drain or site.leader.host["drain"]

    def of(self, batch: Batch) -> RestartBatch:
        site, minor = self._site, self._site.cluster.version.minor
        settings, name = site.leader.host, f"{self._name}-{next(self._numbers)}"
        nodes = {host: site.layout.nodes[host].identity.name for host in (*batch, *self._down)}
        was_down, self._down = self._down, [host for host in self._down if host not in batch]
        central = [edit for host in batch if host in site.control_plane for edit in batch[host]]
        drained = _restarts(batch, KUBELET, CONTAINERD) if self._drain else []
        step = RestartBatch(
            minor,
            batch,
            {
                host: jobs.job(site.cluster, site.members[host], edits, name)
                for host, edits in batch.items()
            },
            guard=Guard.WHOLE if central else Guard.LOCK,
            excused_before=[nodes[host] for host in was_down],
            excused_after=[nodes[host] for host in self._down],
            drain=[host for host in drained if host not in was_down],
            ready=[
                host
                for host in batch
                if (node := site.overview.nodes.get(nodes[host])) and node.ready
            ],
            careful=not is_allowed("pod-refused", KUBE_PROXY, settings["allow"]),
            signed=signing.nodes(site, _restarts(batch, KUBELET)),
        )
        if any(order.renews_static_pods(minor, edit) for edit in central):
            step.notes.append(RENEWS_STATIC_PODS)
        return step


def afterwards(site: Site, edits: Mapping[str, list[Edit]]) -> Site:
    """With the files that these restarts will have written."""
    facts = dict(site.facts)
    for host, own in edits.items():
        written, ships = files_after(own), ships_after(own)
        files, named = facts[host].files, facts[host].named
        loose = [path for path in named.loose if path not in ships]
        facts[host] = replace(
            facts[host],
            files=replace(files, texts={**files.texts, **written}),
            named=replace(named, shipped={**named.shipped, **ships}, loose=loose),
        )
    return replace(site, facts=facts)


def uncordon(site: Site, hosts: Iterable[str]) -> Iterator[Step]:
    """Those of them that a run has left drained."""
    if cordoned := [host for host in hosts if (node := site.node_of(host)) and node.cordoned]:
        yield Uncordon(cordoned)


def _well(site: Site, down: Collection[str]) -> list[str]:
    nodes = {host: site.node_of(host) for host in site.layout.selected if host in site.members}
    return [host for host, node in nodes.items() if node and node.ready and host not in down]


def after_earlier_drains(site: Site, down: Collection[str], wait: bool) -> Iterator[Step]:
    """What a run that was cut off has left, before this one drains another node."""
    yield from uncordon(site, _well(site, down))
    # A pod may have no other node than one that is still to be mended.
    later = {site.members[host].identity.name for host in down}
    evicted = [name for name, node in site.overview.nodes.items() if node.evicted]
    if wait and (nodes := [name for name in evicted if name not in later]):
        yield AwaitEvicted(nodes)


def proxy_rollback(site: Site, member: Member, edit: Edit) -> AwaitSettled:
    """How a node's kube-proxy shows that it runs as before the edit."""
    gates = jobs.wanted_gates(site.cluster.version.minor, jobs.reverse(edit))
    watch = replace(jobs.watch(member, KUBE_PROXY, edit.before), gates=gates)
    return AwaitSettled([watch], member.host["timeout"], min(member.host["settle_seconds"], 5))


def _proxy_config(site: Site, texts: Texts, edits: Mapping[str, list[Edit]]) -> Step:
    rollbacks, current = {}, []
    for host, edit in (
        (h, e) for h, own in edits.items() for e in own if e.component == KUBE_PROXY
    ):
        member = site.members[host]
        rollbacks[host] = proxy_rollback(site, member, edit)
        if not stale.of_proxy(member, site.overview.configmaps):
            current.append(member.identity.name)
    return WriteProxyConfig(texts, rollbacks, current)


def _roll(
    site: Site, needs: Needs, restarts: Restarts, first: list[Batch], rest: list[Batch]
) -> Iterator[Step]:
    leader, proxy = site.layout.leader, needs.configmaps.get(PROXY)
    risky = any(
        set(_restarts(batch, *STATIC_PODS, CONTAINERD)) & set(site.control_plane) for batch in rest
    )
    for number, batch in enumerate([*first, *rest]):
        # Not before the nodes that are down are mended: one of them may be why it would fail.
        if risky and number == len(first) and not needs.staging.before:
            yield from snapshot(site.leader.host)
        if proxy and _restarts(batch, KUBE_PROXY):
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
        site.cluster.version.minor, others, site.control_plane, site.leader.host["batch_size"]
    )
    restarts = Restarts(site, list(mending))
    drains = site.leader.host["drain"] and any(_restarts(b, KUBELET, CONTAINERD) for b in rest)
    yield Procedure(list(after_earlier_drains(site, mending, wait=drains)))
    yield Procedure(list(_roll(site, needs, restarts, first, rest)), ADVICE)
    yield Procedure([restarts.of({host: mending[host]}) for host in last], ADVICE)
    well = _well(site, mending)
    yield Procedure(list(uncordon(site, (host for host in needs.edits if host not in well))))
