"""Who is who in a restore, and whether these hosts can take this archive."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ....module_utils import archive
from ....module_utils.findings import Finding
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.observe.membership import CA, FRESH, INTERRUPTED, MEMBER, STATIC_PODS
from ...cluster import certificates, fixed, host_checks, kubeconfig, resolver, runtime
from ...cluster.layout import ClusterNode, Layout
from ...cluster.site import Site
from ...inventory import nodes, probes
from ...inventory.model import Cluster, Host
from ...kubernetes.version import parse_version
from ...model.config import INIT, JOIN, leaves
from ...model.located import Place, listing
from ...rules.network import split_endpoint
from ..backup.archives import CODE, Opened
from ..membership.reset import same_address

Facts = Mapping[str, NodeFacts]


def _refusal(subject: str, message: str, fix: str, host: str | None = None) -> Finding:
    return replace(Place().error(CODE, subject, message, fix), host=host)


def _is_whole(host: Host, facts: NodeFacts) -> bool:
    has = facts.membership
    manifests = has.restoring or set(STATIC_PODS) <= facts.files.texts.keys()
    return has.state == MEMBER and (manifests or not host.control_plane)


def _strangers(opened: Opened, hosts: Mapping[str, Host], facts: Facts) -> Iterator[Finding]:
    ca = opened.index.ca
    theirs = []
    for name, found in facts.items():
        has = found.membership
        if has.fingerprint not in (None, ca) or hosts[name].settings.cluster_ca not in (None, ca):
            theirs.append(name)
        elif not has.fingerprint and has.state not in (FRESH, INTERRUPTED):
            message = f"The host has files of a cluster, and no CA that says which: {listing(has.remains)}."
            yield _refusal(name, message, "if they are not needed, run `kubeadm reset` on it", name)
    if theirs:
        message = (
            f"{opened.name} is a backup of another cluster than that of {listing(theirs)}: of "
            f"{opened.index.cluster} at {opened.index.server}, with the CA {ca}."
        )
        yield _refusal("cluster", message, "name one of this cluster's archives")


def _left_out(cluster: Cluster, facts: Facts, selected: Collection[str]) -> Iterator[Finding]:
    """A node that kept its data would go on as a second cluster."""
    for name in cluster.control_plane:
        if name in facts and name not in selected and facts[name].membership.remains:
            message = f"{name} has the cluster's control plane, and is not part of this run."
            yield _refusal(name, message, "add it to --limit")


def _of_host(
    cluster: Cluster, host: Host, cluster_node: ClusterNode, facts: NodeFacts
) -> Iterator[Finding]:
    yield from host_checks.address(host, cluster_node.identity, facts)
    if not cluster_node.member:
        yield from host_checks.versions(cluster, host, facts, selected=True)
        yield from host_checks.system(cluster, host, facts)
        yield from runtime.check(cluster, host, facts)
    elif certificates.expired(facts):
        fix = f"first {certificates.RENEW}; its new files stay even if the API does not come back"
        yield _refusal(host.name, "The node's certificates have expired.", fix)


def lay_out(
    opened: Opened,
    cluster: Cluster,
    hosts: Mapping[str, Host],
    facts: Facts,
    selected: Collection[str],
) -> Layout:
    """A control-plane host that is not a whole member counts as new. A new worker is left to `site`."""
    layout = Layout(
        findings=[*_strangers(opened, hosts, facts), *_left_out(cluster, facts, selected)]
    )
    whole = {name for name, found in facts.items() if _is_whole(hosts[name], found)}
    planes = [name for name in cluster.control_plane if name in facts and name in selected]
    if not planes:
        fix = "put hosts into kube_control_plane and --limit, and make them reachable"
        layout.findings.append(
            _refusal("cluster", "No control-plane host is there to restore onto.", fix)
        )
        return layout
    layout.leader = min(
        planes, key=lambda name: (name not in whole, bool(facts[name].cluster.error))
    )
    workers = [name for name in facts if name in whole and not hosts[name].control_plane]
    layout.selected = [*planes, *workers]
    resolvers = resolver.Resolvers(facts[layout.leader], [facts[name] for name in planes])
    for name in layout.selected:
        host = hosts[name]
        found = facts[name]
        first = INIT if name == layout.leader else JOIN
        mode = found.membership.record.mode if name in whole else first
        identity = host_checks.identify(cluster, host, found)
        identity = replace(identity, resolver=resolvers.pinned(host, found))
        layout.nodes[name] = ClusterNode(
            identity, mode, host.control_plane, name in whole, probes.ports(host, mode)
        )
    for name in planes:
        checks = [*_of_host(cluster, hosts[name], layout.nodes[name], facts[name])]
        checks += host_checks.clock(facts[name], facts[layout.leader], layout.leader)
        layout.findings += [replace(finding, host=name) for finding in checks]
    identities = [
        (hosts[name], cluster_node.identity) for name, cluster_node in layout.nodes.items()
    ]
    layout.findings += nodes.identities(identities, cluster.config)
    address = layout.nodes[layout.leader].identity.address or ""
    layout.kubeconfig = kubeconfig.path_for(cluster, hosts[layout.leader], address)
    ca = opened.index.digests.get(archive.FILES + CA) or facts[layout.leader].membership.ca
    layout.findings += kubeconfig.check(layout.kubeconfig, ca)
    return layout


def _version(site: Site, index: archive.Index) -> Iterator[Finding]:
    """An API server reads what the minor before it has stored."""
    leader = site.leader
    made = parse_version(index.version)
    running = parse_version(leader.facts.versions.get("kubeadm") or "")
    has = running if running and site.layout.leader in site.members else site.cluster.version
    message = f"The backup is of Kubernetes {index.version}, and the control plane would run {has}."
    if made and has.minor[1] - made.minor[1] not in (0, 1):
        fix = f"restore onto fresh hosts with lockstep_kubernetes_version: {index.version}, then upgrade"
        yield _refusal("version", message, fix)
    elif made and made.rank != has.rank:
        yield Place().warning("version-skew", "backup", message, "afterwards, run upgrade")


def _address(site: Site, index: archive.Index) -> Iterator[Finding]:
    """The workers, and what the data tells pods, lead to the address of the backup."""
    host = split_endpoint(index.server.removeprefix("https://"))[0]
    own = [site.layout.nodes[name].identity.address for name in planes_of(site)]
    has = site.cluster.endpoint
    if not (same_address(has, index.server.removeprefix("https://")) if has else host in own):
        now = has or listing(map(str, own))
        message = f"The backup's cluster is at {index.server}, and this one would be at {now}."
        fix = "give the cluster that address again; site can change it afterwards"
        yield _refusal("endpoint", message, fix)


def planes_of(site: Site) -> list[str]:
    return [name for name in site.layout.selected if site.layout.nodes[name].control_plane]


def of_archive(site: Site, index: archive.Index) -> Iterator[Finding]:
    if not index.stacked or not probes.etcd_folder(site.leader.host):
        fix = "have its owner restore it, from the archive's etcd.db if need be; then run restart for all components"
        yield _refusal(
            "etcd", "The cluster's etcd is external, and not Lockstep's to restore.", fix
        )
        return
    if archive.SNAPSHOT not in index.digests:
        yield _refusal("etcd", "The archive has none of etcd's data.", "name another")
    yield from _version(site, index)
    yield from _address(site, index)
    if not (new := site.layout.new):
        return
    if f"{index.certificates_folder}/ca.key" not in index.files:
        message = f"The CA is external, so nothing can sign certificates for {listing(new)}."
        yield _refusal(
            "ca", message, "put a control-plane node's /etc/kubernetes there, or leave it out"
        )
    for finding in fixed.of_record(site.cluster, dict(leaves(dict(index.settings)))):
        if not fixed.needs_upgrade(finding):
            yield finding


def silent(site: Site, in_play: Collection[str]) -> Iterator[Finding]:
    """Whether a host is gone for good is for the user to say."""
    if late := [
        name for name in site.cluster.control_plane if name in in_play and name not in site.facts
    ]:
        others = ",".join(f"!{name}" for name in late)
        fix = f"make it reachable; or, if it is gone for good, add --limit '{others}'"
        yield _refusal("cluster", f"{listing(late)} did not answer.", fix)


def still_running(names: Collection[str]) -> Iterator[Finding]:
    for name in names:
        message = f"{name} is not to be restored, and its etcd still answers. It would go on as a second cluster."
        yield _refusal(name, message, "add it to the run, or switch it off for good")


def unconfirmed(site: Site, opened: Opened, left_out: Collection[str]) -> Iterator[Finding]:
    server = opened.index.server.removeprefix("https://")
    confirmed = site.leader.host.settings.confirm
    if not (confirmed and same_address(confirmed, server)):
        message = (
            f"This would take the cluster at {server} back to {opened.index.when}, on "
            f"{listing(planes_of(site))}."
        )
        if left_out:
            message += (
                f" It leaves out {listing(left_out)}, which would be a second cluster if switched "
                "on again with its data."
            )
        message += (
            f" lockstep_confirm is {confirmed}, which is not its address." if confirmed else ""
        )
        yield _refusal(
            "confirm", message, f"if that is what you want, add -e lockstep_confirm={server}"
        )
