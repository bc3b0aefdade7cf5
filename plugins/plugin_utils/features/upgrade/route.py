"""Which versions a cluster has, which lie ahead, and which node has still to take which."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ....module_utils.apply.supplies import CODE, UpgradeSupplies
from ....module_utils.features.upgrade.usage import Usage
from ....module_utils.findings import Finding, errors
from ....module_utils.kube import configmaps
from ....module_utils.observe.membership import STATIC_PODS
from ....module_utils.observe.observed import ETCD
from ...cluster import fixed, settings, shared
from ...cluster.model import Member
from ...cluster.site import Site
from ...cluster.surveys import Surveys
from ...inventory import stages
from ...kubernetes.version import Version, parse_version
from ...model.config import CLUSTER, CONTROL_PLANE, GATES, KUBE_PROXY
from ...model.located import listing


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def image_of(member: Member, component: str) -> str:
    pod = settings.load(member.facts.files.texts.get(component, ""))
    return str(settings.container(pod).get("image", ""))


def _release(text: object) -> Version | None:
    version = parse_version(str(text).partition("+")[0])
    return version if version and version.patch is not None else None


def lowest(*versions: Version) -> Version:
    return min(versions, key=lambda version: version.rank)


def is_behind(version: Version | None, other: Version) -> bool:
    return bool(version and version.rank < other.rank)


@dataclass(frozen=True)
class Hop:
    """One version on the way, with the hosts that lack it."""

    version: Version
    # With the inventory as it applies at that version.
    site: Site
    # By host: the version of its control plane, and of its kubelet, before this hop.
    planes: Mapping[str, Version]
    kubelets: Mapping[str, Version]
    # kubeadm-config has an earlier version.
    first: bool
    # What the inventory has that cannot work at this version.
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def surveys(self) -> Surveys:
        return Surveys(self.site)


class Route:
    """The versions that an upgrade goes through, and which hosts lack each."""

    # The hosts' answers, which the planner adds once the route says what to ask.
    usage: Usage
    supplies: Mapping[str, UpgradeSupplies]

    def __init__(self, site: Site) -> None:
        self.site = site
        self.target = site.cluster.version
        texts = site.overview.configmaps.texts
        self.live = {name: shared.read(name, text) for name, text in texts.items() if text}
        stated = self.live.get(configmaps.CLUSTER, {}).get((CLUSTER, "kubernetesVersion"))
        self.configured = _release(stated) or self.target
        self._stages: dict[Version, tuple[Site, list[Finding]]] = {self.target: (site, [])}

    def running(self, member: Member, component: str) -> Version:
        """The process's word, or else its manifest's."""
        said = (member.process(component).version, tag_of(image_of(member, component)))
        return next(filter(None, map(_release, said)), self.configured)

    @cached_property
    def planes(self) -> dict[str, Version]:
        members = {host: self.site.members[host] for host in self.site.control_plane}
        return {
            host: lowest(*(self.running(member, component) for component in CONTROL_PLANE))
            for host, member in members.items()
        }

    @cached_property
    def nodes(self) -> dict[str, Version]:
        """Every kubelet of the cluster, by its node's name."""
        found = {name: _release(node.version) for name, node in self.site.overview.nodes.items()}
        return {name: version for name, version in found.items() if version}

    @cached_property
    def kubelets(self) -> dict[str, Version]:
        """Those of the run, by host."""
        names = {host: self.site.members[host].identity.name for host in self.site.layout.selected}
        return {host: self.nodes[name] for host, name in names.items() if name in self.nodes}

    @cached_property
    def start(self) -> Version:
        return lowest(self.target, self.configured, *self.planes.values(), *self.kubelets.values())

    @cached_property
    def stops(self) -> list[Version]:
        """A minor that part of the control plane has reached need not be named."""
        named = {*self.site.leader.host.settings.upgrade_via, self.target}
        reached = sorted({self.configured, *self.planes.values()}, key=lambda v: v.rank)
        minors = {version.minor for version in (self.start, *named)}
        found = {*named, *{v.minor: v for v in reached if v.minor not in minors}.values()}
        ahead = (v for v in found if is_behind(self.start, v) and is_behind(v, self.target))
        return [*sorted(ahead, key=lambda version: version.rank), self.target]

    @cached_property
    def gates(self) -> stages.Gates:
        """As the ConfigMaps have them."""
        found: dict[str, dict[str, bool]] = {}
        for path, value in (entry for own in self.live.values() for entry in own.items()):
            if path[0] == GATES and isinstance(value, bool):
                found.setdefault(path[1], {})[path[2]] = value
        return found

    def stage(self, version: Version) -> tuple[Site, list[Finding]]:
        """The site with the inventory as it applies at a version, and the errors that it has there."""
        if version not in self._stages:
            site = self.site
            others = sorted(set(site.play.workers) - site.hosts.keys())
            nodes = {**site.hosts, **{name: site.play.node(name) for name in others}}
            made = stages.at(version, nodes, self.gates)
            cluster = replace(made.cluster or site.cluster, secrets=site.cluster.secrets)
            hosts = {name: made.hosts[name] for name in site.hosts}
            self._stages[version] = (
                replace(site, cluster=cluster, hosts=hosts),
                errors(made.findings),
            )
        return self._stages[version]

    def installed(self, host: str, program: str) -> Version | None:
        return _release(self.site.facts[host].versions.get(program))

    def _lacks_programs(self, host: str) -> bool:
        own = self.site.hosts[host].settings.packages == "install"
        programs = ("kubeadm", "kubelet", "kubectl") if own else ("kubeadm", "kubelet")
        return any(self.installed(host, program) != self.target for program in programs)

    def _lacks_images(self, host: str) -> bool:
        """An image can change with no new version, as when etcd must be newer before the next."""
        site = self.site
        moved = fixed.of_cluster(site.cluster, site.overview.configmaps.texts)
        tag = site.cluster.config.text(CLUSTER, ETCD, "local", "imageTag")
        has = tag_of(image_of(site.members[host], ETCD))
        if tag and has and tag != has:
            return True
        # Nodes that differ show a run that was cut off.
        members = [site.members[name] for name in site.control_plane]
        mixed = any(len({image_of(m, pod) for m in members}) > 1 for pod in STATIC_PODS)
        reached = {self.configured, *self.planes.values()} == {self.target}
        return reached and (mixed or any(map(fixed.needs_upgrade, moved)))

    def _proxy_is_behind(self, version: Version) -> bool:
        """On every node that was seen. If only some are, their DaemonSet is on its way."""
        members = [m for m in self.site.members.values() if KUBE_PROXY in m.components]
        seen = list(filter(None, (_release(m.process(KUBE_PROXY).version) for m in members)))
        return bool(seen) and all(is_behind(own, version) for own in seen)

    @cached_property
    def hops(self) -> list[Hop]:
        found = []
        planes = dict(self.planes)
        kubelets = dict(self.kubelets)
        for version in self.stops:
            last = version == self.target
            first = is_behind(self.configured, version)
            behind = {
                host: has
                for host, has in planes.items()
                if is_behind(has, version) or (last and has == version and self._lacks_images(host))
            }
            if (
                not behind
                and version in planes.values()
                and (first or self._proxy_is_behind(version))
            ):
                # kubeadm was cut off after the last manifest.
                behind = dict([*planes.items()][-1:])
            old = {
                host: has
                for host, has in kubelets.items()
                if is_behind(has, version)
                or (last and has == version and self._lacks_programs(host))
            }
            site, faults = self.stage(version)
            found.append(Hop(version, site, behind, old, first, faults))
            planes |= dict.fromkeys(behind, version)
            kubelets |= dict.fromkeys(old, version)
        return found

    def _downgrades(self) -> Iterator[Finding]:
        site = self.site
        place = self.site.leader.host.place("kubernetes_version")
        ahead: dict[Version, list[str]] = {}
        for host in site.control_plane:
            for component in CONTROL_PLANE:
                ahead.setdefault(self.running(site.members[host], component), []).append(host)
        for name, version in self.nodes.items():
            ahead.setdefault(version, []).append(name)
        for version in (version for version in ahead if is_behind(self.target, version)):
            message = (
                f"{listing(dict.fromkeys(ahead[version]))} runs {version}, and the inventory has "
                f"{self.target}. Kubernetes cannot be downgraded."
            )
            yield place.error("change-refused", "downgrade", message, f"state {version} or later")

    def refusals(self) -> Iterator[Finding]:
        place = self.site.leader.host.place("upgrade_via")
        yield from self._downgrades()
        for version in self.site.leader.host.settings.upgrade_via:
            if is_behind(self.target, version):
                message = f"{version} is not on the way to {self.target}."
                yield place.error(
                    CODE, str(version), message, "take it out of lockstep_upgrade_via"
                )
        for before, after in zip([self.start, *self.stops], self.stops, strict=False):
            if skipped := range(before.minor[1] + 1, after.minor[1]):
                minors = listing(f"1.{number}" for number in skipped)
                message = f"From {before} to {after} skips {minors}, and Kubernetes goes one minor at a time."
                fix = f'add the latest release of each to lockstep_upgrade_via, as in ["1.{skipped[0]}.4"]'
                yield place.error(CODE, "skipped-minor", message, fix)
