"""What must hold, read from the simulated world and never from Lockstep's word. Each function yields complaints."""

import json
import re

from . import controllers
from .api import timestamp
from .cluster import SECRETS
from .host import FOLDER, KUBELET, KUBELET_CONFIG, PKI, PROXY, STATIC_PODS, manifest

_STATES = re.compile(r"(?ms)^The change has stopped. The nodes' settings:\n(.*?)^(?!  )")
_NOT_BEGUN = "The change has not begun"
_COMPONENTS = (*STATIC_PODS, KUBELET, PROXY)
_REPORTED = (*_COMPONENTS, "containerd")
_FILES = {name: manifest(name) for name in STATIC_PODS}
_FILES |= {KUBELET: KUBELET_CONFIG, "containerd": "/etc/containerd/config.toml"}
# Whether a report's words say that the mark has changed. The others leave that open.
_HAS_CHANGED = {
    "old": False,
    "rolled back": False,
    "new": True,
    "rebooted": True,
    "rebooted, and not well": True,
}
_LEFTOVERS = re.compile(
    r"/\.lockstep-|/discovery\.conf$|/join\.yaml$|/before-attempt$|/lockstep/restore$"
)


def state_of(world):
    """Return all that a run could change, or that decides what the next one does."""
    hosts = [
        (
            frozenset(
                (path, *entry[:2]) for path, entry in host.files.entries.items() if entry.data
            ),
            frozenset((program, process.pid) for program, process in host.processes.items()),
            *map(
                frozenset,
                (host.enabled, host.active, host.packages.items(), host.held, host.images),
            ),
        )
        for host in world.hosts.values()
    ]
    stores = [
        json.dumps([store.members, {k: v for k, v in store.objects.items() if v}])
        for store in world.stores.values()
    ]
    space = [(own.history, own.is_full, *own.sizes.items()) for own in world.stores.values()]
    return (*hosts, *stores, *space, *world.controller_files.items(), _is_locked(world))


def _is_locked(world):
    leases = [
        lease["spec"]
        for store in world.stores.values()
        if store.running()
        for lease in store.all("leases").values()
    ]
    return any(
        lease.get("holderIdentity")
        and lease["renewTime"] > timestamp(world.now - lease["leaseDurationSeconds"])
        for lease in leases
    )


def version_and_file(host, component):
    """What a change of settings or an upgrade changes."""
    process = host.processes.get(component)
    if component == PROXY:
        return (process.version, process.config) if process else None
    return (process.version if process else None, host.files.text(_FILES[component]))


def process_id(host, component):
    """What a restart changes."""
    return host.processes[component].pid if component in host.processes else None


def boots(host, _component):
    """What a reboot changes."""
    return host.boots


def _claims(text, hosts):
    """Yield what a report says of each component: (host, component, state)."""
    if _NOT_BEGUN in text:
        yield from ((host, component, "old") for host in hosts for component in _REPORTED)
    for line in "".join(_STATES.findall(f"{text}\n.")).splitlines():
        names, _colon, states = line.strip().partition(": ")
        for host in names.split(", "):
            for state, listed in re.findall(r"(\w[^(;]*) \(([^)]*)\)", states) or [
                ("old", ", ".join(_REPORTED))
            ]:
                yield from ((host, component, state) for component in re.split(", | and ", listed))


def report_is_true(text, mark, before, after):
    """`mark` gives what the procedure changes of a host's component."""
    for name, component, state in _claims(text, after.hosts):
        if not after.world.hosts[name].up:
            continue
        old = mark(before.world.hosts[name], component)
        now = mark(after.world.hosts[name], component)
        if version := re.fullmatch(r"(?:rolled back to )?([\d.]+)", state):
            is_true = now[0] == version[1]
        elif state == "rolled back, and not well" and component in _FILES:
            path = _FILES[component]
            former = before.world.hosts[name].files.text(path)
            is_true = after.world.hosts[name].files.text(path) == former
        else:
            is_true = _HAS_CHANGED.get(state, now != old) == (now != old)
        if not is_true:
            yield f"The report says that {component} on {name} is {state}, and it is not."


def no_harm(cluster, results):
    yield from dict.fromkeys(cluster.world.harm)
    if any("a fault of its own" in result.text for result in results):
        yield "The product has raised an exception."


def _node_is_well(cluster, host):
    programs = _COMPONENTS if host.name.startswith("cp") else (KUBELET, PROXY)
    yield from (f"{name} does not run on {host}." for name in programs if not host.is_ready(name))
    node = cluster.store.all("nodes").get(f"/{host.name}")
    if not (node and controllers.is_ready(node)):
        yield f"{host} is not Ready."
    if host.name.startswith("cp") and host not in cluster.serving:
        yield f"The API server on {host} is not ready."


def is_well(cluster, before):
    """It has just the inventory's nodes, all running, and every key and Secret."""
    if not cluster.serving:
        yield "No API server is ready."
        return
    store = cluster.store
    for host in cluster.members:
        yield from _node_is_well(cluster, host)
    if sorted(name[1:] for name in store.all("nodes")) != sorted(cluster.hosts):
        yield f"The cluster has the nodes {sorted(store.all('nodes'))}."
    members = sorted(member["name"] for member in store.members.values())
    if members != [name for name in cluster.hosts if name.startswith("cp")]:
        yield f"etcd has the members {members}."
    if before.world.stores:
        yield from (
            f"The Secret {name} is lost." for name in SECRETS if name not in store.all("secrets")
        )
    for path in (f"{PKI}/ca.key", f"{PKI}/sa.key"):
        keys = {host.files.text(path) for host in (*cluster.serving, *before.serving)}
        if len(keys) != 1:
            yield f"{path} is lost, or differs between the nodes."


def nothing_is_left(cluster):
    store = cluster.store
    if _is_locked(cluster.world):
        yield "The lock is left."
    for name, node in store.all("nodes").items():
        is_meant = cluster.host_variables.get(name[1:], {}).get("in_maintenance")
        if node["spec"].get("unschedulable") and not is_meant:
            yield f"{name[1:]} is left cordoned."
    for name in store.all("secrets").keys() - set(SECRETS):
        yield f"The Secret {re.sub(r'token-.*', 'token', name)} is left."
    if "kube-system/lockstep-roll" in store.all("configmaps"):
        yield "The bookmark of a roll is left."
    if any("lockstep-probe" in name for name in store.all("pods")):
        yield "A probe's pod is left."
    for host in cluster.members:
        for path in filter(_LEFTOVERS.search, host.files.entries):
            yield f"{re.sub(r'[0-9a-f]{16}', 'X', path)} is left on {host}."


def has_left(host):
    remains = [
        *host.files.below(f"{FOLDER}/manifests")[1:],
        *host.files.below(PKI)[1:],
        *host.files.below("/var/lib/etcd")[1:],
    ]
    if remains or host.processes.keys() & set(_COMPONENTS) or "lockstep-keepalived" in host.active:
        yield f"{host} still has a part of the cluster."
