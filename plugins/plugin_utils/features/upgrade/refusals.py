"""All that would make an upgrade fail on its way, found before it begins."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....module_utils.apply.supplies import CODE
from ....module_utils.features.upgrade.usage import Usage
from ....module_utils.findings import ERROR, Finding, errors
from ....module_utils.kube import kubelet_flags
from ....module_utils.observe.installed import PATHS
from ....module_utils.observe.observed import ETCD
from ...cluster import edits, fixed, kubelet, settings, shared
from ...cluster import needs as comparison
from ...cluster import server_names as certificates
from ...cluster.left_out import AFTER_MAINTENANCE
from ...cluster.model import Member
from ...cluster.site import Site
from ...kubernetes import catalogue, schemas
from ...kubernetes.version import KUBELET_SKEW, Minor, Version, dotted, parse_version
from ...model.config import CLUSTER, KUBE_PROXY, KUBELET
from ...model.located import Path, Place, listing
from ...rolling.safety import GET_IT_RUNNING
from ...rules.gates import word
from .route import Hop, Route, image_of, is_behind, tag_of

# The release that every member needs before a series. From etcd's guides to its upgrades.
_ETCD_FLOORS = {(3, 6): Version((3, 5), 26), (3, 7): Version((3, 6), 11)}


def of_addresses(site: Site) -> Iterator[Finding]:
    moved: list[Path] = [(CLUSTER, "controlPlaneEndpoint")] if site.move else []
    for path in (*moved, *certificates.changed_names(site)):
        message = (
            f"The cluster has another {settings.name(path)}, and an upgrade does not change that."
        )
        fix = "put the old value back, upgrade, and then change it with site"
        yield site.cluster.config.place(*path).error(
            "change-refused", settings.name(path), message, fix
        )


def of_inventory(route: Route) -> Iterator[Finding]:
    """What cannot change at all, and what a version on the way refuses."""
    yield from (f for f in comparison.refusals(route.site) if not fixed.needs_upgrade(f))
    yield from of_addresses(route.site)
    for hop in route.hops:
        for finding in hop.findings if hop.planes or hop.kubelets else ():
            fix = f"{finding.fix}. If only {route.target} has it, set it after the upgrade"
            yield replace(
                finding, message=f"On the way, at {hop.version}: {finding.message}", fix=fix
            )


def of_nodes(route: Route) -> Iterator[Finding]:
    """Those outside the run, and those that are not Ready."""
    site = route.site
    planes = {host for hop in route.hops for host in hop.planes}
    reached = {site.members[host].identity.name for host in site.layout.selected}
    if left_out := sorted(planes - set(site.layout.selected)):
        message = f"The control plane goes to {route.target} first, and this run leaves out {listing(left_out)}."
        yield Place().error("change-refused", "limit", message, "add kube_control_plane to --limit")
    absent = [name for name in sorted(site.absent) if site.overview.nodes[name].control_plane]
    if planes and absent:
        message = f"The whole control plane goes to {route.target} together, and {listing(absent)} is in maintenance."
        yield Place().error("change-refused", "maintenance", message, AFTER_MAINTENANCE)
    remaining = []
    for name, version in route.nodes.items():
        if name not in reached and route.target.minor[1] - version.minor[1] > KUBELET_SKEW:
            message = (
                f"The kubelet of {name} is {version}, too old for API servers of {route.target}."
            )
            step = "end its maintenance" if name in site.absent else "add it to this run"
            yield Place().error(CODE, name, message, f"{step}, or go to an earlier version")
        elif name not in reached and name not in site.absent and is_behind(version, route.target):
            remaining.append(f"{name} ({version})")
    if remaining:
        message = f"After this run, these nodes are still to be upgraded: {listing(remaining)}."
        yield Place().warning("version-skew", KUBELET, message, "run upgrade on them, with --limit")
    has_proxy = KUBE_PROXY in site.cluster.config.components
    for name, node in site.overview.nodes.items() if planes else ():
        if name in site.absent:
            continue
        if node.control_plane and not node.ready:
            message = f"The control-plane node {name} is not Ready, and kubeadm would refuse."
        elif has_proxy and not node.alive:
            message = f"The node {name} is silent, and would keep its old kube-proxy."
        else:
            continue
        yield Place().error(CODE, name, message, GET_IT_RUNNING)


def of_apis(usage: Usage, start: Minor, target: Minor) -> Iterator[Finding]:
    for what, why in usage.unread.items():
        message = f"What {what} has in use cannot be read: {why}"
        yield Place().error("unverified", "usage", message, "get it running")
    asked: dict[tuple[str, Minor], list[str]] = {}
    for api in usage.apis:
        if (removed := parse_version(api.removed_in)) and start < removed.minor <= target:
            asked.setdefault((api.name, removed.minor), []).append(api.node)
    for (name, minor), nodes in asked.items():
        message = (
            f"{dotted(minor)} removes {name}, and the API server on {listing(dict.fromkeys(nodes))} "
            "has been asked for it since it started."
        )
        fix = (
            "move that client to the newer API; an audit log marks its requests k8s.io/deprecated. "
            f"Then restart kube-apiserver, or add {CODE}:{name} to lockstep_allow"
        )
        yield Place().error(CODE, name, message, fix)


def _etcd_version(text: str) -> Version | None:
    return parse_version(text.partition("-")[0])


def etcd_image(route: Route, hop: Hop) -> Version | None:
    """What that version's kubeadm would install, if it could be asked."""
    supplies = (route.supplies[host] for host in hop.planes)
    images = (image for own in supplies for image in own.images.get(str(hop.version), ()))
    return next((_etcd_version(tag_of(image)) for image in images if "/etcd:" in image), None)


def etcd_of(member: Member) -> Version | None:
    return _etcd_version(tag_of(image_of(member, ETCD)))


def of_etcd(members: Sequence[str], images: Sequence[tuple[Version, Version]]) -> Iterator[Finding]:
    """`members` are their versions. `images` has each Kubernetes version ahead with its etcd."""
    if not (oldest := min(filter(None, map(_etcd_version, members)), default=None)):
        return
    for kubernetes, new in images:
        floor = _ETCD_FLOORS.get(new.minor, Version((new.minor[0], new.minor[1] - 1), 0))
        if new.minor > oldest.minor and is_behind(oldest, floor):
            message = (
                f"{kubernetes} brings etcd {new}. Every member must run {floor} or later before "
                f"that, and one would have {oldest}."
            )
            fix = (
                f"set etcd.local.imageTag in lockstep_cluster_configuration to {floor}-0 or a later "
                f"{dotted(floor.minor)}, and upgrade with it. Take it out afterwards, and upgrade again"
            )
            yield Place().error(CODE, ETCD, message, fix)
        oldest = max(oldest, new)


def _etcd_downgrade(route: Route, last: Hop) -> Iterator[Finding]:
    """kubeadm would leave etcd as it is, and the nodes would never be as the inventory says."""
    members = [route.site.members[host] for host in last.planes]
    new = etcd_image(route, last)
    for member in (m for m in members if new and (has := etcd_of(m)) and is_behind(new, has)):
        tag = tag_of(image_of(member, ETCD))
        message = (
            f"etcd has the image {tag}, and would get the earlier {new}. It cannot be downgraded."
        )
        fix = f"set etcd.local.imageTag in lockstep_cluster_configuration to {tag}"
        yield Place().error(CODE, ETCD, message, fix)


def _dropped_flags(component: str, flags: set[str], before: Minor, after: Minor) -> list[str]:
    if not {before, after} <= set(schemas.minors()):
        return []
    gone = schemas.flags(before, component).keys() - schemas.flags(after, component).keys()
    return sorted(flags & gone)


def _of_other_sources(member: Member, before: Minor, after: Minor) -> Iterator[Finding]:
    """Gates and flags that no inventory gave, and that an upgrade keeps."""
    config = member.host.configs[member.mode]
    files = member.facts.files
    for line, name, value in kubelet.gate_lines(member):
        if isinstance(value, bool) and catalogue.refuses(after, name, value):
            message = (
                f"This line gives the kubelet {name}={word(value)}, which {dotted(after)} refuses."
            )
            yield Finding(CODE, ERROR, name, message, "take it out", line.path, line.number)
    own = settings.of_flags(KUBELET, kubelet_flags.read(files.kubelet_flags))
    foreign = set(member.process(KUBELET).flags or ()) - {path[2] for path in own}
    for flag in _dropped_flags(KUBELET, foreign, before, after):
        message = f"The kubelet runs with --{flag}, which {dotted(after)} drops."
        fix = "take it out of the kubelet's unit or its file in /etc/default or /etc/sysconfig, and restart the kubelet"
        yield Place().error(CODE, flag, message, fix)
    for component, text in files.survey.wanted.items() if files.survey else ():
        made = edits.read(component, text) or {}
        fix = "take it out of kubeadm's patches, and run site"
        for name, value in settings.gates(made).items():
            if name not in config.gates(component) and catalogue.refuses(after, name, value):
                message = f"A patch gives {component} {name}={word(value)}, which {dotted(after)} refuses."
                yield Place().error(CODE, name, message, fix)


def _edited_by_hand(stage_member: Member, route: Route, version: Version) -> Iterator[Finding]:
    survey = stage_member.facts.files.survey
    found = list[Finding]()
    if not survey or survey.error:
        message = f"kubeadm {version} cannot say whether this node was edited by hand: {survey and survey.error}"
        fix = "compare its files yourself, and add not-checked:hand-edit to lockstep_allow"
        yield Place().error("not-checked", "hand-edit", message, fix)
        return
    edits.of_node(route.stage(version)[0].cluster, stage_member, found)
    for finding in found:
        if finding.code == "hand-edit" and finding.file in PATHS.values():
            message = finding.message.replace(edits.STAYS, edits.GOES)
            yield replace(finding, severity=ERROR, message=message)
        elif not fixed.needs_upgrade(finding):
            yield finding


def of_host(route: Route, host: str) -> Iterator[Finding]:
    """With the survey that its present kubeadm has made."""
    version = route.installed(host, "kubeadm") or route.configured
    member = route.stage(version)[0].members[host]
    found = list(_edited_by_hand(member, route, version))
    for hop in (hop for hop in route.hops if host in hop.kubelets):
        if refused := list(_of_other_sources(member, hop.kubelets[host].minor, hop.version.minor)):
            found += refused
            break
    found += route.supplies[host].findings
    return (replace(finding, host=host) for finding in found)


def of_configmaps(route: Route) -> list[Finding]:
    """The upgrade writes them anew."""
    found: list[Finding] = []
    if route.installed(route.site.layout.leader, "kubeadm") == route.configured:
        site = route.stage(route.configured)[0]
        shared.differences(site.leader, site.members.values(), found)
    return errors(found)


def of_cluster(route: Route) -> Iterator[Finding]:
    """Only what concerns the control plane, so nothing if that has been upgraded."""
    usage = route.usage
    hops = [hop for hop in route.hops if hop.planes]
    if not hops:
        return
    yield from of_apis(usage, min(v.minor for v in route.planes.values()), route.target.minor)
    images = [(hop.version, new) for hop in hops if (new := etcd_image(route, hop))]
    yield from of_etcd(list(usage.etcd.values()), images)
    yield from _etcd_downgrade(route, hops[-1])
    yield from of_configmaps(route)
