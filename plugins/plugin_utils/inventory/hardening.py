"""`lockstep_hardening: cis`: defaults for what kubeadm leaves otherwise than the benchmark wants."""

from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..model.config import API_SERVER, CONTROLLER_MANAGER, KUBELET, SCHEDULER, Config
from ..model.content import Content
from ..model.located import Located
from ..render import yaml_out
from . import shipping

CIS = "cis"
SERVING = "serverTLSBootstrap"
KUBELET_CA = "kubelet-certificate-authority"
# The benchmark asks for a log, and without a policy that stays empty. No object's content is logged.
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"]},
        {"level": "None", "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        {"level": "Metadata"},
    ],
}
_FLAGS: Mapping[str, Mapping[str, str | Content]] = {
    API_SERVER: {
        "profiling": "false",
        "audit-log-path": "/var/log/kubernetes/audit/audit.log",
        "audit-log-maxage": "30",
        "audit-log-maxbackup": "10",
        "audit-log-maxsize": "100",
        "audit-policy-file": Content(yaml_out.dump(_POLICY) + "\n"),
        "service-account-extend-token-expiration": "false",
    },
    CONTROLLER_MANAGER: {"profiling": "false"},
    SCHEDULER: {"profiling": "false"},
}


def is_served_signed(config: Config) -> bool:
    """Whether the kubelet asks the cluster for the certificate that it serves."""
    flag = config.arg(KUBELET, "rotate-server-certificates")
    return flag == "true" if flag else config.get(KUBELET, SERVING) is True


def put(config: Config, choice: Located) -> Iterator[Finding]:
    """Only what the inventory has not set in any other way."""
    if choice.value != CIS:
        return
    if config.get(KUBELET, SERVING) is None and not config.get(KUBELET, "tlsCertFile"):
        config.set((KUBELET, SERVING), True, choice.place)
    for component, defaults in _FLAGS.items():
        flags = dict(defaults)
        if component == API_SERVER and is_served_signed(config):
            flags[KUBELET_CA] = f"{config.certificates_folder}/ca.crt"
        unset = (flag for flag in flags if flag not in config.args(component))
        yield from shipping.put_arguments(
            config, component, {flag: choice.holding([flags[flag]]) for flag in unset}
        )
