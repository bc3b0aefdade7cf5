"""Rules for settings with which everything starts, and which then do harm or nothing."""

from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import API_SERVER, CLUSTER, CONTROLLER_MANAGER, INIT, KUBE_PROXY, Config
from . import network
from .checks import each, one_of
from .flags import Flags
from .kubelet_settings import Kubelet
from .setting import settings

_DEFAULT_PODS = 110
# A flag of the API server that must not be false, what it breaks, and the fix.
_NEEDED_ON = {
    "anonymous-auth": (
        "kubeadm's probes get 401, so the kubelet restarts the API server, and a join by token fails",
        "delete it, and limit anonymous access to some paths in an authentication-config",
    ),
    "enable-bootstrap-token-auth": ("no node can join with a token", "delete it"),
    "allow-privileged": (
        "the pods of kube-proxy and of most network plugins are refused",
        "delete it",
    ),
}


def access(flags: Flags) -> Iterator[Finding]:
    for name, (harm, fix) in _NEEDED_ON.items():
        if (setting := flags.given.get(name)) and setting.value is False:
            yield setting.risky(f"{setting} is false: {harm}.", fix)
    if modes := flags.get("authorization-mode"):
        lacking = [mode for mode in ("Node", "RBAC") if mode not in modes.value]
        if "AlwaysAllow" in modes.value:
            yield modes.risky(
                f"{modes} has AlwaysAllow, so every client may do anything.", "write Node,RBAC"
            )
        elif lacking and set(modes.value) <= {"Node", "RBAC", "Webhook", "ABAC"}:
            message = f"{modes} replaces kubeadm's Node,RBAC and lacks {lacking[0]}, which kubeadm's clusters rely on."
            yield modes.risky(message, f"add {lacking[0]}")
    plugins = flags.get("enable-admission-plugins")
    if plugins and not any("NodeRestriction" in plugin for plugin in plugins.value):
        message = f"{plugins} replaces kubeadm's NodeRestriction, so a kubelet may change other nodes and their pods."
        yield plugins.risky(message, "add NodeRestriction", "NodeRestriction")
    bound = flags.get("bind-address")
    if bound and (address := go.address(bound.value)) and address.is_loopback:
        yield bound.risky(
            f"{bound} is {address}, so other nodes and kubeadm's probes cannot reach it.",
            "delete it",
        )


def reach(flags: Flags) -> Iterator[Finding]:
    config = flags.config
    if kinds := flags.get("kubelet-preferred-address-types"):
        known = one_of("InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS")
        yield from kinds.judge(each(known), "no node has such an address", sure=False)
    path = (INIT, "localAPIEndpoint", "bindPort")
    port = flags.get("secure-port")
    bound = config.get(*path) or 6443
    if port and port.value != bound and INIT in config.apis and not config.hidden(*path):
        message = f"{port} is not bindPort, {bound}, which kubeadm's probes and kubeconfigs use."
        yield port.risky(message, "delete it, and set localAPIEndpoint.bindPort")


def pod_addresses(kubelet: Kubelet, manager: Flags) -> Iterator[Finding]:
    stated = kubelet.get("maxPods")
    most = kubelet.value("maxPods", _DEFAULT_PODS)
    for subnet, mask in network.node_ranges(manager):
        room = 2 ** (subnet.network.max_prefixlen - mask)
        setting = stated or next(iter(manager.starting("node-cidr-mask-size")), None)
        if setting and most and most > room:
            limit = (
                f"{stated} is {most}" if stated else f"The kubelet's maxPods is {most} by default"
            )
            message = f"{limit}, but a node's /{mask} has only {room} addresses."
            fix = "lower maxPods, or widen kube-controller-manager's node-cidr-mask-size"
            yield setting.risky(message, fix, stated.name if stated else "maxPods")


def reports(kubelet: Kubelet, manager: Flags) -> Iterator[Finding]:
    period = go.duration(kubelet.value("nodeStatusUpdateFrequency", "10s") or "")
    grace = manager.get("node-monitor-grace-period")
    if grace and period and (go.duration(grace.value) or 0) <= period:
        message = f"{grace} is not longer than the {period:g}s between a kubelet's reports, so nodes turn NotReady."
        yield grace.risky(message, "make it several times nodeStatusUpdateFrequency")


def audit(flags: Flags) -> Iterator[Finding]:
    backends = ("audit-log-path", "audit-webhook-config-file")
    backend = flags.get(backends[0]) or flags.get(backends[1])
    if backend and flags.absent("audit-policy-file"):
        yield backend.risky(
            f"{backend} is set with no audit-policy-file, so no event is recorded.",
            "add a policy",
            "audit-policy-file",
        )
    unused = flags.get("audit-policy-file") or next(iter(flags.starting("audit-log-max")), None)
    if unused and flags.absent(*backends):
        yield unused.risky(
            f"{unused} is set with no audit-log-path, so no event is recorded.",
            "add audit-log-path",
            backends[0],
        )


def controllers(flags: Flags) -> Iterator[Finding]:
    if not (setting := flags.get("controllers")):
        return
    if all(name.startswith("-") for name in setting.value):
        yield setting.risky(
            f"{setting} has no *, so no controller runs.",
            "begin it with *,bootstrapsigner,tokencleaner",
        )
    elif not {"bootstrapsigner", "bootstrap-signer-controller"} & {
        name.lstrip("-") for name in setting.value
    }:
        message = f"{setting} replaces kubeadm's list and lacks bootstrapsigner, so a join by token fails."
        yield setting.risky(message, "add bootstrapsigner,tokencleaner")


def node(kubelet: Kubelet, server: Flags) -> Iterator[Finding]:
    config = kubelet.config
    mode = kubelet.get("authorization.mode")
    if (
        mode
        and mode.value == "AlwaysAllow"
        and kubelet.value("authentication.anonymous.enabled", False)
    ):
        message = f"{mode} is AlwaysAllow with anonymous access on, so anyone can run commands in its pods."
        yield mode.risky(message, "write Webhook")
    if (port := kubelet.get("readOnlyPort")) and port.value:
        yield port.risky(
            f"{port} shows every pod's definition to whoever reaches the node.", "set it to 0"
        )
    if (path := kubelet.get("staticPodPath")) and str(path.value).rstrip(
        "/"
    ) != "/etc/kubernetes/manifests":
        yield path.risky(
            f"{path} is not where kubeadm puts the control plane's pods, so they never start.",
            "delete it",
        )
    domain = config.text(CLUSTER, "networking", "dnsDomain", default="cluster.local")
    stated = kubelet.get("clusterDomain")
    seen = CLUSTER in config.values and not config.hidden(CLUSTER, "networking", "dnsDomain")
    if stated and seen and str(stated.value).rstrip(".") != domain:
        message = f"{stated} is {stated.value}, but the cluster's DNS serves {domain}, so short names fail."
        yield stated.risky(message, "delete it, and set networking.dnsDomain")
    authority = server.get("kubelet-certificate-authority")
    unsigned = (
        kubelet.absent("serverTLSBootstrap") or kubelet.value("serverTLSBootstrap", True) is False
    )
    if authority and authority.value and unsigned and kubelet.absent("tlsCertFile"):
        message = f"{authority} is set, but the kubelets sign their own certificates, so logs and exec fail."
        yield authority.risky(
            message, "set serverTLSBootstrap: true, and approve the kubelets' requests"
        )


def proxy_subnet(config: Config) -> Iterator[Finding]:
    pods = {subnet.network for subnet in network.subnets(config, network.POD)}
    for setting in settings(config, KUBE_PROXY, "clusterCIDR"):
        own = {go.network(part) for part in str(setting.value).split(",")}
        if pods and config.from_file and None not in own and own != pods:
            message = f"kube-proxy's {setting} is not the pod subnet, so it masquerades the wrong traffic."
            yield setting.risky(message, "delete it: kubeadm fills in the pod subnet")


def check(read: Mapping[str, Flags], kubelet: Kubelet) -> Iterator[Finding]:
    yield from access(read[API_SERVER])
    yield from reach(read[API_SERVER])
    yield from pod_addresses(kubelet, read[CONTROLLER_MANAGER])
    yield from reports(kubelet, read[CONTROLLER_MANAGER])
    yield from audit(read[API_SERVER])
    yield from controllers(read[CONTROLLER_MANAGER])
    yield from node(kubelet, read[API_SERVER])
    yield from proxy_subnet(kubelet.config)
