"""A host's variables, parsed, with their types. `variables.py` has their defaults and meanings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..kubernetes.version import Version
from ..model.content import Content
from ..model.keyring import Key
from ..model.located import Located
from .kernel import Sysctl
from .structures import Login, NetworkChart
from .values import Taint

# Any fields of one of kubeadm's or containerd's documents.
Document = Mapping[str, object]


@dataclass(frozen=True, repr=False, slots=True)
class HostSettings:
    kubernetes_version: Version | None
    feature_gates: Mapping[str, Located]
    feature_gate_overrides: Mapping[str, Mapping[str, Located]]
    kubeadm_feature_gates: Mapping[str, Located]
    cluster_name: str
    control_plane_endpoint: str | None
    virtual_address: bool
    virtual_router_id: int | None
    cluster_ca: str | None
    pod_subnet: str
    service_subnet: str
    network_manifests: Sequence[str]
    network_charts: Sequence[NetworkChart]
    kube_proxy: bool
    extra_args: Mapping[str, Mapping[str, Located]]
    control_plane_files: Mapping[str, Content]
    encryption_keys: Sequence[Key]
    hardening: str
    cluster_configuration: Document
    init_configuration: Document
    join_configuration: Document
    kubelet_configuration: Document
    kube_proxy_configuration: Document

    node_name: str | None
    node_address: tuple[str, ...]
    node_labels: Mapping[str, str]
    node_taints: Sequence[Taint]

    sysctls: Sequence[Sysctl]
    sysctl_profiles: Sequence[Sysctl]
    kernel_baseline: bool | None
    kernel_modules: Sequence[str]
    kernel_may_edit: Sequence[str]
    kernel_keep_seconds: int
    swap: str | None

    packages: str
    package_repository: str
    package_key: str | None
    registry_mirrors: Mapping[str, tuple[str, ...]]
    registry_logins: Mapping[str, Login]
    registry_cas: Mapping[str, Content]
    containerd_configuration: Document
    cni_bin_dir: str
    http_proxy: str | None
    https_proxy: str | None
    no_proxy: Sequence[str]

    kubeconfig: str | None
    timeout: int
    batch_size: int
    settle_seconds: int
    in_maintenance: bool
    drain: bool
    drain_may_stop: Sequence[str]
    health_check: str | None
    upgrade_via: Sequence[Version]
    restart: Sequence[str]
    reboot: str
    maintenance_command: str | None
    reboot_timeout: int
    renew_days: int | None

    etcd_snapshots: int
    backup_dir: str
    backup_keep: int
    backup_encrypt: bool
    backup_recipients: Sequence[str]
    backup_identity: str | None
    backup_max_days: int
    backup_seconds: int
    restore: str | None

    plan_file: str | None
    expect_plan: str | None
    remove: Sequence[str]
    confirm: str | None
    audit_reports: Sequence[str]
    root: str
    allow: Sequence[str]
