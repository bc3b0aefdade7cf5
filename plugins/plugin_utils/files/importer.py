"""The smallest inventory that renders the same cluster as some kubeadm documents."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.findings import Finding
from ..inventory.compose import CONTAINERD_SOCKET
from ..inventory.model import CONTROL_PLANE_TAINT
from ..inventory.variables import VARIABLES
from ..kubernetes import schemas
from ..kubernetes.version import V1BETA4, Version
from ..model.config import (
    API_SERVER,
    ARGS,
    CLUSTER,
    CONTROL_PLANE,
    GATES,
    INIT,
    JOIN,
    KINDS,
    KUBE_PROXY,
    KUBEADM,
    KUBELET,
    SKIP_KUBE_PROXY,
    Config,
    dig,
    leaves,
    plant,
    same,
)
from ..model.located import Path, Place, listing
from ..rules import gates, network

Variables = dict[str, Any]
_UNKNOWN_ENDPOINT = "control-plane.invalid:6443"
_SECRETS: tuple[Path, ...] = (
    ("bootstrapTokens",), ("certificateKey",), ("controlPlane", "certificateKey"),
    ("discovery", "bootstrapToken"), ("discovery", "tlsBootstrapToken"), ("discovery", "file"),
)  # fmt: skip


@dataclass
class Node:
    name: str
    control_plane: bool
    worker: bool
    address: str | None = None
    variables: Variables = field(default_factory=dict)


@dataclass
class Running:
    """What a running cluster shows beyond its kubeadm documents."""

    nodes: list[Node]
    variables: Variables
    findings: list[Finding]


@dataclass
class Imported:
    shared: Variables = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def differs(self, place: Place, subject: str, message: str, fix: str = "") -> None:
        self.findings.append(place.note("import-differs", subject, message, fix))


def _take(tree: dict[str, Any], *path: str) -> Any:
    parent = dig(tree, *path[:-1])
    return parent.pop(path[-1], None) if isinstance(parent, dict) else None


def _beyond(document: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Without what kubeadm fills in anyway, which is most of a ConfigMap."""
    kept: dict[str, Any] = {}
    for path, value in leaves(document):
        if value != {} and not same(dig(defaults, *path), value):
            plant(kept, path, value)
    return kept


def _defaults(config: Config, version: Version, section: str) -> dict[str, Any]:
    found: dict[str, Any] = copy.deepcopy(schemas.defaults(version.minor, KINDS[section]))
    services = network.subnets(config, network.SERVICE)
    if section == KUBELET:
        found["clusterDNS"] = [
            str(subnet.network[10]) for subnet in services[:1] if subnet.network.num_addresses > 10
        ]
        found["clusterDomain"] = config.text(
            CLUSTER, "networking", "dnsDomain", default="cluster.local"
        )
        if (
            config.get(CLUSTER, "certificatesDir", default="/etc/kubernetes/pki")
            != "/etc/kubernetes/pki"
        ):
            del found["authentication"]["x509"]
    elif section == KUBE_PROXY:
        found["clusterCIDR"] = config.text(CLUSTER, "networking", "podSubnet")
        if services and services[0].network.version == 6:
            del found["bindAddress"]
    elif section in (INIT, JOIN):
        plant(found, ("nodeRegistration", "criSocket"), CONTAINERD_SOCKET)
        plant(found, ("controlPlane", "localAPIEndpoint", "bindPort"), 6443)
    return found


def _flags(given: dict[str, list[str]]) -> dict[str, Any]:
    return {flag: values[0] if len(values) == 1 else values for flag, values in given.items()}


def _gates(config: Config, result: Imported) -> None:
    """What most components have is shared. The rest stays a split, so that the cluster is the same."""
    shared = {}
    overrides = dict[str, Any]()
    for name, given in gates.by_name(config).items():
        usual = max(given.values(), key=list(given.values()).count)
        # A component whose ConfigMap was not given is taken to be like the others.
        values = {c: given.get(c, usual if c in config.unseen else None) for c in config.components}
        if list(values.values()).count(usual) > len(values) / 2:
            shared[name] = usual
        for component, value in values.items():
            if value is not shared.get(name):
                plant(overrides, (component, name), value)
    result.shared.update(
        feature_gates=shared,
        feature_gate_overrides=overrides,
        kubeadm_feature_gates=config.gates(KUBEADM),
    )
    for need in gates.missing_apis(config):
        place = config.place(GATES, API_SERVER, need.gate)
        result.differs(
            place,
            "runtime-config",
            f"Lockstep adds {need.api} to runtime-config, because {need.gate} needs it.",
        )


def _cluster(config: Config, version: Version, result: Imported) -> dict[str, Any]:
    document = copy.deepcopy(config.get(CLUSTER, default={}))
    _take(document, "kubernetesVersion")
    result.shared.update(
        cluster_name=_take(document, "clusterName"),
        control_plane_endpoint=_take(document, "controlPlaneEndpoint") or None,
        # With none, kubeadm gives nodes no ranges, and an empty list says that.
        pod_subnet=_take(document, "networking", "podSubnet") or [],
        service_subnet=_take(document, "networking", "serviceSubnet") or None,
        kube_proxy=KUBE_PROXY in config.components,
    )
    _take(document, "proxy", "disabled")
    for path in (("dns", "type"), ("useHyperKubeImage",)):  # Of v1beta2.
        if _take(document, *path) not in (None, False, "CoreDNS"):
            result.differs(
                config.place(CLUSTER, *path),
                path[-1],
                f"{'.'.join(path)} ended with v1beta2, and is left out.",
            )
    return _beyond(document, _defaults(config, version, CLUSTER))


def _taints(given: Any, node: Node) -> None:
    """With none given, kubeadm keeps workloads off a control-plane node."""
    if isinstance(given, list):
        reserved = CONTROL_PLANE_TAINT.as_json()
        taints = [
            {key: value for key, value in taint.items() if value}
            for taint in given
            if isinstance(taint, dict)
        ]
        node.worker |= reserved not in taints
        node.variables["node_taints"] = [
            f"{t.get('key')}{'=' + t['value'] if t.get('value') else ''}:{t.get('effect')}"
            for t in taints
            if node.worker or t != reserved
        ]


def _address(
    config: Config,
    advertised: str | None,
    flags: dict[str, list[str]],
    node: Node,
    result: Imported,
) -> None:
    kubelet = [text.strip() for text in flags.pop("node-ip", [""])[-1].split(",") if text.strip()]
    advertised = None if advertised in ("", "0.0.0.0", "::") else advertised
    addresses = kubelet if not advertised or kubelet[:1] == [advertised] else [advertised]
    node.address = next(iter(addresses), None)
    node.variables["node_address"] = addresses[0] if len(addresses) == 1 else addresses
    if addresses != kubelet:
        message = f"{node.name}'s kubelet gets node-ip {advertised}, the advertised address"
        if kubelet:
            message += f", not {kubelet[0]}"
        result.differs(
            config.place(ARGS, KUBELET, "node-ip")
            if kubelet
            else config.place(INIT if INIT in config.apis else JOIN),
            "node-ip",
            f"{message}.",
        )


def _node(config: Config, section: str, version: Version, result: Imported) -> dict[str, Any]:
    """Add the node, and return what its document has beyond what is its own."""
    document = copy.deepcopy(config.get(section, default={}))
    flags = config.args(KUBELET)
    control_plane = section == INIT or config.get(JOIN, "controlPlane") is not None
    name = _take(document, "nodeRegistration", "name") or flags.get("hostname-override", [""])[-1]
    name = name.strip().lower()  # As kubeadm and the kubelet read it.
    flags.pop("hostname-override", None)
    number = 1 + sum(node.control_plane == control_plane for node in result.nodes)
    taken = {node.name for node in result.nodes}
    node = Node(
        name if name and name not in taken else f"{'cp' if control_plane else 'worker'}{number}",
        control_plane,
        not control_plane,
    )
    node.variables["node_name"] = name or None
    result.nodes.append(node)
    if not name:
        message = (
            f"The node has no name here, so its host is called {node.name}. site uses its "
            f"hostname; `lockstep render` uses {node.name}."
        )
        result.differs(config.place(section), "name", message)
    _taints(_take(document, "nodeRegistration", "taints"), node)
    holder = ("controlPlane",) if section == JOIN else ()
    _address(
        config,
        _take(document, *holder, "localAPIEndpoint", "advertiseAddress"),
        flags,
        node,
        result,
    )
    for path in (path for path in _SECRETS if _take(document, *path)):
        message = (
            f"{'.'.join(path)} is left out: site makes a short-lived token and key for each join."
        )
        result.differs(config.place(section, *path), path[-1], message)
    if flags.get("cgroup-driver"):
        flags.pop("cgroup-driver")
    node.variables["extra_args"] = _flags(flags)
    if skipped := [
        phase for phase in _take(document, "skipPhases") or () if phase != SKIP_KUBE_PROXY
    ]:
        document["skipPhases"] = skipped
    if version.kubeadm_api == V1BETA4 and (timeout := _take(document, "discovery", "timeout")):
        document["timeouts"] = {"discovery": timeout, "tlsBootstrap": timeout}
    return _beyond(document, _defaults(config, version, section))


def _kubelet(configs: Sequence[Config], version: Version, result: Imported) -> None:
    config = configs[0]
    document = _beyond(config.get(KUBELET, default={}), _defaults(config, version, KUBELET))
    document.pop("cgroupDriver", None)
    for other in configs:
        path = (
            (ARGS, KUBELET, "cgroup-driver")
            if other.arg(KUBELET, "cgroup-driver")
            else (KUBELET, "cgroupDriver")
        )
        if other.get(*path) not in (None, "", "systemd"):
            result.differs(
                other.place(*path),
                path[-1],
                "The cgroup driver is systemd, in KubeletConfiguration: Lockstep sets containerd to that.",
            )
        if other.gates(KUBELET) != config.gates(KUBELET):
            message = "This node's own feature-gates flag is left out: gates are the same on every kubelet."
            result.differs(
                other.place(JOIN), "feature-gates", message, "add them to lockstep_feature_gates"
            )
        elif any(
            "kubeletExtraArgs" in other.place(GATES, KUBELET, name).label
            for name in other.gates(KUBELET)
        ):
            message = "The gates in the kubelet's flag move to KubeletConfiguration.featureGates, for every node."
            result.differs(other.place(INIT), "feature-gates", message)
    if document.get("failSwapOn") is False:
        result.shared["swap"] = "keep"
        del document["failSwapOn"]
    result.shared["kubelet_configuration"] = document


def _arguments(config: Config, result: Imported) -> None:
    shared = {component: _flags(config.args(component)) for component in (*CONTROL_PLANE, "etcd")}
    if (address := shared[API_SERVER].pop("advertise-address", None)) and address != result.nodes[
        0
    ].address:
        message = "advertise-address is left out: each API server advertises its node's address."
        result.differs(
            config.place(ARGS, API_SERVER, "advertise-address"),
            "advertise-address",
            message,
            f"set lockstep_node_address: {address}",
        )
    shared = {component: flags for component, flags in shared.items() if flags}
    own = [node.variables.pop("extra_args") for node in result.nodes]
    result.shared["extra_args"] = shared | ({KUBELET: own[0]} if own[0] else {})
    for node, flags in zip(result.nodes, own, strict=True):
        if flags != own[0]:  # Ansible replaces a mapping whole, so the shared part is repeated.
            node.variables["extra_args"] = shared | {KUBELET: flags}


def _unusual(variables: Variables) -> Iterator[tuple[str, Any]]:
    for name, variable in VARIABLES.items():
        if (value := variables.get(name)) is not None and value != variable.default:
            yield f"lockstep_{name}", value


def _adopt(running: Running, result: Imported) -> None:
    """The real nodes take the place of the one that the documents imply, with the notes on it."""
    outdone = ("name", "node-ip", "cgroupDriver")
    result.findings = [*(f for f in result.findings if f.subject not in outdone), *running.findings]
    result.nodes = running.nodes
    for name, value in running.variables.items():
        result.shared[name] = (
            (result.shared.get(name) or {}) | value if isinstance(value, dict) else value
        )


def _endpoint_from_discovery(configs: Sequence[Config], result: Imported) -> None:
    """A cluster that takes a second control-plane node has a shared endpoint, which a join file names."""
    joining = next((c for c in configs if c.get(JOIN, "controlPlane") is not None), None)
    if not joining:
        return
    path = (JOIN, "discovery", "bootstrapToken", "apiServerEndpoint")
    endpoint = joining.text(*path, default=_UNKNOWN_ENDPOINT)
    result.shared["control_plane_endpoint"] = endpoint
    message = (
        f"With no ClusterConfiguration, the cluster's shared endpoint is taken to be {endpoint}."
    )
    fix = "check lockstep_control_plane_endpoint, or import the cluster's own file too"
    result.findings.append(
        joining.place(*path).warning("import-differs", "controlPlaneEndpoint", message, fix)
    )


def convert(
    configs: Sequence[Config], version: Version, running: Running | None = None
) -> Imported:
    """`configs` has the init node's first."""
    config = configs[0]
    result = Imported({"kubernetes_version": str(version)})
    cluster = _cluster(config, version, result)
    if CLUSTER not in config.apis:
        _endpoint_from_discovery(configs, result)
    _gates(config, result)
    init = _node(config, INIT, version, result)
    if version.kubeadm_api == V1BETA4 and (
        timeout := _take(cluster, "apiServer", "timeoutForControlPlane")
    ) not in (None, "4m0s", "4m"):
        plant(init, ("timeouts", "controlPlaneComponentHealthCheck"), timeout)
    result.shared.update(cluster_configuration=_beyond(cluster, {}), init_configuration=init)
    for other in configs[1:]:
        join = _node(other, JOIN, version, result)
        if join != result.shared.setdefault("join_configuration", join):
            names = sorted(
                {
                    str(path[-1])
                    for path, value in (*leaves(join), *leaves(result.shared["join_configuration"]))
                    if path and dig(join, *path) != dig(result.shared["join_configuration"], *path)
                }
            )
            result.differs(
                other.place(JOIN),
                "join",
                f"All nodes share one JoinConfiguration, so this one gets the first one's {listing(names, 99)}.",
            )
    _kubelet(configs, version, result)
    _arguments(config, result)
    proxy = _beyond(config.get(KUBE_PROXY, default={}), _defaults(config, version, KUBE_PROXY))
    if result.shared["kube_proxy"]:
        result.shared["kube_proxy_configuration"] = proxy
    elif proxy or config.gates(KUBE_PROXY):
        result.differs(
            config.place(KUBE_PROXY),
            KUBE_PROXY,
            "kube-proxy is not deployed, so its settings are left out.",
        )
    if running:
        _adopt(running, result)
    result.shared = dict(_unusual(result.shared))
    for node in result.nodes:
        node.variables = dict(_unusual(node.variables))
    return result
