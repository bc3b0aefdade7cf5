"""Read a whole inventory once, and find all of its faults.

Hosts that share a value share its object, so each distinct value is parsed and checked once.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import Finding, accept
from ...module_utils.kernel.keys import module_name
from .. import rules
from ..model.config import GATES, INIT, JOIN, KUBELET, Config, leaves, plant, same
from ..model.located import Located, Place, listing, nearest
from ..rules import network
from . import kernel, nodes, owners
from .compose import Settings, compose
from .model import CONTROL_PLANE_GROUP, Cluster, Host, Identity, Inventory, RawHost, Unreadable
from .variables import PREFIX, VARIABLES, lookup

_PER_CONFIG = ("extra_args", "kubelet_configuration", "swap")


def _unknown(name: str, source: Located) -> Finding:
    base, more, suffix = name.removeprefix(PREFIX).partition("__")
    if base in VARIABLES:
        additive = listing(PREFIX + n for n, variable in VARIABLES.items() if variable.additive)
        fix = f"write it into {PREFIX}{base}: only {additive} take a suffix"
    elif guess := nearest(base, VARIABLES):
        fix = f"did you mean {PREFIX}{guess}{(more + suffix) * VARIABLES[guess].additive}?"
    else:
        fix = f"give your own variables another prefix than {PREFIX}"
    return source.place.error("variable-unknown", name, f"Lockstep has no variable {name}.", fix)


class _Reader:
    def __init__(self, kernel_only: bool) -> None:
        self.kernel_only = kernel_only
        self.out: list[Finding] = []
        self.defaults = {
            name: self._parse(PREFIX + name, Located(variable.default, (PREFIX + name,)))
            for name, variable in VARIABLES.items()
        }
        self.parsed: dict[int, Located | None] = {}
        self.kernels: dict[tuple[object, ...], kernel.Kernel] = {}
        self.faulty: set[str] = set()

    def _parse(self, name: str, source: Located) -> Located | None:
        if not (known := lookup(name)):
            self.out.append(_unknown(name, source))
            return None
        base, variable = known
        if source.value is None or (self.kernel_only and not variable.kernel):
            return None
        if isinstance(source.value, Unreadable):
            message = f"{name} cannot be worked out: {source.value.reason}"
            fix = (
                "mend its template or give its vault password; facts are not gathered at this point"
            )
            self.out.append(source.place.error("variable-invalid", name, message, fix))
            value = None
        else:
            value = variable.parse(source, self.out)
        if value is None:
            self.faulty.add(base)
        return None if value is None else source.holding(value)

    def host(self, raw: RawHost) -> Host:
        given: dict[str, list[Located]] = defaultdict(list)
        for name, source in sorted(raw.variables.items()):
            if id(source) not in self.parsed:
                self.parsed[id(source)] = self._parse(name, source)
            if parsed := self.parsed[id(source)]:
                given[name.removeprefix(PREFIX).partition("__")[0]].append(parsed)
        settings = {
            name: given[name][0] if given[name] else self._default(name) for name in VARIABLES
        }
        member = raw.control_plane or raw.worker
        sources = [
            s for name, variable in VARIABLES.items() if variable.kernel for s in given[name]
        ]
        key = (member, *map(id, sources))
        if key not in self.kernels:
            self.kernels[key] = self._kernel(member, settings, given)
        return Host(raw, settings, self.kernels[key])

    def _default(self, name: str) -> Located:
        if (default := self.defaults[name]) is None:
            default = self.defaults[name] = Located(None, (PREFIX + name,))
        return default

    def _kernel(
        self, member: bool, settings: Settings, given: Mapping[str, list[Located]]
    ) -> kernel.Kernel:
        sysctls = [
            s for name in ("sysctl_profiles", "sysctls") for part in given[name] for s in part.value
        ]
        modules = [module for part in given["kernel_modules"] for module in part.value]
        baseline = settings["kernel_baseline"]
        if member if baseline.value is None else baseline.value:
            ipv6 = any(
                ":" in (settings[name].value or "") for name in ("pod_subnet", "service_subnet")
            )
            sysctls[:0] = kernel.baseline(ipv6, baseline.place)
            modules[:0] = kernel.BASELINE_MODULES
        kubelet = settings["kubelet_configuration"]
        if member and kubelet.value.get("protectKernelDefaults") is True:
            sysctls += kernel.protected(kubelet.child("protectKernelDefaults").place)
        merged = kernel.merge(sysctls, self.out)
        if member:
            proxy = (
                settings["kube_proxy_configuration"].value if settings["kube_proxy"].value else None
            )
            self.out += [*owners.conflicts(merged, proxy), *owners.namespaced(merged)]
        swap = settings["swap"].value or ("disabled" if member else "unmanaged")
        names = tuple(dict.fromkeys(map(module_name, modules)))
        return kernel.Kernel(merged, names, swap)


def _shared(name: str, value: Any) -> Any:
    """The part of a variable that every node must agree on."""
    if name == "extra_args":
        return {component: flags for component, flags in value.items() if component != KUBELET}
    return None if VARIABLES[name].per_host else value


def _conflicts(members: Sequence[Host], skip: set[str]) -> Iterator[Finding]:
    for name in VARIABLES.keys() - skip:
        first, seen = members[0], {id(members[0].settings[name])}
        for host in members:
            if id(host.settings[name]) in seen:
                continue
            seen.add(id(host.settings[name]))
            if _shared(name, host[name]) != _shared(name, first[name]):
                sides = [f"{h.name} has it from {_origin(h.place(name))}" for h in (first, host)]
                what = PREFIX + name + " (but for the kubelet's)" * (name == "extra_args")
                message = f"{what} is one value for the whole cluster, but differs: {', and '.join(sides)}."
                place = host.place(name) if host.place(name).file else first.place(name)
                yield place.error(
                    "variable-conflict", PREFIX + name, message, "set it once, in group_vars/all"
                )
                break


def _origin(place: Place) -> str:
    return (
        f"{place.file}:{place.line}"
        if place.line
        else place.file or "its default or the command line"
    )


def kubelet_document(config: Config) -> dict[str, Any]:
    gates = config.get(GATES, KUBELET)
    return {**config.get(KUBELET, default={}), **({"featureGates": gates} if gates else {})}


def _common(documents: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What all documents agree on. A patch then only adds, and never removes a kubeadm default."""
    others = [dict(leaves(document)) for document in documents[1:]]
    common: dict[str, Any] = {}
    for path, value in leaves(documents[0]):
        if all(path in other and same(other[path], value) for other in others):
            plant(common, path, value)
    return common


def _cluster(hosts: dict[str, Host], reader: _Reader) -> Cluster | None:
    out = reader.out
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
    if not first["kubernetes_version"] and "kubernetes_version" not in reader.faulty:
        message, fix = (
            "A cluster needs a version.",
            'set lockstep_kubernetes_version, as in "1.32.3"',
        )
        out.append(Place().error("variable-invalid", f"{PREFIX}kubernetes_version", message, fix))
    out += sorted(_conflicts(members, reader.faulty), key=lambda finding: finding.subject)

    configs: dict[tuple[object, ...], Config] = {}
    for host in members:
        own, found = {name: host.settings[name] for name in _PER_CONFIG}, {}
        for mode in (INIT, JOIN) if host.control_plane else (JOIN,):
            key = (mode, *map(id, own.values()))
            if key not in configs:
                configs[key] = compose({**first.settings, **own}, mode, out)
                out += rules.check(configs[key])
            found[mode] = configs[key]
        hosts[host.name] = replace(host, configs=found)
        out += nodes.own_fields(hosts[host.name])
    config = next(iter(configs.values()))
    out += nodes.virtual_address([hosts[host.name] for host in control_plane], config)
    if len(control_plane) > 1:
        joining = config.copy()
        joining.set((JOIN, "controlPlane"), {}, first.place("control_plane_endpoint"))
        out += network.endpoint(joining)
    stated = [(h, Identity(h["node_name"] or "", h["node_address"])) for h in members]
    out += nodes.identities(stated, config)
    if not (config.version and control_plane):
        return None
    kubelet = _common([kubelet_document(config) for config in configs.values()])
    names = tuple(host.name for host in control_plane)
    return Cluster(config.version, config, kubelet, names, first.raw.inventory_dir)


def build(raw_hosts: Sequence[RawHost], kernel_only: bool = False) -> Inventory:
    """The inventory's model. The first control-plane host in `raw_hosts` is the one that runs init."""
    reader = _Reader(kernel_only)
    hosts = {raw.name: reader.host(raw) for raw in raw_hosts}
    cluster = None if kernel_only else _cluster(hosts, reader)
    allowed = {entry for host in hosts.values() for entry in host["allow"] or ()}
    return Inventory(hosts, cluster, tuple(accept(dict.fromkeys(reader.out), allowed)))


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
    return list(dict.fromkeys([*inventory.findings, *accept(found, inventory.nodes[0]["allow"])]))
