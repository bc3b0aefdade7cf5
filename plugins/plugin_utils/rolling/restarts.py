"""Makes the steps that restart components on a batch of nodes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils.findings import is_allowed
from ...module_utils.job.watch import AwaitSettled
from ...module_utils.observe.observed import CONTAINERD, ETCD
from ..cluster import signing
from ..cluster.model import Batch, Edit, Member, files_after, ships_after
from ..cluster.site import Site
from ..engine.plan import Guard
from ..model.config import API_SERVER, KUBE_PROXY, KUBELET
from . import jobs, order
from .restart_batch import RestartBatch

SITE_ADVICE = (
    "mend the cause and run site again to finish, or revert the inventory and run it to undo"
)


RENEWS_STATIC_PODS = "This can also restart the node's API server and etcd."


def restarting(batch: Batch, *components: str) -> list[str]:
    """Return the hosts of a batch that restart any of these components."""
    return [host for host, edits in batch.items() if any(e.component in components for e in edits)]


class Restarts:
    """Makes the steps of one roll. `down` has the hosts that it has still to mend."""

    def __init__(
        self, site: Site, down: Sequence[str], name: str = "", drain: bool = False
    ) -> None:
        """A plan with several rolls gives each a `name`."""
        self._site = site
        self._down = list(down)
        self._numbers = itertools.count()
        self._name = site.layout.run + name
        self._drain = drain or site.leader.host.settings.drain

    def of(self, batch: Batch) -> RestartBatch:
        site = self._site
        minor = self._site.cluster.version.minor
        settings = site.leader.host
        name = f"{self._name}-{next(self._numbers)}"
        nodes = {host: site.layout.nodes[host].identity.name for host in (*batch, *self._down)}
        was_down = self._down
        self._down = [host for host in self._down if host not in batch]
        central = [edit for host in batch if host in site.control_plane for edit in batch[host]]
        drained = restarting(batch, KUBELET, CONTAINERD) if self._drain else []
        step = RestartBatch(
            minor,
            batch,
            {
                host: jobs.job(site.cluster, site.members[host], edits, name)
                for host, edits in batch.items()
            },
            guard=Guard.HEALTHY if central else Guard.LOCK,
            excused_before=[nodes[host] for host in was_down],
            excused_after=[nodes[host] for host in self._down],
            drain=[host for host in drained if host not in was_down],
            ready=[
                host
                for host in batch
                if (node := site.overview.nodes.get(nodes[host])) and node.ready
            ],
            careful=not is_allowed("pod-refused", KUBE_PROXY, settings.settings.allow),
            signed=signing.nodes(site, restarting(batch, KUBELET)),
        )
        if any(order.renews_static_pods(minor, edit) for edit in central):
            step.notes.append(RENEWS_STATIC_PODS)
        elif restarting(batch, ETCD) and not restarting(batch, API_SERVER):
            step.notes.append("This can also restart the node's API server.")
        return step


def afterwards(site: Site, edits: Mapping[str, list[Edit]]) -> Site:
    """With the files that these restarts will have written."""
    facts = dict(site.facts)
    for host, own in edits.items():
        written = files_after(own)
        ships = ships_after(own)
        files = facts[host].files
        named = facts[host].named
        loose = [path for path in named.loose if path not in ships]
        facts[host] = replace(
            facts[host],
            files=replace(files, texts={**files.texts, **written}),
            named=replace(named, shipped={**named.shipped, **ships}, loose=loose),
        )
    return replace(site, facts=facts)


def proxy_rollback(site: Site, member: Member, edit: Edit) -> AwaitSettled:
    """How a node's kube-proxy shows that it runs as before the edit."""
    gates = jobs.wanted_gates(site.cluster.version.minor, jobs.reverse(edit))
    watch = replace(jobs.watch(member, KUBE_PROXY, edit.before), gates=gates)
    return AwaitSettled(
        [watch], member.host.settings.timeout, min(member.host.settings.settle_seconds, 5)
    )
