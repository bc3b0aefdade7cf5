"""Each procedure: the cluster that it begins with, what the operator runs, and what must then be true."""

import base64
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.table import FEATURES

from . import api, judge
from .cluster import ENDPOINT, SECRETS, Cluster, controller_folder
from .etcd import QUOTA
from .host import API, ETCD, FOLDER, KUBELET, KUBELET_CERTIFICATE, PKI, PROXY, STATIC_PODS
from .kubeadm_pki import CERTIFICATES

GATE = "InPlacePodVerticalScaling"
CRASHING = {"extra_args": {API: {"token-auth-file": f"{PKI}/absent"}}, "allow": ["file-missing"]}
OTHER_ENDPOINT = "192.0.2.101:8443"
AWAY = {"in_maintenance": True}
SHAPES = {"one": ("cp1", "w1"), "three": ("cp1", "cp2", "cp3", "w1")}
WITH_GATES = (*STATIC_PODS[1:], KUBELET, PROXY)


def key(name):
    return {"name": name, "secret": base64.b64encode(name.encode().ljust(32, b"-")).decode()}


@functools.cache
def _running(hosts, spare=()):
    cluster = Cluster.of_fresh_hosts(hosts, spare)
    cluster.succeed("site")
    cluster.put_to_use()
    return cluster


def running(hosts, spare=()):
    return _running(hosts, spare).copy()


def processes(cluster, programs):
    return [
        host.processes[name]
        for host in cluster.members
        for name in programs
        if name in host.processes
    ]


def address_of(cluster):
    return cluster.variables.get("control_plane_endpoint", "192.0.2.11:6443")


@dataclass(frozen=True)
class Procedure:
    playbook: str
    # Of the cluster before and after. That all its nodes are well is judged anyway.
    is_done: Callable[[Cluster, Cluster], bool] = lambda before, after: True
    # What the operator changes in the inventory, and gives to this run alone.
    inventory: dict = field(default_factory=dict)
    extra: Callable[[Cluster], dict] = lambda cluster: {}
    prepare: Callable[[tuple], Cluster] = running
    # The hosts that it takes out of the cluster.
    leaving: Callable[[Cluster], list] = lambda cluster: []
    stops_all: bool = False
    # What it changes once on each node, so that its report can be held against that.
    mark: Callable | None = None
    # It cannot end well, and the way out is to revert the inventory.
    is_doomed: bool = False
    shapes: tuple = tuple(SHAPES)


def _with_new(name):
    def prepare(hosts):
        cluster = running(tuple(host for host in hosts if host != name), (name,))
        cluster.hosts = sorted([*cluster.hosts, name])
        return cluster

    return prepare


def _with_new_control_plane(hosts):
    return _with_new("cp3" if "cp3" in hosts else "cp2")(hosts)


def _behind_an_endpoint(hosts):
    return running(hosts, () if "cp2" in hosts else ("cp2",))


def _encrypted(hosts):
    cluster = running(hosts)
    cluster.variables["encryption_keys"] = [key("first")]
    cluster.succeed("site")
    return cluster


def _backed_up(hosts):
    """A Secret is deleted after the backup."""
    cluster = _encrypted(hosts)
    cluster.succeed("backup")
    api.delete(cluster.store, "secrets", SECRETS[0])
    cluster.world.rest()
    return cluster


def _with_lost_control_plane(hosts):
    cluster = _backed_up(hosts)
    for name in (name for name in hosts if name.startswith("cp")):
        cluster.world.replace(name)
    cluster.world.rest()
    return cluster


def _going_away(hosts):
    cluster = running(hosts)
    cluster.host_variables["w1"] = AWAY
    return cluster


def _back_after_an_upgrade(hosts):
    cluster = _going_away(hosts)
    cluster.succeed("site")
    cluster.variables["kubernetes_version"] = "1.33.4"
    cluster.succeed("upgrade", drain_may_stop=["default/web"])
    cluster.host_variables.clear()
    return cluster


def _is_held(before, after):
    pods = after.store.all("pods").items()
    is_empty = not any("/web-" in name and pod["spec"]["nodeName"] == "w1" for name, pod in pods)
    return is_empty and after.store.all("nodes")["/w1"]["spec"].get("unschedulable")


def _filled(size):
    def prepare(hosts):
        cluster = running(hosts)
        cluster.store.fill(size)
        return cluster

    return prepare


def _has_room(before, after):
    store = after.store
    return not store.is_full and set(map(store.size_of, store.members)) == {store.data}


def archives(cluster):
    return sorted(name for name in cluster.world.controller_files if name.endswith(".tar.gz"))


def _restoring(cluster):
    return {
        "restore": str(controller_folder() / archives(cluster)[-1]),
        "confirm": address_of(cluster),
    }


def _has_gate(before, after):
    return all(process.gates.get(GATE) for process in processes(after, WITH_GATES))


def _has_setting_of_containerd(before, after):
    edited = all(
        "debug" in host.files.text("/etc/containerd/config.toml") for host in after.members
    )
    return edited and _are_new(before, after, ["containerd"])


def _are_new(before, after, programs):
    return all(process.started > before.world.now for process in processes(after, programs))


def _is_upgraded(before, after):
    packages = {
        host.packages[name] for host in after.members for name in ("kubeadm", KUBELET, "kubectl")
    }
    versions = {process.version for process in processes(after, WITH_GATES)}
    has_way_back = any(
        "-before-1.33.4" in path for host in after.members for path in host.files.entries
    )
    return packages == versions == {"1.33.4"} and has_way_back


def _is_renewed(before, after):
    paths = [
        *(f"{PKI}/{file}.crt" for file, _by in CERTIFICATES.values()),
        f"{FOLDER}/scheduler.conf",
        KUBELET_CERTIFICATE,
    ]
    pairs = zip(before.serving, after.serving, strict=True)
    renewed = all(
        old.files.text(path) != new.files.text(path) for old, new in pairs for path in paths
    )
    return renewed and _are_new(before, after, STATIC_PODS[2:])


def _stored_with(name):
    def is_done(before, after):
        prefixes = {secret["storedWith"][0] for secret in after.store.all("secrets").values()}
        writers = {process.keys[0][0] for process in processes(after, [API])}
        return prefixes == writers and all(prefix.endswith(f":{name}:") for prefix in prefixes)

    return is_done


def _has_moved(before, after):
    servers = {process.server for process in processes(after, [KUBELET, PROXY])}
    servers |= {host.server_in("admin") for host in after.serving}
    old = ENDPOINT.partition(":")[0]
    dropped = all(
        old not in host.files.text("/etc/lockstep/keepalived.conf") for host in after.serving
    )
    return servers == {f"https://{OTHER_ENDPOINT}"} and dropped


def _removing(name):
    return Procedure(
        "remove_node",
        extra=lambda cluster: {"remove": [name]},
        leaving=lambda cluster: [name],
        shapes=("three",) if name.startswith("cp") else tuple(SHAPES),
    )


_RESTARTED = [ETCD, API, KUBELET, PROXY]
PROCEDURES = {
    "create": Procedure("site", prepare=Cluster.of_fresh_hosts),
    "join-worker": Procedure("site", prepare=_with_new("w2")),
    "join-control-plane": Procedure("site", prepare=_with_new_control_plane),
    "gate": Procedure(
        "site", _has_gate, {"feature_gates": {GATE: True}}, mark=judge.version_and_file
    ),
    "crashing-flag": Procedure(
        "site",
        inventory=CRASHING,
        mark=judge.version_and_file,
        is_doomed=True,
    ),
    "containerd": Procedure(
        "site",
        _has_setting_of_containerd,
        {"containerd_configuration": {"debug": {"level": "warn"}}, "drain": True},
        mark=judge.version_and_file,
    ),
    "encrypt": Procedure("site", _stored_with("first"), {"encryption_keys": [key("first")]}),
    "change-key": Procedure(
        "site",
        _stored_with("second"),
        {"encryption_keys": [key("second"), key("first")]},
        prepare=_encrypted,
    ),
    "move-endpoint": Procedure(
        "site", _has_moved, {"control_plane_endpoint": OTHER_ENDPOINT}, prepare=_behind_an_endpoint
    ),
    "restart": Procedure(
        "restart",
        functools.partial(_are_new, programs=_RESTARTED),
        extra=lambda cluster: {"restart": _RESTARTED},
        mark=judge.process_id,
    ),
    "reboot": Procedure(
        "reboot", functools.partial(_are_new, programs=[KUBELET, "containerd"]), mark=judge.boots
    ),
    "upgrade": Procedure(
        "upgrade", _is_upgraded, {"kubernetes_version": "1.33.4"}, mark=judge.version_and_file
    ),
    "begin-maintenance": Procedure("site", _is_held, prepare=_going_away),
    "end-maintenance": Procedure("site", _is_upgraded, prepare=_back_after_an_upgrade),
    "certificates": Procedure("certificates", _is_renewed),
    "backup": Procedure("backup", lambda before, after: archives(after) != archives(before)),
    "defragment": Procedure("defragment", _has_room, prepare=_filled(QUOTA // 2)),
    "defragment-when-full": Procedure("defragment", _has_room, prepare=_filled(QUOTA)),
    "restore": Procedure("restore", extra=_restoring, prepare=_backed_up, stops_all=True),
    "restore-onto-fresh-hosts": Procedure(
        "restore", extra=_restoring, prepare=_with_lost_control_plane, stops_all=True
    ),
    "remove-worker": _removing("w1"),
    "remove-control-plane": _removing("cp1"),
    "reset": Procedure(
        "reset",
        extra=lambda cluster: {"confirm": address_of(cluster)},
        leaving=lambda cluster: list(cluster.hosts),
        stops_all=True,
    ),
}
# A playbook that is not listed above runs as it is, on a cluster that runs.
_LISTED = {procedure.playbook for procedure in PROCEDURES.values()}
PROCEDURES |= {playbook: Procedure(playbook) for playbook in FEATURES if playbook not in _LISTED}
CASES = [(name, shape) for name, procedure in PROCEDURES.items() for shape in procedure.shapes]
