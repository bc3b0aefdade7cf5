"""What a node's own kubeadm is asked to generate: from the inventory, and from the ConfigMaps."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.files import digest
from ...module_utils.kube import configmaps
from ...module_utils.messages import encode
from ...module_utils.observe.observed import ETCD
from ...module_utils.observe.survey import PATCHES, GenerateFiles
from ..inventory.model import Cluster
from ..kubernetes.version import V1BETA3
from ..model.config import (
    ARGS,
    CLUSTER,
    COMPONENT_APIS,
    INIT,
    KINDS,
    KUBE_PROXY,
    KUBELET,
    dig,
    plant,
)
from ..render.kubeadm import PATCH_NAME, documents, render
from . import settings
from .model import Member
from .site import Site

# A member has these from its join. They count again only if its data is lost, and then keep it
# from starting a cluster of its own.
_FROM_THE_JOIN = ("initial-cluster", "initial-cluster-state")


def _text(api: str, sections: Mapping[str, Mapping[str, Any]]) -> str:
    headed = (
        {"apiVersion": COMPONENT_APIS.get(name, api), "kind": KINDS[name], **body}
        for name, body in sections.items()
    )
    return (
        "\n---\n".join(
            json.dumps(d, sort_keys=True, default=str, ensure_ascii=False) for d in headed
        )
        + "\n"
    )


def _with_etcd_flags(document: Mapping[str, Any], api: str, member: Member) -> dict[str, Any]:
    found = copy.deepcopy(dict(document))
    live = settings.of_pod(ETCD, member.facts.files.texts.get(ETCD, ""))
    kept = {flag: live[path][-1] for flag in _FROM_THE_JOIN if (path := (ARGS, ETCD, flag)) in live}
    if kept:
        path = (ETCD, "local", "extraArgs")
        plant(found, path, (
            {**kept, **dig(found, *path, default={})}
            if found.get("apiVersion", api) == V1BETA3
            else [*dig(found, *path, default=[]), *({"name": n, "value": v} for n, v in kept.items())]
        ))  # fmt: skip
    return found


def _without_certificates(source: Mapping[str, Any]) -> dict[str, Any]:
    """A worker has the CA without its key, which init would take for an unfinished external CA."""
    found = copy.deepcopy({section: source[section] for section in (CLUSTER, KUBELET)})
    folder = found[CLUSTER].get("certificatesDir", "/etc/kubernetes/pki")
    authority = (KUBELET, "authentication", "x509", "clientCAFile")
    plant(found, authority, dig(found, *authority, default=f"{folder}/ca.crt"))
    found[CLUSTER]["certificatesDir"] = "/nonexistent"
    return found


def _as_init(cluster: Cluster, member: Member) -> dict[str, Any]:
    """Only the phases of init make files without a cluster, so every node is described as for init."""
    own = documents(cluster, member.host, member.identity, member.mode)[member.mode]
    endpoint = own.get("localAPIEndpoint") or dig(own, "controlPlane", "localAPIEndpoint")
    return {
        "nodeRegistration": {key: own["nodeRegistration"][key] for key in ("name", "criSocket")},
        "localAPIEndpoint": endpoint or {"advertiseAddress": member.identity.address},
    }


class Surveys:
    """The cluster's part is worked out once, for all nodes."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._api = site.cluster.version.kubeadm_api
        leader = site.leader
        self._wanted = documents(site.cluster, leader.host, leader.identity, INIT)
        live = site.overview.configmaps.texts
        self._base = {
            CLUSTER: settings.load(live.get(configmaps.CLUSTER) or "") or {},
            KUBELET: settings.load(live.get(configmaps.KUBELET) or "") or {},
        }
        # kubeadm notes it when init skips that phase, so that an upgrade does not install CoreDNS.
        skipped = (CLUSTER, "dns", "disabled")
        if dig(self._base, *skipped) and dig(self._wanted, *skipped) is None:
            plant(self._wanted, skipped, True)

    def cluster_document(self) -> dict[str, Any]:
        return {"apiVersion": self._api, "kind": KINDS[CLUSTER], **self._wanted[CLUSTER]}

    def of(self, member: Member) -> GenerateFiles:
        cluster = self._site.cluster
        rendered = render(cluster, member.host, member.identity, member.mode)
        init = _as_init(cluster, member)

        def config(source: Mapping[str, Any]) -> str:
            source = source if member.host.control_plane else _without_certificates(source)
            return _text(self._api, {
                INIT: {**init, "patches": {"directory": PATCHES}},
                CLUSTER: _with_etcd_flags(source[CLUSTER], self._api, member),
                KUBELET: source[KUBELET],
            })  # fmt: skip

        online = not self._site.layout.offline
        files = member.facts.files
        leads = online and member.host.name == self._site.layout.leader
        request = GenerateFiles(
            member.with_files,
            wanted=config(self._wanted),
            base=config(self._base) if online else "",
            shared=_text(self._api, {**self._wanted, INIT: init}) if leads else "",
            proxy=KUBE_PROXY in self._wanted,
            patch_folder=rendered.patch_folder,
            patch={PATCH_NAME: rendered.patch},
        )
        inputs = [request, files.texts, files.patches, member.facts.versions["kubeadm"]]
        return replace(request, key=digest(encode(inputs)) or "")
