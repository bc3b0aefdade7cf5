"""Read a whole inventory once, and find all of its faults."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding, accept, errors
from .. import rules
from ..model.config import INIT, JOIN, KUBELET, Config
from ..model.located import Place
from ..model.secrets import conceal_finding, environment_values
from ..rules import network
from . import foreign, kubelets, layers, nodes, pasted
from .compose import Adjust, compose
from .model import CONTROL_PLANE_GROUP, Cluster, Host, Identity, Inventory, RawHost
from .settings import PER_CONFIG, SettingsReader
from .sources import Sources
from .variables import PREFIX, VARIABLES


def _shared(name: str, value: Any) -> Any:
    """The part of a variable that every node must agree on."""
    if name == "extra_args":
        return {component: flags for component, flags in value.items() if component != KUBELET}
    return None if VARIABLES[name].per_host else value


def _conflicts(members: Sequence[Host], skip: set[str]) -> Iterator[Finding]:
    for name in VARIABLES.keys() - skip:
        first = members[0]
        seen = {id(members[0].located[name])}
        for host in members:
            if id(host.located[name]) in seen:
                continue
            seen.add(id(host.located[name]))
            if _shared(name, host.located[name].value) != _shared(name, first.located[name].value):
                sides = [
                    f"{h.name} has it from {layers.origin(h.located[name])}" for h in (first, host)
                ]
                what = PREFIX + name + (" (but for the kubelet's)" if name == "extra_args" else "")
                message = f"{what} is one value for the whole cluster, but differs: {', and '.join(sides)}."
                place = host.place(name) if host.place(name).file else first.place(name)
                yield place.error(
                    "variable-conflict", PREFIX + name, message, "set it once, in group_vars/all"
                )
                break


def cluster_of(
    hosts: dict[str, Host], faulty: set[str], out: list[Finding], adjust: Adjust = None
) -> Cluster | None:
    """It also gives each of `hosts` its configs."""
    members = sorted((h for h in hosts.values() if h.in_cluster), key=lambda h: not h.control_plane)
    control_plane = [host for host in members if host.control_plane]
    if not control_plane:
        message = f"The inventory has no host in the group {CONTROL_PLANE_GROUP}."
        fix = (
            f"put one host into {CONTROL_PLANE_GROUP}, and those that run workloads into kube_node"
        )
        out.append(Place().error("variable-invalid", CONTROL_PLANE_GROUP, message, fix))
    if not members:
        return None
    first = members[0]
    if not first.settings.kubernetes_version and "kubernetes_version" not in faulty:
        message = "A cluster needs a version."
        fix = 'set lockstep_kubernetes_version, as in "1.32.3"'
        out.append(Place().error("variable-invalid", f"{PREFIX}kubernetes_version", message, fix))
    out += sorted(_conflicts(members, faulty), key=lambda finding: finding.subject)

    configs: dict[tuple[object, ...], Config] = {}
    for host in members:
        own = {name: host.located[name] for name in PER_CONFIG}
        found = {}
        for mode in (INIT, JOIN) if host.control_plane else (JOIN,):
            key = (mode, *map(id, own.values()))
            if key not in configs:
                configs[key] = compose({**first.located, **own}, mode, out, adjust)
                out += rules.check(configs[key])
            found[mode] = configs[key]
        hosts[host.name] = replace(host, configs=found)
        if host.in_run:
            out += nodes.own_fields(hosts[host.name])
    config = next(iter(configs.values()))
    out += nodes.snapshot_timer(hosts[control_plane[0].name])
    out += nodes.virtual_address([hosts[host.name] for host in control_plane], config)
    if len(control_plane) > 1:
        joining = config.copy()
        joining.set((JOIN, "controlPlane"), {}, first.place("control_plane_endpoint"))
        out += network.endpoint(joining)
    stated = [(h, Identity(h.settings.node_name or "", h.settings.node_address)) for h in members]
    out += nodes.identities(stated, config)
    if not (config.version and control_plane):
        return None
    out += nodes.serving_certificates([hosts[host.name] for host in members])
    out += nodes.ranges([hosts[host.name] for host in members])
    names = tuple(host.name for host in control_plane)
    kubelet = kubelets.shared([hosts[name].configs[JOIN] for name in names], list(configs.values()))
    return Cluster(config.version, config, kubelet, names, first.raw.inventory_dir)


def build(
    raw_hosts: Sequence[RawHost], kernel_only: bool = False, run: Collection[str] | None = None
) -> Inventory:
    """The inventory's model. The first control-plane host in `raw_hosts` is the one that runs init.

    With `run`, the names of the hosts to work on, any other host's faults count only if they
    would change what those get.
    """
    first = min(raw_hosts, key=lambda raw: not raw.control_plane, default=RawHost(""))
    decrypted = {path: data for raw in raw_hosts for path, data in raw.decrypted.items()}
    reader = SettingsReader(kernel_only, Sources(first.inventory_dir, decrypted))
    hosts = {raw.name: reader.host(raw, run is None or raw.name in run) for raw in raw_hosts}
    found = list(reader.findings())
    if run is None or not kernel_only:
        found += foreign.findings(hosts.values())
    cluster = None if kernel_only else cluster_of(hosts, reader.faulty, found)
    allowed = {
        entry
        for h in hosts.values()
        if h.in_run or h.in_cluster
        for entry in h.settings.allow or ()
    }
    secrets = frozenset(text for raw in raw_hosts for text in raw.secrets) | _always_secret(hosts)
    # As with a misspelt variable, the fault of any node may be in a setting of the whole cluster.
    concerned = (h for h in hosts.values() if h.in_run or (h.in_cluster and not kernel_only))
    faults = dict.fromkeys(fault for host in concerned for fault in host.raw.faults)
    found = _with_causes_first(accept(faults, allowed), found)
    environment = _environment(raw_hosts) if found else frozenset()
    findings = (conceal_finding(f, secrets, environment) for f in accept(found, allowed))
    if cluster:
        cluster = replace(cluster, secrets=secrets)
    return Inventory(hosts, cluster, tuple(dict.fromkeys(findings)), secrets)


def _with_causes_first(causes: list[Finding], others: list[Finding]) -> list[Finding]:
    """Return both, but for the others that are about the very line of a cause."""
    lines = {(f.file, f.line) for f in errors(causes) if f.code == pasted.CODE and f.line}
    return [*causes, *(other for other in others if (other.file, other.line) not in lines)]


def _always_secret(hosts: Mapping[str, Host]) -> set[str]:
    """With a vault or without."""
    keys = {key.secret for host in hosts.values() for key in host.settings.encryption_keys}
    return keys | {
        login.password for h in hosts.values() for login in h.settings.registry_logins.values()
    }


def _environment(raw_hosts: Sequence[RawHost]) -> frozenset[str]:
    distinct = {id(source): source.value for raw in raw_hosts for source in raw.variables.values()}
    return frozenset(environment_values(list(distinct.values())))


def with_offline_identities(inventory: Inventory, names: bool) -> list[Finding]:
    """The findings, with those for the addresses (and names) that apply where no host is asked."""
    if not inventory.cluster:
        return list(inventory.findings)
    offline = [
        (host, host.offline_identity if names else replace(host.offline_identity, name=""))
        for host in inventory.nodes
    ]
    found = nodes.identities(offline, inventory.cluster.config)
    if not names:  # ansible_host may be a gateway that several hosts are reached through.
        found = (finding for finding in found if finding.code != "host-address")
    accepted = accept(found, inventory.nodes[0].settings.allow)
    concealed = (conceal_finding(finding, inventory.secrets) for finding in accepted)
    return list(dict.fromkeys([*inventory.findings, *concealed]))
