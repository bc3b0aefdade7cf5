"""Move every kubeconfig to the inventory's endpoint, once the certificates have its name."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.balancer import VirtualAddress
from ....module_utils.features.endpoint import Point, PointFiles, SetBalancer
from ....module_utils.findings import Finding
from ....module_utils.observe.installed import KUBECONFIGS
from ...cluster import left_out, stale, virtual_address
from ...cluster.endpoint import Move
from ...cluster.model import Batch, Edit, Member
from ...cluster.needs import Needs
from ...cluster.site import Site
from ...engine.plan import Procedure, Step
from ...model.config import CLUSTER, KUBE_PROXY, KUBELET
from ...rolling import jobs, order, plans, safety
from ...rolling.controller_kubeconfig import FetchKubeconfig
from ...rolling.restarts import (
    SITE_ADVICE,
    Restarts,
    afterwards,
)
from .steps import DropFormerAddress, NoteMove, PointAdmins

_SETTING = (CLUSTER, "controlPlaneEndpoint")


def _edits(site: Site, member: Member, move: Move, proxy: str | None) -> Iterator[Edit]:
    def edit(component: str, before: str | None, *actions: Point) -> Edit:
        found = jobs.unchanged(member, component, proxy)
        return replace(
            found,
            before=found.before | ({_SETTING: before} if before else {}),
            after=found.after | {_SETTING: move.server},
            on_request=component != KUBELET,
            actions=list(actions),
        )

    own = plans.servers(site).get(member.identity.name)
    for path, server in member.facts.files.servers.items():
        component = KUBECONFIGS[path]
        # kubeadm has a controller manager and a scheduler speak to their own node's API server.
        if component and server.lower() in move.former and (component == KUBELET or server != own):
            yield edit(component, server, Point(path, move.former, move.server))
    if proxy and stale.should_have_proxy(member):
        yield edit(KUBE_PROXY, None)


def _restarts(site: Site, edits: Batch) -> Iterator[Step]:
    """kube-proxy comes last. After an API server's restart, a kubelet can be half a minute behind
    with ConfigMaps, and would give a new pod the former address. A new kubelet reads them anew."""
    restarts = Restarts(site, [], "-endpoint")
    for proxies in (False, True):
        part = {
            host: [edit for edit in own if (edit.component == KUBE_PROXY) == proxies]
            for host, own in edits.items()
        }
        minor = site.cluster.version.minor
        size = site.leader.host.settings.batch_size
        yield from map(restarts.of, order.batches(minor, part, site.control_plane, size))


def _admins(member: Member, move: Move) -> PointFiles:
    paths = (path for path in member.facts.files.servers if not KUBECONFIGS[path])
    return PointFiles([Point(path, move.former, move.server) for path in paths])


def _balancers(site: Site, move: Move) -> Iterator[Step]:
    requests = {}
    for name in site.control_plane:
        facts = site.facts[name]
        if virtual_address.still_served(facts, move.former):
            files = virtual_address.files(
                site.cluster, site.hosts[name], site.layout, facts, site.overview.nodes
            )
            requests[name] = SetBalancer(VirtualAddress(files))
    if requests:
        yield DropFormerAddress(requests)


def begin(move: Move) -> Procedure:
    return Procedure([NoteMove([*move.former, move.server])])


def finish(site: Site, needs: Needs, move: Move, out: list[Finding]) -> Procedure:
    site = afterwards(site, needs.edits)
    layout = site.layout
    proxy = needs.proxy
    members = {host: site.members[host] for host in layout.selected if host in site.members}
    out += left_out.refusals(site, [_SETTING], left_out.nodes(site))
    edits = {host: list(_edits(site, member, move, proxy)) for host, member in members.items()}
    out += safety.refusals(site, edits, ())
    admins = {host: _admins(members[host], move) for host in site.control_plane if host in members}
    steps = [
        PointAdmins(move, list(members), admins),
        FetchKubeconfig(layout.leader, layout.kubeconfig),
        *_restarts(site, edits),
        *_balancers(site, move),
        NoteMove([]),
    ]
    return Procedure(steps, SITE_ADVICE)
