"""From kubespray's inventory to ours, and the list of what has no counterpart."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...module_utils.findings import ERROR, Finding, Refusal, accept, errors
from ..kubernetes.version import Version
from ..model.config import COMPONENTS, CONTROLLER_MANAGER, KUBE_PROXY, KUBELET, dig, leaves, plant
from ..model.flags import as_boolean, invalid, read_gates
from ..model.located import Located, Path, Place, listing
from ..model.secrets import conceal_finding
from ..render import yaml_out
from ..render.templating import fill
from . import values
from .build import build, with_offline_identities
from .foreign import COMPONENT_GATES, COUNTERPARTS, KUBESPRAY_GROUP, VERBATIM
from .model import CONTROL_PLANE_GROUP, NODE_GROUP, RawHost, Unreadable
from .variables import PREFIX

NODE_GROUPS = (CONTROL_PLANE_GROUP, NODE_GROUP)
# Kubespray makes these while it runs. The names with dashes are those of its older releases.
GROUPS = {
    CONTROL_PLANE_GROUP: ("kube-master",),
    NODE_GROUP: ("kube-node",),
    KUBESPRAY_GROUP: NODE_GROUPS,
}
# What its roles use where the inventory is silent, if that differs from ours or is needed below.
_DEFAULTS: Mapping[str, object] = {
    "cluster_name": "cluster.local",
    "kube_proxy_mode": "ipvs",
    "kube_pods_subnet": "10.233.64.0/18",
    "kube_service_addresses": "10.233.0.0/18",
    "kube_pods_subnet_ipv6": "fd85:ee78:d8a6:8607::1:0000/112",
    "kube_service_addresses_ipv6": "fd85:ee78:d8a6:8607::1000/116",
    "kube_network_node_prefix": 24,
    "kube_network_node_prefix_ipv6": 120,
    "kube_apiserver_port": 6443,
    "ipv4_stack": True,
    "kubelet_fail_swap_on": True,
    "kube_network_plugin": "calico",
    "etcd_deployment_type": "host",
    "container_manager": "containerd",
    "enable_nodelocaldns": True,
}
# No password is among these: the new files are not encrypted.
_CONNECTION = tuple(
    f"ansible_{name}"
    for name in (
        "host", "port", "user", "ssh_host", "ssh_port", "ssh_user", "connection", "become",
        "become_method", "python_interpreter", "ssh_private_key_file", "ssh_common_args",
    )
)  # fmt: skip
# What makes another cluster: the value that would not, and what there is in its place.
_DIFFERENT: Mapping[str, tuple[object, str]] = {
    "kube_network_plugin": (None, "set lockstep_network_manifests or lockstep_network_charts"),
    "etcd_deployment_type": (
        "kubeadm",
        "let kubeadm run etcd as pods, or set etcd.external in lockstep_cluster_configuration",
    ),
    "container_manager": ("containerd", "use containerd, which Lockstep sets up"),
    "enable_nodelocaldns": (
        False,
        "let pods ask CoreDNS, or add the cache to lockstep_network_manifests",
    ),
    "kube_encrypt_secret_data": (False, "set lockstep_encryption_keys"),
    "kubernetes_audit": (False, "give the API server an audit-policy-file"),
    "kube_vip_enabled": (False, "use lockstep_virtual_address"),
}
# Kubespray pastes these into YAML, where the text "60" becomes a number.
_PARSERS = {"kubelet_max_pods": values.whole(1, 999_999), "kube_proxy_strict_arp": values.boolean}
_STACKS = ("ipv6_stack", "enable_dual_stack_networks")
WANTED = frozenset({*COUNTERPARTS, *_DEFAULTS, *_CONNECTION, *_DIFFERENT, *_STACKS})


class Source(NamedTuple):
    """A node of kubespray's inventory."""

    name: str
    groups: Collection[str]
    # Those of WANTED that it has.
    values: Mapping[str, Located]
    stated: Sequence[Place]


class Converted(NamedTuple):
    texts: Mapping[str, str]
    findings: list[Finding]
    not_carried: list[str]


class _Node:
    """Reads a node's variables, and remembers which of them have carried over."""

    def __init__(self, source: Source, out: list[Finding]) -> None:
        self.source = source
        self.out = out
        self.taken: set[str] = set()

    def peek(self, name: str) -> Located:
        found = self.source.values.get(name)
        if found is None or found.value in (None, "") or isinstance(found.value, Unreadable):
            return Located(_DEFAULTS.get(name), (name,))
        return found

    def take(self, name: str) -> Located:
        found = self.source.values.get(name)
        if found and isinstance(found.value, Unreadable):
            message = f"{name} did not carry over: {found.value.reason.rstrip('.')}."
            ours = PREFIX + ".".join(COUNTERPARTS[name]) if name in COUNTERPARTS else "it"
            self.out.append(found.place.warning("import-differs", name, message, f"set {ours}"))
        else:
            self.taken.add(name)
        return self.peek(name)

    def __getitem__(self, name: str) -> Any:
        return self.take(name).value

    def records(self, name: str, *keys: str) -> Iterator[Mapping[str, Any]]:
        """A list of mappings that each have these keys."""
        source = self.take(name)
        for entry in values.elements(source) if source.value else ():
            if isinstance(entry.value, dict) and set(keys) <= set(entry.value):
                yield entry.value
            else:
                wanted = f"a mapping with {listing(keys)}"
                self.out.append(invalid(entry, wanted, "correct it in kubespray's inventory"))

    def words(self, name: str) -> list[str]:
        source = self.take(name)
        return [str(item.value) for item in values.elements(source)] if source.value else []


Setting = tuple[Path, Any]


def _gates(node: _Node, components: Sequence[str]) -> Iterator[Setting]:
    """There, a component's own list replaces the shared one. Here it is merged over it."""

    def read(name: str) -> dict[str, bool]:
        return {gate: on.value for gate, on in read_gates(node.take(name), node.out).items()}

    shared = read("kube_feature_gates")
    yield ("feature_gates",), shared
    for name, component in COMPONENT_GATES.items():
        if (own := read(name)) and component in components:
            split = {
                gate: own.get(gate) for gate in shared | own if own.get(gate) != shared.get(gate)
            }
            yield ("feature_gate_overrides", component), split


def _network(node: _Node) -> Iterator[Setting]:
    ipv6 = True in [as_boolean(node[name]) for name in _STACKS]
    families = {"": "ipv4"} if as_boolean(node["ipv4_stack"]) else {}
    families |= {"_ipv6": "ipv6"} if ipv6 else {}
    for ours, theirs in (("pod", "kube_pods_subnet"), ("service", "kube_service_addresses")):
        yield (f"{ours}_subnet",), ",".join(str(node[theirs + ending]) for ending in families)
    for ending, family in families.items():
        flag = f"node-cidr-mask-size-{family}" if len(families) > 1 else "node-cidr-mask-size"
        if str(size := node[f"kube_network_node_prefix{ending}"]) != "24" or family == "ipv6":
            yield ("extra_args", CONTROLLER_MANAGER, flag), size
    addresses = [node[{"ipv4": "ip", "ipv6": "ip6"}[family]] for family in families.values()]
    yield ("node_address",), ",".join(str(address) for address in addresses if address)
    if str(port := node["kube_apiserver_port"]) != "6443":
        port = int(port) if str(port).isdecimal() else port
        yield COUNTERPARTS["kube_apiserver_port"], port
        yield ("join_configuration", "controlPlane", "localAPIEndpoint", "bindPort"), port


def _endpoint(first: _Node, several: bool) -> str | None:
    port = first["kube_apiserver_port"]
    if balancer := next(first.records("loadbalancer_apiserver"), None):
        host = first["apiserver_loadbalancer_domain_name"] or balancer.get("address")
        port = balancer.get("port", port)
    elif several:
        host = first["ip"] or first["ansible_host"] or first.source.name.lower()
        message = (
            f"The endpoint is {first.source.name} itself. Kubespray gives each node a proxy of its own "
            "to all API servers, and Lockstep does not."
        )
        fix = "set lockstep_control_plane_endpoint to a load balancer, or use lockstep_virtual_address"
        first.out.append(Place().warning("import-differs", "loadbalancer_apiserver", message, fix))
    else:
        return None
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


def _settings(node: _Node) -> Iterator[Setting]:
    proxy = not as_boolean(node["kube_proxy_remove"])
    yield ("kube_proxy",), None if proxy else False
    for name, path in VERBATIM.items():
        if proxy or path[0] != "kube_proxy_configuration":
            source = node.take(name)
            parse = None if source.value is None else _PARSERS.get(name)
            yield path, parse(source, node.out) if parse else source.value
    if not node["dns_domain"] and node["cluster_name"] != _DEFAULTS["cluster_name"]:
        yield VERBATIM["dns_domain"], node["cluster_name"]
    # There a node has its inventory name, and here its hostname.
    yield ("node_name",), node["kube_override_hostname"] or node.source.name.lower()
    yield from _gates(node, [c for c in COMPONENTS if proxy or c != KUBE_PROXY])
    yield from _network(node)
    for switch in ("enable", "disable"):
        name = f"kube_apiserver_{switch}_admission_plugins"
        yield COUNTERPARTS[name], ",".join(node.words(name))
    flags = node["kubelet_custom_flags"] or ()
    for flag in flags if isinstance(flags, list) else str(flags or "").split():
        name, equals, value = str(flag).lstrip("-").partition("=")
        yield ("extra_args", KUBELET, name), value if equals else "true"
    yield ("swap",), None if as_boolean(node["kubelet_fail_swap_on"]) else "keep"
    for sysctl in node.records("additional_sysctl", "name", "value"):
        yield ("sysctls", str(sysctl["name"])), sysctl["value"]
    for registry in node.records("containerd_registries_mirrors", "prefix", "mirrors"):
        mirrors = registry["mirrors"] if isinstance(registry["mirrors"], list) else []
        yield ("registry_mirrors", str(registry["prefix"])), [dig(m, "host") for m in mirrors]
    yield ("no_proxy",), [*node.words("no_proxy"), *node.words("additional_no_proxy")]


def _variables(node: _Node) -> dict[str, Any]:
    found = {name: value for name in _CONNECTION if (value := node[name]) is not None}
    for (variable, *keys), given in _settings(node):
        if given not in (None, "", [], {}):
            for path, value in leaves(given, (PREFIX + variable, *keys)):
                plant(found, path, value)
    return found


def _version(first: _Node, stated: Version | None, fallback: str) -> str:
    theirs = first["kube_version"]
    if stated:
        return str(stated._replace(patch=stated.patch or 0))
    if theirs is None:
        message = f"kube_version is left to kubespray's release, so the inventory has {fallback}."
        fix = "give --kubernetes with the full version that you run"
        first.out.append(Place().warning("import-differs", "kube_version", message, fix))
    return str(theirs or fallback).removeprefix("v")


def _differences(nodes: Sequence[_Node], others: Sequence[str]) -> Iterator[Finding]:
    for name, (harmless, fix) in _DIFFERENT.items():
        source = nodes[0].peek(name)
        value = as_boolean(source.value) if harmless is False else source.value
        if value not in (None, harmless):
            message = f"{name} is {str(value).lower()} in kubespray, which did not carry over."
            yield source.place.warning("import-differs", name, message, fix)
        else:
            for node in nodes:
                node.taken.add(name)
    if others:
        message = f"Left out, since they are in neither group of nodes: {listing(others)}."
        fix = "for an etcd of its own, set etcd.external in lockstep_cluster_configuration"
        yield Place().warning("import-differs", "hosts", message, fix)


def _left_behind(nodes: Sequence[_Node]) -> dict[str, list[str]]:
    """The names that did not carry over, by file."""
    found: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        for place in node.source.stated:
            if place.label not in node.taken:
                found[place.file or ""].add(place.label)
    return {file: sorted(found[file]) for file in sorted(found)}


def _faults(hosts: Sequence[Source], variables: Mapping[str, dict[str, Any]]) -> list[Finding]:
    """So that no inventory is written that Lockstep would refuse."""
    raw = [
        RawHost(
            host.name,
            CONTROL_PLANE_GROUP in host.groups,
            NODE_GROUP in host.groups,
            {k: Located(v, (k,)) for k, v in variables[host.name].items() if k.startswith(PREFIX)},
        )
        for host in hosts
    ]
    return errors(with_offline_identities(build(raw), names=True))


def _texts(
    hosts: Sequence[Source], variables: Mapping[str, dict[str, Any]], allowed: list[str]
) -> dict[str, str]:
    """What all hosts agree on goes to group_vars, but for each node's own name and address."""
    own = ("ansible_host", f"{PREFIX}node_name", f"{PREFIX}node_address")
    shared = {
        name: value
        for name, value in variables[hosts[0].name].items()
        if name not in own and all(other.get(name) == value for other in variables.values())
    }
    groups: dict[str, Any] = {}
    for host in hosts:
        rest = {name: value for name, value in variables[host.name].items() if name not in shared}
        for group in (group for group in NODE_GROUPS if group in host.groups):
            groups.setdefault(group, {"hosts": {}})["hosts"][host.name] = rest or None
            rest = {}  # A host in both groups has them in the first.
    shared |= {f"{PREFIX}allow": allowed} if allowed else {}
    return {
        name: fill("imported/kubespray.yml", text=yaml_out.dump(data, for_ansible=True))
        for name, data in (("hosts.yml", groups), ("group_vars/all.yml", shared))
    }


def convert(
    hosts: Sequence[Source],
    others: Sequence[str],
    version: Version | None,
    fallback: str,
    accepted: Collection[str],
) -> Converted:
    """`hosts` has the control plane first. `fallback` is the version if none is stated."""
    control_plane = [host for host in hosts if CONTROL_PLANE_GROUP in host.groups]
    if not control_plane:
        raise Refusal(
            f"The inventory has no host in {CONTROL_PLANE_GROUP}.", "list the hosts first"
        )
    out: list[Finding] = []
    nodes = [_Node(host, out) for host in hosts]
    common = {f"{PREFIX}kubernetes_version": _version(nodes[0], version, fallback)}
    if endpoint := _endpoint(nodes[0], len(control_plane) > 1):
        common[f"{PREFIX}control_plane_endpoint"] = endpoint
    for node in nodes:
        node.taken |= nodes[0].taken
    variables = {node.source.name: common | _variables(node) for node in nodes}
    out += _differences(nodes, others)
    left = _left_behind(nodes)
    for file, names in left.items():
        if unlisted := [name for name in names if all(name != f.subject for f in out)]:
            message = f"These have no counterpart, and did not carry over: {', '.join(unlisted)}."
            out.append(Place("", file).note("import-differs", "variables", message))
    faults = accept(_faults(hosts, variables), accepted)
    allowed = sorted({f"{f.code}:{f.subject}" for f in faults if f.severity != ERROR})
    out += (replace(f, message=f"As Lockstep's inventory: {f.message}") for f in faults)
    findings = [conceal_finding(finding, frozenset()) for finding in dict.fromkeys(out)]
    not_carried = sorted({name for names in left.values() for name in names})
    return Converted(_texts(hosts, variables, allowed), findings, not_carried)
