"""Kubespray's variables, each with its place among ours. The groups are the same, so people bring them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ...module_utils.findings import Finding
from ..model.config import API_SERVER, CONTROLLER_MANAGER, KUBE_PROXY, KUBELET, SCHEDULER, dig
from ..model.located import Place, listing
from .model import Host
from .variables import PREFIX, VARIABLES

KUBESPRAY_GROUP = "k8s_cluster"
COMPONENT_GATES = {
    "kube_apiserver_feature_gates": API_SERVER,
    "kube_controller_feature_gates": CONTROLLER_MANAGER,
    "kube_scheduler_feature_gates": SCHEDULER,
    "kubelet_feature_gates": KUBELET,
    "kube_proxy_feature_gates": KUBE_PROXY,
}

# Our variable, and the keys below it. These take the value as it is.
VERBATIM: Mapping[str, tuple[str, ...]] = {
    "kubeadm_feature_gates": ("kubeadm_feature_gates",),
    "cluster_name": ("cluster_name",),
    "dns_domain": ("cluster_configuration", "networking", "dnsDomain"),
    "kube_image_repo": ("cluster_configuration", "imageRepository"),
    "supplementary_addresses_in_ssl_keys": ("cluster_configuration", "apiServer", "certSANs"),
    "kube_kubeadm_apiserver_extra_args": ("extra_args", API_SERVER),
    "kube_kubeadm_controller_extra_args": ("extra_args", CONTROLLER_MANAGER),
    "kube_kubeadm_scheduler_extra_args": ("extra_args", SCHEDULER),
    "kube_apiserver_node_port_range": ("extra_args", API_SERVER, "service-node-port-range"),
    "event_ttl_duration": ("extra_args", API_SERVER, "event-ttl"),
    "kubelet_config_extra_args": ("kubelet_configuration",),
    "kubelet_max_pods": ("kubelet_configuration", "maxPods"),
    "kube_proxy_mode": ("kube_proxy_configuration", "mode"),
    "kube_proxy_scheduler": ("kube_proxy_configuration", "ipvs", "scheduler"),
    "kube_proxy_strict_arp": ("kube_proxy_configuration", "ipvs", "strictARP"),
    "kube_override_hostname": ("node_name",),
    "node_labels": ("node_labels",),
    "node_taints": ("node_taints",),
    "http_proxy": ("http_proxy",),
    "https_proxy": ("https_proxy",),
}
COUNTERPARTS: Mapping[str, tuple[str, ...]] = {
    **VERBATIM,
    **{name: ("feature_gate_overrides", component) for name, component in COMPONENT_GATES.items()},
    "kube_version": ("kubernetes_version",),
    "kube_feature_gates": ("feature_gates",),
    "ip": ("node_address",),
    "ip6": ("node_address",),
    "kube_pods_subnet": ("pod_subnet",),
    "kube_pods_subnet_ipv6": ("pod_subnet",),
    "kube_service_addresses": ("service_subnet",),
    "kube_service_addresses_ipv6": ("service_subnet",),
    "kube_network_node_prefix": ("extra_args", CONTROLLER_MANAGER, "node-cidr-mask-size"),
    "kube_network_plugin": ("network_manifests",),
    "loadbalancer_apiserver": ("control_plane_endpoint",),
    "apiserver_loadbalancer_domain_name": ("control_plane_endpoint",),
    "kube_vip_address": ("virtual_address",),
    "kube_apiserver_port": ("init_configuration", "localAPIEndpoint", "bindPort"),
    "kube_apiserver_enable_admission_plugins": ("extra_args", API_SERVER, "enable-admission-plugins"),
    "kube_apiserver_disable_admission_plugins": ("extra_args", API_SERVER, "disable-admission-plugins"),
    "kubelet_custom_flags": ("extra_args", KUBELET),
    "kubelet_fail_swap_on": ("swap",),
    "kube_proxy_remove": ("kube_proxy",),
    "additional_sysctl": ("sysctls",),
    "containerd_registries_mirrors": ("registry_mirrors",),
    "no_proxy": ("no_proxy",),
    "additional_no_proxy": ("no_proxy",),
}  # fmt: skip
# Any inventory may have these names, so they count only beside one that is kubespray's alone.
_COMMON = {"cluster_name", "dns_domain", "http_proxy", "https_proxy", "no_proxy"}


def _is_replaced(host: Host, name: str) -> bool:
    """Whether the host has our one value for it. A mapping of ours may lack some of their entries."""
    variable, *keys = COUNTERPARTS[name]
    if keys:
        found = dig(host.located[variable].value, *keys)
        return found is not None and not isinstance(found, dict)
    is_mapping = isinstance(VARIABLES[variable].default, dict)
    return not is_mapping and PREFIX + variable in host.raw.variables


def findings(hosts: Iterable[Host]) -> Iterator[Finding]:
    """variable-foreign, once for each name."""
    found: dict[str, list[tuple[str, Place]]] = defaultdict(list)
    for host in hosts:
        if any(place.label not in _COMMON for place in host.raw.foreign):
            for place in host.raw.foreign:
                if not _is_replaced(host, place.label):
                    found[place.label].append((host.name, place))
    for name, places in found.items():
        message = (
            f"{name} is kubespray's variable, and Lockstep ignores it. "
            f"It is set for {listing((host for host, _ in places), 3)}."
        )
        fix = f"set {PREFIX}{'.'.join(COUNTERPARTS[name])}, or run `lockstep import --kubespray`"
        yield places[0][1].warning("variable-foreign", name, message, fix)
