"""Make a cluster on its first host."""

import json
from collections.abc import Iterator

from ....module_utils.apply.supplies import DownloadOrder, DownloadPackagesAndImages, Release
from ...cluster.site import Site
from ...engine.plan import Step
from ...model.config import CLUSTER, INIT, JOIN, KINDS, plant
from ...render import containerd
from . import first_start
from . import steps as membership


def _of_images(site: Site) -> str:
    """A kubeadm file with only what decides the images. The rest may hold secrets."""
    own = site.leader.host.configs[INIT]
    document = {"kind": KINDS[CLUSTER]}
    plant(document, ("apiVersion",), site.cluster.version.kubeadm_api)
    plant(document, ("kubernetesVersion",), str(site.cluster.version))
    for part in ((), ("dns",), ("etcd", "local")):
        for path in ((*part, "imageRepository"), (*part, "imageTag")):
            if value := own.get(CLUSTER, *path):
                plant(document, path, value)
    if own.get(CLUSTER, "etcd", "external"):
        plant(document, ("etcd",), {"external": {"endpoints": ["http://localhost:2379"]}})
    return json.dumps(document)


def _pulls(site: Site) -> Iterator[tuple[str, DownloadPackagesAndImages]]:
    cluster = site.cluster
    config = _of_images(site)
    for host in (site.hosts[name] for name in site.layout.joining):
        policy = host.configs[JOIN].get(JOIN, "nodeRegistration", "imagePullPolicy")
        if containerd.is_managed(host) and policy != "Never":
            order = DownloadOrder(
                [Release(str(cluster.version), None, config)],
                previous=[],
                control_plane=host.control_plane,
                containerd=True,
                etcd_folder=None,
                proxy=containerd.proxy_environment(cluster, host),
                timeout=host.settings.timeout,
            )
            yield host.name, DownloadPackagesAndImages(order)


def steps(site: Site) -> Iterator[Step]:
    first = site.layout.leader
    if site.layout.creating:
        yield from first_start.steps(site)
        yield membership.Init(
            {first: membership.request(site, first)},
            membership.leftovers(site, [first]),
            pulls=dict(_pulls(site)),
        )
