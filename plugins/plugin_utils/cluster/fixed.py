"""What cannot change in place, and why."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ...module_utils.observe.observed import ETCD
from ..inventory import probes
from ..inventory.model import Cluster
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROLLER_MANAGER,
    GATES,
    KUBE_PROXY,
    KUBEADM,
    Config,
    dig,
    leaves,
)
from ..model.located import Path, Place, listing
from . import settings
from .model import Member
from .settings import Settings

_PUT_BACK = "put the old value back"
RUN_UPGRADE = "run the playbook lockstep.kubeadm.upgrade"
_ADDRESSES = "pods and Services have their addresses from it"
_CERTIFICATES = "the certificates would have to be made anew"
_IMAGES = "that is an upgrade"
ELSEWHERE = "the cluster's data would be left behind"
RUNS_TWICE = "the old containers would run on unseen, and every pod would run twice"
_NODE = "take the node out with remove_node, and let it join again"

# Of the ClusterConfiguration, with kubeadm's default.
_CLUSTER: Mapping[Path, tuple[Any, str]] = {
    (CLUSTER, "kubernetesVersion"): (None, _IMAGES),
    (CLUSTER, "clusterName"): ("kubernetes", "every kubeconfig has it"),
    (CLUSTER, "networking", "podSubnet"): (None, _ADDRESSES),
    (CLUSTER, "networking", "serviceSubnet"): ("10.96.0.0/12", _ADDRESSES),
    (CLUSTER, "networking", "dnsDomain"): (
        "cluster.local",
        "running pods and the tokens' issuer have it",
    ),
    (CLUSTER, "certificatesDir"): ("/etc/kubernetes/pki", _CERTIFICATES),
    (CLUSTER, "encryptionAlgorithm"): ("RSA-2048", _CERTIFICATES),
    (GATES, KUBEADM, "PublicKeysECDSA"): (False, _CERTIFICATES),
    (GATES, KUBEADM, "RootlessControlPlane"): (
        False,
        "the control plane's files would need other owners",
    ),
    (CLUSTER, ETCD, "local", "dataDir"): ("/var/lib/etcd", ELSEWHERE),
    (CLUSTER, "imageRepository"): ("registry.k8s.io", _IMAGES),
    **{
        (CLUSTER, *part, field): (None, _IMAGES)
        for part in (("dns",), (ETCD, "local"))
        for field in ("imageRepository", "imageTag")
    },
}
# Of a node's files.
ON_A_NODE: Mapping[Path, str] = {
    (settings.POD, "image"): _IMAGES,
    (ARGS, API_SERVER, "advertise-address"): _CERTIFICATES,
    (ARGS, API_SERVER, "secure-port"): "kubeconfigs and the load balancer have it",
    (ARGS, API_SERVER, "etcd-prefix"): ELSEWHERE,
    (ARGS, API_SERVER, "service-cluster-ip-range"): _ADDRESSES,
    **{
        (
            ARGS,
            CONTROLLER_MANAGER,
            f"node-cidr-mask-size{family}",
        ): "nodes have their ranges from it"
        for family in ("", "-ipv4", "-ipv6")
    },
    (ARGS, ETCD, "name"): "the other members know it",
    (ARGS, ETCD, "initial-advertise-peer-urls"): "the other members know it",
    (ARGS, ETCD, "data-dir"): ELSEWHERE,
    (ARGS, ETCD, "wal-dir"): ELSEWHERE,
    (ARGS, ETCD, "force-new-cluster"): "the member would leave the others behind",
    (settings.POD, "env", "ETCD_WAL_DIR"): ELSEWHERE,
    (settings.POD, "env", "ETCD_FORCE_NEW_CLUSTER"): "the member would leave the others behind",
    (settings.POD, "volumes", "etcd-data"): ELSEWHERE,
    (settings.POD, "volumeMounts", "etcd-data"): ELSEWHERE,
}


def moves_state(
    place: Place, program: str, name: str, before: str, after: str, reason: str
) -> Finding:
    """The refusal of a restart that would move or invalidate what a node's pods run with."""
    message = (
        f"{program} runs with {name} {before or 'unset'}, and this run would start it with "
        f"{after or 'unset'}. That cannot change on a node that has joined: {reason}."
    )
    fix = (
        f"{_PUT_BACK}, in the inventory or in the node's file that was edited. To change it, go host "
        "by host: take the node out with remove_node, give its host the new value, and run site"
    )
    return place.error("change-refused", name, message, fix)


def refusal(place: Place, path: Path, before: Any, after: Any, reason: str, who: str) -> Finding:
    name = settings.name(path)
    message = (
        f"{who} has {name} {settings.shown(path, before)}, and the inventory has it "
        f"{settings.shown(path, after)}. That cannot change in place: {reason}."
    )
    fix = f"{RUN_UPGRADE}, or {_PUT_BACK}" if reason == _IMAGES else _PUT_BACK
    return place.error("change-refused", name.lstrip("-"), message, fix)


def needs_upgrade(finding: Finding) -> bool:
    return finding.fix.startswith(RUN_UPGRADE)


def _comparable(value: Any) -> Any:
    return value.replace(" ", "") if isinstance(value, str) else value


def _of_settings(config: Config, found: Settings) -> Iterator[Finding]:
    for path, (default, reason) in _CLUSTER.items():
        before = found.get(path) or default
        after = config.get(*path) or default
        if _comparable(before) != _comparable(after):
            yield refusal(config.place(*path), path, before, after, reason, "The cluster")
    external = (CLUSTER, ETCD, "external")
    if any(path[:3] == external for path in found) != bool(config.get(*external)):
        message = (
            f"etcd cannot move between the control-plane nodes and hosts of its own: {ELSEWHERE}."
        )
        yield config.place(*external).error("change-refused", "external", message, _PUT_BACK)


def of_record(cluster: Cluster, recorded: Settings) -> Iterator[Finding]:
    """With no API. A record does not follow an upgrade by hand; the node's binaries show that."""
    version = (CLUSTER, "kubernetesVersion")
    return _of_settings(cluster.config, {**recorded, version: cluster.config.get(*version)})


def of_cluster(cluster: Cluster, live: Mapping[str, str | None]) -> Iterator[Finding]:
    config = cluster.config
    if missing := [
        name
        for name in (configmaps.CLUSTER, configmaps.KUBELET)
        if not settings.load(live[name] or "")
    ]:
        message = f"The ConfigMap {missing[0]} in kube-system is missing or is not YAML, so no node can join."
        yield Place().error(
            "change-refused",
            missing[0],
            message,
            "restore it with `kubeadm init phase upload-config all`",
        )
        return
    yield from _of_settings(config, settings.of_cluster(live[configmaps.CLUSTER] or ""))
    if (runs := bool(live[configmaps.PROXY])) != (KUBE_PROXY in config.components):
        message = f"The cluster has {'' if runs else 'no '}kube-proxy, and Lockstep does not add or remove it later."
        fix = f"set lockstep_kube_proxy: {str(runs).lower()}, or first move as your network plugin describes"
        yield Place().error("change-refused", KUBE_PROXY, message, fix)


def socket(text: object) -> str:
    """The path of a socket, in one spelling."""
    return str(text).removeprefix("unix://").replace("/var/run/", "/run/")


def of_node(member: Member, registered: Collection[str] | None) -> Iterator[Finding]:
    """`registered` names the cluster's nodes, if its API can be read."""
    host = member.host
    identity = member.identity
    recorded = member.record.settings
    joined = recorded["node"]
    pairs = {
        "name": (joined["name"], identity.name, host.place("node_name")),
        "address": (
            ",".join(joined["address"]),
            ",".join(identity.addresses),
            host.place("node_address"),
        ),
    }
    if joined_with := dig(recorded, member.mode, "nodeRegistration", "criSocket"):
        pairs["criSocket"] = (socket(joined_with), socket(host.cri_socket(member.mode)), Place())
    for what, (before, after, place) in pairs.items():
        if before != after:
            message = f"The node joined with the {what} {before}, and the inventory has {after}."
            yield place.error("change-refused", what, message, f"{_PUT_BACK}, or {_NODE}")
    if member.record.adopted and registered is not None and identity.name not in registered:
        message = f"The host has the cluster's CA, but {identity.name} is not among its nodes: {listing(registered)}."
        yield host.place("node_name").error(
            "host-name", identity.name, message, "set lockstep_node_name"
        )
    files = member.facts.files.texts
    if (API_SERVER in files) != host.control_plane:
        message = (
            f"The host is {'' if host.control_plane else 'not '}in kube_control_plane, but has "
            f"{'no' if host.control_plane else 'a'} manifest for the API server. A node's role cannot change in place."
        )
        yield Place().error(
            "change-refused",
            "control_plane",
            message,
            f"put the host or the manifest back, or {_NODE}",
        )
    elif ETCD not in files and probes.etcd_folder(host):
        yield Place().error(
            "change-refused", ETCD, "The host has no manifest for etcd.", f"put it back, or {_NODE}"
        )


def stated(config: Config) -> set[Path]:
    """The settings that the inventory has."""
    return {path for path, _value in leaves(config.values)}
