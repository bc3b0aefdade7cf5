"""An upgrade of three control-plane nodes and a worker by one minor, against the bare commands.

python -m benchmarks.upgrade
"""

import json
import time
from collections.abc import Callable

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import VARIABLES

from . import nodes
from .measure import PROJECT, Cost, ratio, run

VERSION = "1.33.4"
SETTLE = VARIABLES["settle_seconds"].default
CONTROL_PLANE = ["cp1", "cp2", "cp3"]
WORKERS = ["w1"]
_KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
_LENIENT = "--ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration"
_NEW_SOURCE = "sed -i s/v1.32/v1.33/ /etc/apt/sources.list.d/*.list; apt-get update"


def _install(*names: str) -> str:
    pins = " ".join(f"{name}={VERSION}-1.1" for name in names)
    return (
        f"apt-get install -y --allow-change-held-packages {pins}; apt-mark hold {' '.join(names)}"
    )


def _playbook(inventory: list[str], name: str, **variables: object) -> Cost:
    return run(
        "ansible-playbook", *inventory, f"lockstep.kubeadm.{name}", "-e", json.dumps(variables)
    )


def _ours(inventory: list[str]) -> Cost:
    return _playbook(inventory, "upgrade", lockstep_kubernetes_version=VERSION)


def _until(command: str) -> None:
    """From the first node. Its API server may be away for a moment."""
    nodes.as_root("cp1", f"until {_KUBECTL} {command}; do sleep 0.5; done")


def _bare(_inventory: list[str]) -> Cost:
    """Kubernetes' own procedure, with a pause after each step and no check but a node's readiness."""
    start = time.perf_counter()
    for name in CONTROL_PLANE:
        command = f"apply v{VERSION} --yes" if name == "cp1" else "node"
        upgrade = f"kubeadm upgrade {command} {_LENIENT}"
        nodes.as_root(name, f"{_NEW_SOURCE}; {_install('kubeadm')}; {upgrade}; sleep {SETTLE}")
    for name in (*CONTROL_PLANE, *WORKERS):
        if name in WORKERS:
            nodes.as_root(
                name, f"{_NEW_SOURCE}; {_install('kubeadm')}; kubeadm upgrade node {_LENIENT}"
            )
        _until(f"drain {name} --ignore-daemonsets --delete-emptydir-data")
        restart = "systemctl daemon-reload; systemctl restart kubelet"
        nodes.as_root(name, f"{_install('kubelet', 'kubectl')}; {restart}")
        _until(f"wait node/{name} --for=jsonpath={{.status.nodeInfo.kubeletVersion}}=v{VERSION}")
        _until(f"wait node/{name} --for=condition=Ready")
        time.sleep(SETTLE)
        _until(f"uncordon {name}")
    return Cost(time.perf_counter() - start, 0)


def _on_a_new_cluster(side: Callable[[list[str]], Cost]) -> Cost:
    with nodes.started(
        {"kube_control_plane": CONTROL_PLANE, "kube_node": WORKERS},
        lockstep_network_manifests=[str(PROJECT / "molecule/shared/network.yml")],
        lockstep_control_plane_endpoint="192.0.2.100:8443",
        lockstep_virtual_address=True,
        # Or both sides would spend much of their time waiting for old API servers to end.
        lockstep_extra_args={"kube-apiserver": {"shutdown-watch-termination-grace-period": "2s"}},
    ) as inventory:
        nodes.serve(VERSION)
        _playbook(inventory, "site")
        return side(inventory)


if __name__ == "__main__":
    ratio("upgrade / the bare commands", _on_a_new_cluster(_ours), _on_a_new_cluster(_bare), 1.1)
