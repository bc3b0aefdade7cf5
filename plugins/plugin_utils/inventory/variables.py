"""Every variable, once: its default, its parser and the text of its reference."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils.observe.membership import STATIC_PODS
from ...module_utils.observe.observed import CONTAINERD, KUBE_PROXY, KUBELET
from . import kernel, structures, values

PREFIX = "lockstep_"
OFFICIAL_REPOSITORY = "https://pkgs.k8s.io/core:/stable:/v{minor}/deb/"

RESTARTABLE = (*STATIC_PODS, KUBELET, KUBE_PROXY, CONTAINERD)


class Variable(NamedTuple):
    default: Any
    parse: values.Parser
    meaning: str
    per_host: bool = False
    # The kernel playbook reads it too.
    kernel: bool = False
    # The default in words, where it is not one value.
    default_text: str = ""
    # How many levels down in it a `{src}` or `{content}` can stand. 0 for nowhere.
    files_at: int = 0

    @property
    def additive(self) -> bool:
        """`NAME__anything` adds to every mapping and list."""
        return isinstance(self.default, dict | list)


def _passthrough(kind: str, **traits: bool) -> Variable:
    meaning = f"Any field of {kind}, deep-merged. Contradicting another variable is an error."
    return Variable({}, values.document(kind), meaning)._replace(**traits)  # type: ignore[arg-type]


VARIABLES: Mapping[str, Variable] = {
    "kubernetes_version": Variable(
        None, values.version,
        "Full version, `v` optional. Picks the kubeadm API version, the gates and the packages.",
        default_text="required for a cluster",
    ),
    "feature_gates": Variable(
        {}, values.gates("gates"),
        "Gates for all five components: a mapping, a list of `A=true`, or `A=true,B=false`.",
    ),
    "feature_gate_overrides": Variable(
        {}, values.gate_overrides,
        "Component to gates, merged over the shared ones: a deliberate split. `null` leaves a gate unset there.",
    ),
    "kubeadm_feature_gates": Variable({}, values.gates("kubeadm-gates"), "kubeadm's own gates."),
    "cluster_name": Variable("kubernetes", values.cluster_name, "The cluster's name."),
    "control_plane_endpoint": Variable(
        None, values.endpoint,
        "`host[:port]` that leads to the API servers. Required with several control-plane hosts.",
    ),
    "virtual_address": Variable(
        False, values.boolean,
        "Serve the endpoint from the control-plane hosts, with haproxy and keepalived. The endpoint is then a "
        "free address on their network, with a port other than the API servers'.",
    ),
    "virtual_router_id": Variable(
        None, values.whole(1, 255), "keepalived's VRRP router, which no other on that network may have.",
        default_text="the last byte of the address",
    ),
    "cluster_ca": Variable(
        None, values.fingerprint,
        "The SHA-256 of the CA of a cluster that exists. `site` adopts hosts that have this CA, and never makes "
        "a new cluster. `lockstep import --kubeconfig` writes it.",
    ),
    "pod_subnet": Variable(
        "10.244.0.0/16", values.subnets,
        "Pods' addresses. Two, as a list or with a comma, for dual stack. With `[]`, kubeadm gives nodes no ranges.",
        kernel=True,
    ),
    "service_subnet": Variable(
        "10.96.0.0/12", values.subnets, "Services' addresses, in the same form.", kernel=True,
    ),
    "network_manifests": Variable(
        [], values.list_of(values.text),
        "The network plugin: URLs, or paths on the controller, relative to the inventory's folder. "
        "With none, and no chart, `site` says so and does not wait for Ready.",
    ),
    "network_charts": Variable(
        [], structures.charts,
        "The network plugin as Helm charts, each `{name, chart, version, repository, namespace, values}`. "
        "The controller needs `helm`.",
    ),
    "kube_proxy": Variable(
        True, values.boolean, "`false` where the network plugin replaces kube-proxy.", kernel=True,
    ),
    "extra_args": Variable(
        {}, values.extra_args,
        "Component (the three of the control plane, `kubelet`, `etcd`) to flag to value. A list repeats the "
        "flag, which needs 1.31. For a flag that names a file, `{src: PATH}` or `{content: ...}` is the file "
        "itself. Only the kubelet's may differ by host.",
        per_host=True, files_at=2,
    ),
    "control_plane_files": Variable(
        {}, structures.named_files,
        "Name to `{src}` or `{content}`, for files that other files name. Each is at "
        "`/etc/kubernetes/lockstep/NAME`, on the host and in the pods.",
        files_at=1,
    ),
    "encryption_keys": Variable(
        [], structures.encryption_keys,
        "Keys that encrypt Secrets in etcd, as `{name, secret}` with 32 bytes in base64. "
        "The first writes, and all read.",
    ),
    "hardening": Variable(
        "none", values.choice("none", "cis"),
        "`cis` sets what the CIS benchmark's automated checks want, where the inventory has nothing else.",
    ),
    "cluster_configuration": _passthrough("ClusterConfiguration"),
    "init_configuration": _passthrough("InitConfiguration"),
    "join_configuration": _passthrough("JoinConfiguration"),
    "kubelet_configuration": _passthrough("KubeletConfiguration", per_host=True, kernel=True),
    "kube_proxy_configuration": _passthrough("KubeProxyConfiguration", kernel=True),
    "node_name": Variable(
        None, values.node_name, "The node's name.", per_host=True,
        default_text="its hostname; offline, the inventory name",
    ),
    "node_address": Variable(
        [], values.node_address,
        "Both `advertiseAddress` and `node-ip`. For dual stack give two; the first is advertised.",
        per_host=True, default_text="that of its default route; offline, `ansible_host`",
    ),
    "node_labels": Variable(
        {}, values.labels, "Labels of the node. One that you drop is taken off again.", per_host=True,
    ),
    "node_taints": Variable(
        [], values.list_of(values.taint), "Taints of the node, as `key[=value]:effect`; likewise.", per_host=True,
    ),
    "sysctls": Variable(
        {}, kernel.read_sysctls, "Key to value, or to `{min: N}`, which never lowers a higher value.",
        per_host=True, kernel=True,
    ),
    "sysctl_profiles": Variable(
        [], kernel.read_profiles, "Named sets of sysctls for workloads, such as `elasticsearch`.",
        per_host=True, kernel=True,
    ),
    "kernel_baseline": Variable(
        None, values.boolean, "Add the sysctls and modules that Kubernetes itself needs.",
        per_host=True, kernel=True, default_text="`true` in the two groups, else `false`",
    ),
    "kernel_modules": Variable(
        [], kernel.read_modules, "Modules to load, now and at boot.",
        per_host=True, kernel=True,
    ),
    "kernel_may_edit": Variable(
        [], values.list_of(values.folder),
        "Crontabs, modprobe.d and sysctl files of other owners, in which a line that defeats a setting may be "
        "made a comment.",
        per_host=True, kernel=True,
    ),
    "kernel_keep_seconds": Variable(
        30, values.whole(0, 86400),
        "How often a host checks its sysctls, modules and swap, and puts back what was changed; 0 for never.",
        per_host=True, kernel=True,
    ),
    "swap": Variable(
        None, values.swap,
        "`disabled`, now and at boot; `keep`, which tells the kubelet to accept swap; or `unmanaged`.",
        per_host=True, kernel=True, default_text="`disabled` in the two groups, else `unmanaged`",
    ),
    "packages": Variable(
        "install", values.choice("install", "present"),
        "`install` (with apt or dnf), or `present`: check the binaries that are there and install nothing.",
        per_host=True,
    ),
    "package_repository": Variable(
        OFFICIAL_REPOSITORY, values.secret_url,
        "A repository with the official layout. `{minor}` stands for the version, as in `1.32`. For a host with "
        "dnf, an ending `/deb/` is read as `/rpm/`.",
        per_host=True,
    ),
    "package_key": Variable(
        None, values.secret_url, "URL of the key that signs the repository.",
        per_host=True, default_text="the repository's `Release.key`, or for dnf `repodata/repomd.xml.key`",
    ),
    "registry_mirrors": Variable(
        {}, values.mirrors, "Registry, such as `docker.io`, to the URLs that containerd tries first.",
        per_host=True,
    ),
    "registry_logins": Variable(
        {}, structures.registry_logins, "A registry's or a mirror's host to `{username, password}`.", per_host=True,
    ),
    "registry_cas": Variable(
        {}, structures.registry_cas, "A registry's or a mirror's host to its CA, as `{src}` or `{content}`.",
        per_host=True, files_at=1,
    ),
    "containerd_configuration": Variable(
        {}, structures.containerd_settings,
        "Any setting of containerd, deep-merged into its file. One that you drop gets its earlier value back.",
        per_host=True,
    ),
    "cni_bin_dir": Variable(
        "/opt/cni/bin", values.folder, "Where containerd looks for network plugins.", per_host=True,
    ),
    "http_proxy": Variable(None, values.secret_url, "Proxy for apt, dnf and containerd.", per_host=True),
    "https_proxy": Variable(
        None, values.secret_url, "The same, for HTTPS.", per_host=True, default_text="`lockstep_http_proxy`",
    ),
    "no_proxy": Variable(
        [], values.list_of(values.no_proxy),
        "What is reached without the proxy. The cluster's own names and subnets are added.", per_host=True,
    ),
    "kubeconfig": Variable(
        None, values.text,
        "Where the admin kubeconfig goes on the controller. Never overwrites another cluster's.",
        default_text="`~/.kube/lockstep/NAME-ADDRESS.conf`",
    ),
    "timeout": Variable(
        300, values.seconds, "Seconds to wait for each of: the package manager's lock, the components, Ready nodes.",
    ),
    "batch_size": Variable(1, values.whole(1, 5000), "Workers that restart, reboot or are upgraded at one time."),
    "settle_seconds": Variable(
        30, values.seconds,
        "How long a restarted component, and the pods that replace evicted ones, must stay ready before the "
        "next node's turn.",
    ),
    "in_maintenance": Variable(
        False, values.boolean,
        "`site` drains this host's node and leaves it cordoned, and runs pass over it. Without the variable, "
        "`site` brings it up to date and uncordons it.",
        per_host=True, kernel=True,
    ),
    "drain": Variable(
        False, values.boolean,
        "Drain a node before its kubelet or containerd restarts. `upgrade` and `reboot` always drain.",
    ),
    "drain_may_stop": Variable(
        [], values.list_of(values.budget),
        "Disruption budgets, as `NAMESPACE/NAME`, whose pods a drain may stop gracefully although the budget "
        "forbids it.",
    ),
    "health_check": Variable(
        None, values.command,
        "A shell command, run on the controller, that must keep passing before a change and after each step.",
    ),
    "upgrade_via": Variable(
        [], values.list_of(values.version),
        "For `upgrade`: a full version of each minor on the way. Those that the cluster has passed are ignored.",
    ),
    "restart": Variable(
        [], values.list_of(values.choice(*RESTARTABLE)), "For `restart`, with `-e`: the components.",
    ),
    "reboot": Variable(
        "always", values.choice("always", "if-needed"),
        "For `reboot`: `always`, or `if-needed`, which passes over a host only if it can tell that no "
        "reboot is needed.",
        per_host=True,
    ),
    "maintenance_command": Variable(
        None, values.command, "For `reboot`: a shell command that each host runs as root once it is drained.",
        per_host=True,
    ),
    "reboot_timeout": Variable(
        1200, values.seconds,
        "For `reboot`: seconds that the maintenance command may take, and that a host has to answer again.",
        per_host=True,
    ),
    "renew_days": Variable(
        None, values.whole(0, 36500),
        "For `certificates`: renew only those that have less than this many days left.", default_text="all",
    ),
    "etcd_snapshots": Variable(
        3, values.whole(0, 1000),
        "How many snapshots of etcd a host keeps. With 0, none is taken, and a backup has only the keys.",
    ),
    "backup_dir": Variable(
        "~/.kube/lockstep/backups", values.text,
        "For `backup`: a folder on the controller, relative to the inventory's.",
    ),
    "backup_keep": Variable(
        7, values.whole(1, 100_000), "For `backup`: how many of this cluster's archives stay in that folder.",
    ),
    "backup_encrypt": Variable(
        True, values.boolean,
        "For `backup`: encrypt the archive with age. A run with no recipients and no vault password is refused.",
    ),
    "backup_recipients": Variable(
        [], values.list_of(values.recipient),
        "For `backup`: age or SSH public keys that the archive is encrypted to, in place of the vault password.",
    ),
    "backup_identity": Variable(
        None, values.text,
        "For `restore`: the file of a recipient's private key, relative to the inventory's folder.",
    ),
    "backup_max_days": Variable(7, values.whole(1, 36500), "The audit warns of a last backup that is older."),
    "backup_seconds": Variable(
        0, values.whole(0, 31_536_000),
        "How often each control-plane host saves a snapshot of etcd by itself; 0 for never.",
    ),
    "restore": Variable(
        None, values.text,
        "For `restore`, with `-e`: an archive on the controller, relative to the inventory's folder.",
    ),
    "plan_file": Variable(
        None, values.text,
        "A file on the controller that a playbook writes its plan to as JSON, also with `--check`.",
    ),
    "expect_plan": Variable(
        None, values.text, "A saved plan. The run is refused unless it would do just that.",
    ),
    "remove": Variable(
        [], values.list_of(values.text), "For `remove_node`, with `-e`: the hosts or nodes to take out.",
    ),
    "confirm": Variable(None, values.text, "For `reset` and `restore`, with `-e`: the cluster's API address."),
    "audit_reports": Variable(
        [], values.list_of(values.text),
        "Files on the controller that `audit` writes its report to: JSON if the name ends in `.json`, Prometheus' text "
        "if in `.prom`, else HTML.",
        kernel=True,
    ),
    "root": Variable(
        "/", values.folder, "Write under this folder and change nothing live: for demos and for baking images.",
        per_host=True, kernel=True,
    ),
    "allow": Variable(
        [], values.list_of(values.allowance), "Findings to accept, as `code` or `code:subject`.", kernel=True,
    ),
}  # fmt: skip


def lookup(name: str) -> tuple[str, Variable] | None:
    """The variable that `lockstep_NAME` or `lockstep_NAME__anything` stands for."""
    base, more, _ = name.removeprefix(PREFIX).partition("__")
    variable = VARIABLES.get(base)
    return (base, variable) if variable and (variable.additive or not more) else None
