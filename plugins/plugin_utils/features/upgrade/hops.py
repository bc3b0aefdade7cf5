"""The steps of one version: the control plane, the add-ons, then the kubelets. Last, kube-proxy's settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....module_utils.apply import kubeadm
from ....module_utils.apply.supplies import CODE
from ....module_utils.kube.configmaps import PROXY
from ....module_utils.observe.observed import ETCD
from ....module_utils.observe.workloads import COREDNS
from ...cluster import settings, shared, stale
from ...cluster.model import Edit, Member, Texts
from ...cluster.settings import Settings
from ...engine.plan import Change, Step
from ...kubernetes import catalogue
from ...kubernetes.version import Version
from ...model.config import ARGS, CLUSTER, GATES, KUBE_PROXY, KUBELET
from ...model.located import Place, listing
from ...rolling import jobs
from ...rolling.restart_batch import changes
from ...rolling.restarts import (
    RENEWS_STATIC_PODS,
    Restarts,
    proxy_rollback,
)
from ...rolling.roll import in_turn
from ...rules import upgrade as rules
from ..network import planner as network
from . import node_jobs, refusals, steps
from .route import Hop, Route, is_behind

_NO_WAY_BACK = "Once a control-plane node is done, only a restore of the snapshot undoes it."


def _with_gates(found: Settings, component: str, gates: Mapping[str, bool]) -> Settings:
    rest = {path: value for path, value in found.items() if path[0] != GATES}
    return rest | {(GATES, component, name): on for name, on in gates.items()}


def _edit(route: Route, hop: Hop, member: Member, component: str, had: Version) -> Edit:
    """Only the gates are known to change. `had` is the component's version before this hop."""
    before = jobs.unchanged(member, component, None).before
    if component == ETCD:
        return Edit(component, before, before)
    start = (route.kubelets if component == KUBELET else route.planes)[member.host.name]
    if had != start:
        earlier = route.stage(had)[0].hosts[member.host.name].configs[member.mode]
        before = _with_gates(before, component, earlier.gates(component))
    config = member.host.configs[member.mode]
    after = _with_gates(before, component, config.gates(component))
    if component == KUBELET:
        after |= settings.flat(KUBELET, config.get(KUBELET, default={}))
        after |= {(ARGS, KUBELET, flag): sorted(v) for flag, v in config.args(KUBELET).items()}
    return Edit(component, before, after)


def plane_edits(route: Route, hop: Hop) -> dict[str, list[Edit]]:
    members = {host: hop.site.members[host] for host in hop.planes}
    return {
        host: [
            _edit(route, hop, member, c, hop.planes[host])
            for c in member.with_files
            if c != KUBELET
        ]
        for host, member in members.items()
    }


def _lacking(hop: Hop, route: Route, hosts: Sequence[str], programs: Sequence[str]) -> list[str]:
    """Of the hosts whose binaries the user puts in place."""
    return [
        host
        for host in hosts
        if hop.site.hosts[host].settings.packages == "present"
        and any(route.installed(host, program) != hop.version for program in programs)
    ]


def _ask_for(hop: Hop, hosts: Sequence[str], programs: Sequence[str]) -> Step:
    what = f"{' and '.join(programs)} {hop.version}"
    message = (
        f"With lockstep_packages: present, the upgrade goes on once {listing(hosts)} has {what}."
    )
    fix = f"put {what} in place on {listing(hosts)}, restart nothing, and run upgrade again"
    return steps.AskForBinaries(Place().error(CODE, "binaries", message, fix), hosts)


def _other_changes(route: Route, hop: Hop) -> list[Change]:
    """What else the inventory changes comes with the first version, as the present kubeadm shows it."""
    survey = route.site.leader.facts.files.survey
    if not survey or hop.version != next(own.version for own in route.hops if own.planes):
        return []
    found = (
        change
        for name, text in survey.shared.items()
        for change in changes(
            name,
            *(
                {
                    p: v
                    for p, v in side.items()
                    if p[0] != GATES and p != (CLUSTER, "kubernetesVersion")
                }
                for side in (route.live.get(name, {}), shared.read(name, text))
            ),
        )
    )
    return list(found)


def _control_plane(route: Route, hop: Hop, down: Sequence[str]) -> Iterator[Step]:
    restarts = Restarts(hop.site, down, f"-{hop.version}-plane")
    new_etcd = refusals.etcd_image(route, hop)
    batches = list[steps.UpgradeBatch]()
    for host, edits in plane_edits(route, hop).items():
        restart = restarts.of({host: edits})
        first = hop.first and not batches
        old_etcd = refusals.etcd_of(hop.site.members[host])
        # etcd cannot go back to an earlier series.
        keep_etcd = bool(new_etcd and old_etcd and new_etcd.minor == old_etcd.minor)
        job = node_jobs.of_control_plane(route, hop, host, restart.jobs[host], first, keep_etcd)
        batches.append(
            steps.UpgradeBatch(
                **vars(
                    replace(
                        restart, jobs={host: job}, notes=[_NO_WAY_BACK], version=str(hop.version)
                    )
                ),
                title=f"Upgrade the control plane on {host} to {hop.version}",
                previous={host: str(hop.planes[host])},
                reversible=False,
                lock_seconds=kubeadm.LONGEST + 3 * job.job.timeout,
            )
        )
    before = min(version.minor for version in hop.planes.values())
    defaults = rules.defaults(hop.site.cluster.config, before, hop.version.minor)
    gates = route.gates.get(KUBE_PROXY, {})
    yield steps.InstructKubeadm(
        hop.site.layout.leader,
        str(hop.version),
        hop.surveys.cluster_document(),
        [name for name, on in gates.items() if catalogue.refuses(hop.version.minor, name, on)],
        _other_changes(route, hop),
        [finding.message for finding in defaults],
        batches[0],
    )
    yield from batches


def _kubelets(route: Route, hop: Hop, hosts: Sequence[str], down: Sequence[str]) -> Iterator[Step]:
    site = hop.site
    restarts = Restarts(site, down, f"-{hop.version}-kubelet", drain=True)
    first = [[host] for host in hosts if host in down]
    rest = in_turn(site, (host for host in hosts if host not in down))
    for batch in (*first, *rest):
        edits = {h: [_edit(route, hop, site.members[h], KUBELET, hop.kubelets[h])] for h in batch}
        restart = restarts.of(edits)
        own = {host: node_jobs.of_kubelet(route, hop, host, restart.jobs[host]) for host in batch}
        notes = [RENEWS_STATIC_PODS] if batch[0] in site.control_plane else []
        yield steps.UpgradeBatch(
            **vars(replace(restart, jobs=own, notes=notes, version=str(hop.version))),
            title=f"Drain {listing(batch)}, and upgrade the kubelet to {hop.version}",
            previous={host: str(hop.kubelets[host]) for host in batch},
            reversible=all(route.supplies[host].way_back for host in batch),
        )


def of_hop(route: Route, hop: Hop, down: Sequence[str]) -> Iterator[Step]:
    """It ends early where the user must put binaries in place. `down` are to be mended by it."""
    site = hop.site
    if lacking := _lacking(hop, route, list(hop.planes), ["kubeadm"]):
        yield _ask_for(hop, lacking, ["kubeadm"])
        return
    if hop.planes:
        yield from _control_plane(route, hop, down)
    unshared = hop.planes or hop.kubelets.keys() & set(site.control_plane)
    if unshared and not is_behind(hop.version, route.configured):
        addons = [COREDNS] if route.usage.coredns_runs else []
        request = hop.surveys.of(site.leader)
        yield steps.ShareSettings(site.layout.leader, str(hop.version), request, addons)
        # kube-proxy can be ready and serve nothing. No pod is evicted into that.
        yield from network.prove(site, [site.layout.leader], stops=True)
    lacking = _lacking(hop, route, list(hop.kubelets), ["kubeadm", KUBELET])
    yield from _kubelets(route, hop, [host for host in hop.kubelets if host not in lacking], down)
    if lacking:
        yield _ask_for(hop, lacking, ["kubeadm", KUBELET])


def _proxy_fields(route: Route, before: Settings) -> Settings:
    """The present kubeadm shows what becomes of a field that the inventory has dropped."""
    config = route.site.cluster.config
    survey = route.site.leader.facts.files.survey
    text = survey.shared.get(PROXY) if survey else None
    made = shared.read(PROXY, text) if text else before
    # A newer kubeadm than the ConfigMap's adds fields, and those are no reason to restart.
    kept = {path: made[path] for path in before if path in made}
    return kept | settings.flat(KUBE_PROXY, config.get(KUBE_PROXY, default={}))


def of_proxy(route: Route) -> Iterator[Step]:
    """On the way, kube-proxy only loses the gates that a version refuses. It gets the rest at the end."""
    site = route.site
    maps = route.site.overview.configmaps
    if PROXY not in route.live:
        return
    config = site.cluster.config
    replaced = any(hop.first for hop in route.hops)
    gates = {
        name: on
        for name, on in route.gates.get(KUBE_PROXY, {}).items()
        if not any(
            catalogue.refuses(hop.version.minor, name, on) for hop in route.hops if hop.planes
        )
    }
    before = _with_gates(route.live[PROXY], KUBE_PROXY, gates)
    fields = _proxy_fields(route, before)
    edit = Edit(KUBE_PROXY, before, _with_gates(fields, KUBE_PROXY, config.gates(KUBE_PROXY)))
    members = {
        h: site.members[h] for h in site.layout.selected if stale.should_have_proxy(site.members[h])
    }
    if settings.differing(edit.before, edit.after):
        rollbacks = {h: proxy_rollback(site, m, edit) for h, m in members.items()}
        request = route.hops[-1].surveys.of(site.leader)
        yield steps.WriteNewProxyConfig(Texts(None, None), rollbacks, (), request)
    else:
        edit = replace(edit, reason="it is older than its ConfigMap")
        outdated = () if replaced else maps.outdated_proxies
        members = {h: m for h, m in members.items() if m.identity.name in outdated}
    restarts = Restarts(site, (), "-proxy")
    for batch in in_turn(site, members):
        yield restarts.of({host: [edit] for host in batch})
