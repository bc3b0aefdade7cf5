"""A gate change on three control-plane nodes and a worker, and batches of workers.

python -m benchmarks.rolling [gate] [batch]
"""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import VARIABLES

from . import nodes
from .measure import PROJECT, Cost, figure, ratio, run

# Each side turns on a gate of its own, which nothing in the cluster uses.
OURS = "ImageVolume"
GATE = "SELinuxChangePolicy"
SETTLE = VARIABLES["settle_seconds"].default
CONTROL_PLANE = ["cp1", "cp2", "cp3"]
WORKERS = ["w1", "w2", "w3", "w4"]
ADDRESSES = ("192.0.2.11", "192.0.2.12", "192.0.2.13")
_COMMON = {"lockstep_network_manifests": [str(PROJECT / "molecule/shared/network.yml")]}
_SHELL = f"""
ok() {{ python3 -c 'import ssl, sys, urllib.request as u
u.urlopen(sys.argv[1], timeout=2, context=ssl._create_unverified_context())' "$1" 2>/dev/null; }}
await() {{ until "$@" >/dev/null; do sleep 0.5; done; }}
pod() {{
  cd /etc/kubernetes/manifests
  sed "s/--feature-gates=/&{GATE}=true,/" $1.yaml > .new; mv .new $1.yaml
}}
new() {{ await pgrep -f "^$1 .*{GATE}"; await ok "$2"; }}
"""
_API_SERVER = "pod kube-apiserver; new kube-apiserver https://127.0.0.1:6443/readyz"
_OTHER_PODS = "pod kube-controller-manager; pod kube-scheduler"
_AWAIT_OTHER_PODS = """
new kube-controller-manager https://127.0.0.1:10257/healthz
new kube-scheduler https://127.0.0.1:10259/readyz
"""
_KUBELET = f"""
sed -i 's/^featureGates:/&\\n  {GATE}: true/' /var/lib/kubelet/config.yaml
systemctl restart kubelet
await ok http://127.0.0.1:10248/healthz
await ok http://127.0.0.1:10256/healthz
"""
_KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf -nkube-system"


def _site(inventory: list[str], **variables: object) -> Cost:
    return run("ansible-playbook", *inventory, "lockstep.kubeadm.site", "-e", json.dumps(variables))


def _script() -> Cost:
    """Lockstep's seven steps, with no check but each component's own probe."""
    start = time.perf_counter()
    for name in CONTROL_PLANE:
        nodes.as_root(name, f"{_SHELL}{_API_SERVER}; sleep {SETTLE}")
    gate = shlex.quote(f"s/^    featureGates:/&\\n      {GATE}: true/")
    nodes.as_root(
        "cp1", f"{_KUBECTL} get configmap kube-proxy -oyaml | sed {gate} | {_KUBECTL} replace -f-"
    )
    for name in (*CONTROL_PLANE, WORKERS[0]):
        nodes.as_root(
            "cp1",
            f"{_KUBECTL} delete pod -lk8s-app=kube-proxy --field-selector=spec.nodeName={name}",
        )
        own = f"{_OTHER_PODS}{_KUBELET}{_AWAIT_OTHER_PODS}" if name in CONTROL_PLANE else _KUBELET
        nodes.as_root(name, f"{_SHELL}{own}sleep {SETTLE}")
    return Cost(time.perf_counter() - start, 0)


def _probed(change: Callable[[], Cost]) -> tuple[Cost, float]:
    """With the seconds in which no API server was ready."""
    command = [*nodes.ON_THE_NETWORK, sys.executable, "shared/probe.py", *ADDRESSES]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=PROJECT / "molecule"
    ) as probe:
        cost = change()
        rounds = json.loads(probe.communicate()[0])
    return cost, sum(all(complaints) for complaints in rounds.values()) / 5


def gate() -> None:
    """On one cluster, each side with the probe beside it."""
    with nodes.started(
        {"kube_control_plane": CONTROL_PLANE, "kube_node": WORKERS[:1]},
        **_COMMON,
        lockstep_control_plane_endpoint="192.0.2.100:8443",
        lockstep_virtual_address=True,
        # Or both sides would spend much of their time waiting for old API servers to end.
        lockstep_extra_args={"kube-apiserver": {"shutdown-watch-termination-grace-period": "2s"}},
    ) as inventory:
        _site(inventory)
        ours, outage = _probed(partial(_site, inventory, lockstep_feature_gates={OURS: True}))
        figure("site: seconds with no ready API server", outage, 0)
        theirs, _ = _probed(_script)
    ratio("gate change, site / plain script", ours, theirs, 1.1)


def batch() -> None:
    """Whole runs: one that restarts one worker's kubelet, and one that restarts four as a batch."""
    groups = {"kube_control_plane": CONTROL_PLANE[:1], "kube_node": WORKERS}
    with nodes.started(groups, **_COMMON, lockstep_batch_size=len(WORKERS)) as inventory:
        _site(inventory)
        one, four = (
            _site(
                [*inventory, "--limit", ",".join(WORKERS[:count])],
                lockstep_extra_args={"kubelet": {"v": count}},
            )
            for count in (1, len(WORKERS))
        )
    ratio("a batch of four / a batch of one", four, one, 1.5)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("gate", "batch"):
        {"gate": gate, "batch": batch}[part]()
