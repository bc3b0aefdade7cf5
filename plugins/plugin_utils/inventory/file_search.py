"""Which files a host is asked about: those that the inventory's flags lead to."""

from ...module_utils.observe.named import FileSearch
from ...module_utils.observe.references import SIGNING_KEY, TOKEN_KEYS
from ..model.config import API_SERVER, CONTROL_PLANE, CONTROLLER_MANAGER, JOIN, KUBELET
from ..rules import pods
from . import shipping
from .model import Host

# What kubeadm gives these flags, in its folder of certificates, when the inventory drops them.
_KUBEADMS = {
    API_SERVER: {
        TOKEN_KEYS: "sa.pub",
        SIGNING_KEY: "sa.key",
        "client-ca-file": "ca.crt",
        "requestheader-client-ca-file": "front-proxy-ca.crt",
    },
    CONTROLLER_MANAGER: {"root-ca-file": "ca.crt"},
}


def of(host: Host) -> FileSearch:
    config = host.configs[JOIN]
    roots = {KUBELET: shipping.named_by(config, KUBELET)}
    mounts = {KUBELET: {"/": "/"}}
    pki = config.certificates_folder
    for component in CONTROL_PLANE if host.control_plane else ():
        own = _KUBEADMS.get(component, {})
        usual = {f"{pki}/{own[flag]}": flag for flag in own if flag not in config.args(component)}
        roots[component] = shipping.named_by(config, component) | usual
        mounts[component] = pods.mounts(config, component)
    return FileSearch(roots, mounts)
