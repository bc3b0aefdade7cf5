"""A cluster that plain kubeadm makes on two of the emptied hosts. These run in order."""

import re
import subprocess

import pytest
import yaml
from lab import control, network
from lab.home import RUNNING, wait_for, write

pytestmark = pytest.mark.long
NODES = ("cp2", "w1")
GATE, SCHEDULER = "ImageVolume", "/etc/kubernetes/manifests/kube-scheduler.yaml"
FOLDER = RUNNING / "imported"
CONFIG = """
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.32.3
networking: {podSubnet: 10.244.0.0/16}
apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
conntrack: {maxPerCore: 0}
"""
# A container has no kernel configuration to verify, and the lab has an old CoreDNS and no real pause image.
LENIENT = "--ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration,CreateJob"


def edit(**variables):
    path = FOLDER / "group_vars/all.yml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | variables))


@pytest.fixture
def site(play, request):
    """Of the lab's inventory, it takes only the way to the hosts and to the registry."""
    lab = yaml.safe_load((request.path.parents[1] / "inventory/lab.yml").read_text())["all"]["vars"]
    kept = {
        k: v
        for k, v in lab.items()
        if re.match(r"ansible_|lockstep_(kubeconfig|timeout|registry|package)", k)
    }
    more = {
        "all": {
            "vars": kept | {"lockstep_settle_seconds": 3},
            "hosts": {n: {"ansible_host": f"lab-{n}"} for n in NODES},
        }
    }
    return lambda *options, **variables: play(
        "site", *options, inventory=FOLDER, more=more, **variables
    )


def test_it_is_imported_and_site_restarts_nothing(node, kubectl, site, started, request):
    cp2, w1 = map(node, NODES)
    for host in (cp2, w1):
        host.check_output(
            "rm -rf /var/lib/lockstep /etc/cni/net.d/* /etc/kubernetes/kubeadm.yaml; ip link delete cni0; true"
        )
    cp2.check_output(
        f"echo %s > /root/plain.yaml; kubeadm init --config /root/plain.yaml --skip-phases=addon/coredns {LENIENT}",
        CONFIG,
    )
    w1.check_output(f"{cp2.check_output('kubeadm token create --print-join-command')} {LENIENT}")
    write(RUNNING / "admin.conf", cp2.file("/etc/kubernetes/admin.conf").content, 0o600)
    cp2.check_output(f"sed -i 's/^    - --leader-elect=true/&\\n    - --v=3/' {SCHEDULER}")
    kubectl("apply", "-f", request.path.parents[2] / "shared/network.yml")
    kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=120s")
    wait_for(
        lambda: "--v=3" in cp2.run("ps -ww -C kube-scheduler -o args=").stdout, "the hand edit", 60
    )

    command = [
        *network.INSIDE,
        "lockstep",
        "import",
        "--kubeconfig",
        RUNNING / "admin.conf",
        "--out",
        FOLDER,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    groups = yaml.safe_load((FOLDER / "hosts.yml").read_text())
    assert {
        group: {name: own["ansible_host"] for name, own in entry["hosts"].items()}
        for group, entry in groups.items()
    } == {
        "kube_control_plane": {"cp2": "192.0.2.12"},
        "kube_node": {"w1": "192.0.2.14"},
    }

    before = started(*NODES)
    unnamed = site(lockstep_cluster_ca=None).text
    assert (
        "host-remains" in unnamed,
        "set lockstep_cluster_ca" in unnamed,
        "kubeadm reset" in unnamed,
    ) == (True, True, False)
    run = site()
    assert run.ok, str(run)
    assert re.search(
        r"warning\[hand-edit\] on cp2\s+kube-scheduler's file .*--v: 3 -> unset", run.text
    )
    assert "The plan" not in run.text
    assert started(*NODES) == before
    assert site().changed == 0


def test_it_gets_a_gate_once_the_hand_edit_is_in_the_inventory(node, site, gate_values):
    edit(lockstep_feature_gates={GATE: True})
    run = site()
    assert "This change would overwrite that" in run.text, str(run)
    assert GATE not in node("cp2").check_output("cat /etc/kubernetes/manifests/*")

    edit(lockstep_extra_args={"kube-apiserver": {"event-ttl": "2h"}, "kube-scheduler": {"v": "3"}})
    run = site()
    assert run.ok, str(run)
    assert "warning[outage]" in run.text
    assert set(gate_values(GATE, *NODES).values()) == {True}


def test_it_is_upgraded_by_hand(node):
    assert (
        subprocess.run(
            ["lockstep", "lint", "-i", FOLDER, "--upgrade-to", "1.33"], check=False
        ).returncode
        == 0
    )
    control.serve("1.33.4")
    install = "apt-get install -y --allow-change-held-packages"
    for name, upgrade in zip(
        NODES,
        ("apply v1.33.4 --yes --etcd-upgrade=true --skip-phases=addon/coredns", "node"),
        strict=True,
    ):
        node(name).check_output(
            "set -e; sed -i s/v1.32/v1.33/ /etc/apt/sources.list.d/*.list; apt-get update; "
            f"{install} kubeadm=1.33.4-1.1; kubeadm upgrade {upgrade} {LENIENT}; "
            f"{install} kubelet=1.33.4-1.1 kubectl=1.33.4-1.1; apt-mark hold kubeadm kubelet kubectl; "
            "systemctl daemon-reload; systemctl restart kubelet"
        )


def test_after_the_upgrade_it_has_the_gate_and_site_restarts_nothing(
    node, site, gate_values, started
):
    # The new kubelet starts the static pods anew.
    admin = "kubectl --kubeconfig /etc/kubernetes/admin.conf -nkube-system"
    well = (
        f"{admin} wait --for=jsonpath={{.status.nodeInfo.kubeletVersion}}=v1.33.4 nodes --all && "
        f"{admin} rollout status daemonset/kube-proxy && {admin} wait --for=condition=Ready pods --all"
    )
    wait_for(lambda: node("cp2").run(well).succeeded, "the upgraded cluster", 240)
    assert "The cluster has kubernetesVersion v1.33.4" in site().text

    edit(lockstep_kubernetes_version="1.33.4")
    before = started(*NODES)
    run = site("--diff")
    assert run.ok, str(run)
    assert started(*NODES) == before
    assert set(gate_values(GATE, *NODES).values()) == {True}
    assert not run.warnings
    # All that is left is to note the version in the rendered file, and to fetch the renewed kubeconfig.
    assert re.findall(r"(?m)^\+(?!\+)(.*)", run.text) == ["kubernetesVersion: v1.33.4"]
    assert (run.changed, "admin.conf on the controller" in run.text) == (2, True)
    assert site().changed == 0
