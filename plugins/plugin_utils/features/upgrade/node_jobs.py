"""What one node is told: the supplies that it needs, and its jobs for each version."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....module_utils.apply import kubeadm
from ....module_utils.apply.supplies import DownloadOrder, Release
from ....module_utils.features.upgrade.actions import (
    Install,
    Keep,
    KubeadmUpgrade,
    Overwrite,
    RestartKubeletOnUndo,
    SetKubeletFlags,
    StopKubelet,
)
from ....module_utils.job.actions import Action, Restart
from ....module_utils.job.execution import RunJob
from ....module_utils.kube import kubelet_flags
from ....module_utils.observe.installed import KUBELET_CONFIG, KUBELET_FLAGS, PATHS
from ....module_utils.observe.membership import KUBELET_CONF
from ....module_utils.observe.observed import ETCD
from ....module_utils.packages.ensure import KUBERNETES
from ....module_utils.packages.repository import Repository
from ...cluster import kubelet
from ...cluster.model import Member
from ...inventory import probes
from ...inventory.model import Host
from ...kubernetes import catalogue
from ...kubernetes.version import Version
from ...model.config import CONTROL_PLANE, KUBELET
from ...render import containerd, packages
from ...render.kubeadm import PATCH_NAME, render
from .route import Hop, Route

# kubeadm's Job must end within 15 s, image and all. The guards have shown more than it would.
_NEVER_CHECKED = "CreateJob"
# These fail in a cluster that has none.
_OF_COREDNS = ("CoreDNSUnsupportedPlugins", "CoreDNSMigration")
# Not instance-config.yaml, which takes the place of an annotation that kubeadm deletes.
_KUBELETS_FILES = (KUBELET_CONFIG, KUBELET_FLAGS, KUBELET_CONF)
# From this minor, the add-ons are a phase of their own.
_ADDON_PHASE = (1, 32)


def _repository(host: Host, version: Version) -> Repository | None:
    if host.settings.packages != "install":
        return None
    return packages.repository(
        host.settings.package_repository, host.settings.package_key, version.minor
    )


def order(route: Route, name: str) -> DownloadOrder:
    host = route.site.hosts[name]
    releases = []
    for hop in (hop for hop in route.hops if name in hop.planes or name in hop.kubelets):
        # kube-proxy and CoreDNS come with the control plane.
        config = hop.surveys.of(hop.site.members[name]).wanted if hop.planes else ""
        releases.append(Release(str(hop.version), _repository(host, hop.version), config))
    had = {route.installed(name, program) for program in KUBERNETES}
    previous = [
        Release(str(version), _repository(host, version))
        for version in sorted(filter(None, had), key=lambda version: version.rank)
        if host.settings.packages == "install"
    ]
    return DownloadOrder(
        releases,
        previous,
        host.control_plane,
        containerd.is_managed(host),
        probes.etcd_folder(host),
        containerd.proxy_environment(route.site.cluster, host),
        host.settings.timeout,
    )


def _install(member: Member, names: Sequence[str], version: Version) -> Iterator[Action]:
    if repository := _repository(member.host, version):
        yield Install(names, str(version), repository, member.host.settings.timeout)


def _patch_folder(hop: Hop, member: Member) -> str:
    return render(hop.site.cluster, member.host, member.identity, member.mode).patch_folder


def _command(route: Route, version: Version, member: Member, first: bool) -> list[str]:
    config = member.host.configs[member.mode]
    ignored = config.items(member.mode, "nodeRegistration", "ignorePreflightErrors")
    if "all" not in map(str.lower, ignored):
        ignored += [_NEVER_CHECKED, *(() if route.usage.has_coredns else _OF_COREDNS)]
    words = ["apply", f"v{version}", "--yes"] if first else ["node"]
    if first and version.suffix.startswith("-"):
        words.append("--allow-experimental-upgrades")
    return [*words, f"--ignore-preflight-errors={','.join(ignored)}"]


def of_control_plane(
    route: Route, hop: Hop, name: str, restart: RunJob, first: bool, keep_etcd: bool
) -> RunJob:
    """`restart` is the job that would only restart the same components."""
    member = hop.site.members[name]
    pods = [PATHS[c] for c in member.with_files if c != KUBELET and (c != ETCD or keep_etcd)]
    # kubeadm also writes the kubelet's files, and may restart it. kubelet-config is still the old one.
    kept = [*pods, *_KUBELETS_FILES]
    written = member.with_files
    actions = [
        *map(Keep, kept),
        *_install(member, ["kubeadm"], hop.version),
        KubeadmUpgrade(
            _command(route, hop.version, member, first),
            _patch_folder(hop, member),
            written,
            seconds=kubeadm.LONGEST + member.host.settings.timeout,
        ),
        RestartKubeletOnUndo(),
    ]
    versions = dict.fromkeys(CONTROL_PLANE, str(hop.version))
    earlier = {c: str(max(route.running(member, c), hop.planes[name])) for c in CONTROL_PLANE}
    # kubeadm has seen the new processes start, and leaves a manifest alone that is as it should be.
    after, before = (
        [
            replace(w, flags=None, bystander=True, version=wanted.get(w.component, ""))
            for w in watches
        ]
        for watches, wanted in (
            (restart.job.watches, versions),
            (restart.job.watches_before, earlier),
        )
    )
    job = replace(restart.job, actions=actions, watches=after, watches_before=before)
    return replace(restart, job=job)


def _without_later_gates(route: Route, version: Version) -> dict[str, str]:
    """A node that is upgraded later finds the gates of the cluster's version in the ConfigMap."""
    gates = route.gates.get(KUBELET, {})
    refused = [n for n, on in gates.items() if catalogue.refuses(version.minor, n, on)]
    if not refused or route.configured.rank <= version.rank:
        return {}
    # kubeadm takes patches in the order of their names.
    return {
        "kubeletconfigurationzz+merge.json": json.dumps({"featureGates": dict.fromkeys(refused)})
    }


def _flags(route: Route, hop: Hop, member: Member) -> Iterator[Action]:
    """They come with the node's first new kubelet."""
    first = hop.kubelets[member.host.name] == route.kubelets[member.host.name]
    if first and (edit := kubelet.with_flags(hop.version.minor, member, None, [])):
        old, new = map(kubelet_flags.read, edit.files[KUBELET_FLAGS])
        names = sorted({kubelet_flags.name(flag) for flag in set(old) ^ set(new)})
        yield SetKubeletFlags(names, [flag for flag in new if kubelet_flags.name(flag) in names])


def of_kubelet(route: Route, hop: Hop, name: str, restart: RunJob) -> RunJob:
    member = hop.site.members[name]
    rendered = render(hop.site.cluster, member.host, member.identity, member.mode)
    skipped = [
        "preflight",
        "control-plane",
        *(["addon"] if hop.version.minor >= _ADDON_PHASE else []),
    ]
    actions = [
        StopKubelet(),
        *map(Keep, _KUBELETS_FILES),
        Overwrite(f"{rendered.patch_folder}/{PATCH_NAME}", None, rendered.patch),
        *_flags(route, hop, member),
        *_install(member, KUBERNETES, hop.version),
        KubeadmUpgrade(
            ["node", f"--skip-phases={','.join(skipped)}"],
            rendered.patch_folder,
            [KUBELET],
            _without_later_gates(route, hop.version),
            # It only writes the kubelet's files, and the kubelet is down meanwhile.
            seconds=member.host.settings.timeout,
        ),
        Restart(KUBELET),
    ]
    return replace(restart, job=replace(restart.job, actions=actions))
