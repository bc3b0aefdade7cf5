"""Kubespray and Lockstep, each with its default settings on a fresh control-plane node and a worker.

PYTHONPATH=molecule python -m benchmarks.kubespray CHECKOUT

CHECKOUT is a folder with kubespray 2.30. It is not changed.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml
from lab import kubespray as supplies
from lab import network

from . import nodes
from .measure import PROJECT, Cost, ratio, run

GROUPS = {"kube_control_plane": ["cp1"], "kube_node": ["w1"]}
GATE = "InPlacePodVerticalScaling"
NETWORK = PROJECT / "molecule/shared/network.yml"
_READY = "kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for=condition=Ready nodes --all"
# How many of a node's components have the gate in their arguments or their file.
_WITH_GATE = f"""
kubelet=$(ps -C kubelet -ww -o args=)
config=$(echo "$kubelet" | grep -oP -- '--config=\\K\\S+')
{{ ps -C kube-apiserver,kube-controller,kube-scheduler -ww -o args= || true
  echo "$kubelet" $(cat "$config")
  echo $(cat /proc/$(pgrep -x kube-proxy)/root/var/lib/kube-proxy/config.conf)
}} | grep -cE '{GATE}(=|: )true' || true
"""


class Times(NamedTuple):
    new: Cost
    converged: Cost
    gate: Cost


def _measure(name: str, play: Callable[[], Cost], turn_on: Callable[[], Cost]) -> Times:
    new = play()
    nodes.as_root("cp1", f"PATH=$PATH:/usr/local/bin; {_READY} --timeout=120s")
    converged = play()
    print(f"{name}: new {new.seconds:.1f} s, converged {converged.seconds:.1f} s", flush=True)
    gate = turn_on()
    reached = sum(int(nodes.as_root(node, _WITH_GATE).output) for node in ("cp1", "w1"))
    print(f"{name}: gate {gate.seconds:.1f} s, set for {reached} of 7 components", flush=True)
    return Times(new, converged, gate)


def of_lockstep() -> Times:
    # As kubespray's, the cluster has CoreDNS.
    init = {"nodeRegistration": {"ignorePreflightErrors": ["SystemVerification"]}}
    with nodes.started(
        GROUPS, lockstep_network_manifests=[str(NETWORK)], lockstep_init_configuration=init
    ) as inventory:

        def site(**variables: object) -> Cost:
            extra = json.dumps(variables)
            return run("ansible-playbook", *inventory, "lockstep.kubeadm.site", "-e", extra)

        return _measure("Lockstep", site, lambda: site(lockstep_feature_gates={GATE: True}))


def _own_ansible(checkout: Path, folder: Path) -> Path:
    """Return the folder of programs of an environment with kubespray's requirements."""
    uv = PROJECT / ".uv/bin/uv"
    run(uv, "venv", "--python", sys.executable, folder)
    run(
        uv,
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        folder,
        "-r",
        checkout / "requirements.txt",
    )
    return folder / "bin"


def _variables(folder: Path) -> Path:
    # Kubespray applies a network plugin's objects only in kube-system.
    objects = [own for own in yaml.safe_load_all(NETWORK.read_text()) if own["kind"] != "Namespace"]
    manifest = folder / "network.yml"
    manifest.write_text(
        yaml.safe_dump_all(objects).replace("namespace: lab-network", "namespace: kube-system")
    )
    variables = yaml.safe_load((PROJECT / "benchmarks/baseline/kubespray.yml").read_text())
    variables |= supplies.serve(nodes.VERSION) | {"custom_cni_manifests": [str(manifest)]}
    inventory = folder / "kubespray.json"
    inventory.write_text(json.dumps({"all": {"vars": variables}, "etcd": {"hosts": {"cp1": None}}}))
    return inventory


def of_kubespray(checkout: Path, folder: Path) -> Times:
    copy = shutil.copytree(
        checkout, folder / "checkout", symlinks=True, ignore=shutil.ignore_patterns(".git")
    )
    programs = _own_ansible(copy, folder / "venv")
    supplies.build(nodes.VERSION)
    with nodes.started(GROUPS) as inventory:
        inventory += ["-i", str(_variables(folder))]
        for node in ("cp1", "w1"):
            source = f"deb [trusted=yes] {supplies.URL}/debian/ ./"
            nodes.as_root(node, f"echo '{source}' > /etc/apt/sources.list.d/kubespray.list")

        def cluster(**variables: object) -> Cost:
            return run(
                *network.INSIDE,
                "env", f"--chdir={copy}", programs / "ansible-playbook",
                *inventory, "--become", "cluster.yml", "-e", json.dumps(variables),
                PATH=f"{programs}:{os.environ['PATH']}",
                ANSIBLE_CACHE_PLUGIN_CONNECTION=str(folder / "facts"),
                ANSIBLE_SSH_CONTROL_PATH_DIR=str(folder / "ssh"),
            )  # fmt: skip

        # Without the second variable, the gate reaches only the kubelets.
        gate = {"kube_feature_gates": [f"{GATE}=true"], "upgrade_cluster_setup": True}
        return _measure("kubespray", cluster, lambda: cluster(**gate))


def main(checkout: Path) -> None:
    ours = of_lockstep()
    with tempfile.TemporaryDirectory() as folder:
        theirs = of_kubespray(checkout, Path(folder))
    ratio("a new cluster, kubespray / Lockstep", theirs.new, ours.new, 6, at_least=True)
    ratio(
        "a run that changes nothing, likewise", theirs.converged, ours.converged, 80, at_least=True
    )
    ratio("a gate for every component, likewise", theirs.gate, ours.gate, 1.5, at_least=True)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "cluster.yml").is_file():
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
