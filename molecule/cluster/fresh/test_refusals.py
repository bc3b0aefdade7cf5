"""Before the cluster exists. These run in order, and leave the hosts fit to converge."""

import re

import pytest
from lab import control
from lab.home import WEB, write

NODES = ("cp1", "w1")

USERS_OWN = "mkdir -p /etc/kubernetes/pki; echo mine > /etc/kubernetes/pki/users-own.txt"


def test_check_mode_runs_to_the_end_and_changes_nothing(play, state, node):
    assert not any(
        node(name).exists(program) for name in NODES for program in ("kubeadm", "containerd")
    )
    before = state(*NODES)
    run = play("site", "--check", "--diff")
    assert run.ok, str(run)
    for change in ("kubeadm 1.32.3", "SystemdCgroup = true", "kubeadm init", "kubeadm join"):
        assert change in run.text
    assert state(*NODES) == before


def test_bad_gates_stop_the_play_before_any_host_is_contacted(play):
    gates = {"InPlacePodVerticalScalling": True, "SeccompDefault": True, "AppArmor": False}
    run = play("site", "-vvv", lockstep_feature_gates=gates)
    assert not run.ok
    assert "did you mean InPlacePodVerticalScaling?" in run.text
    assert "SeccompDefault was removed in 1.29" in run.text
    assert "AppArmor is locked to true since 1.31" in run.text
    assert "ESTABLISH SSH" not in run.text


def test_all_faults_of_the_hosts_come_together(play, state, node):
    cp1, w1 = map(node, NODES)
    cp1.check_output(
        "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }'"
    )
    cp1.check_output("nft add rule inet t c ip saddr 192.0.2.12 tcp dport 6443 reject")
    w1.check_output(
        "hostname cp1; mkdir -p /etc/kubernetes /var/tmp/late; touch /etc/kubernetes/kubelet.conf"
    )
    # Containers share one clock, so this node's Python is given another.
    w1.check_output(
        "echo 'import time; real = time.time; time.time = lambda: real() + 600' > /var/tmp/late/sitecustomize.py"
    )
    w1.check_output(
        "echo %s > /var/tmp/late/python; chmod +x /var/tmp/late/python",
        '#!/bin/sh\nPYTHONPATH=/var/tmp/late exec python3 "$@"',
    )
    late = {"all": {"hosts": {"w1": {"ansible_python_interpreter": "/var/tmp/late/python"}}}}
    try:
        before = state(*NODES)
        run = play("site", more=late, lockstep_kubelet_configuration={"failCgroupV1": True})
        assert state(*NODES) == before
    finally:
        cp1.check_output("nft delete table inet t")
        w1.check_output("hostname w1; rm -r /etc/kubernetes /var/tmp/late")
    expected = {"host-port", "host-name", "host-remains", "host-clock"}
    expected |= set() if cp1.file("/sys/fs/cgroup/cgroup.controllers").exists else {"host-cgroup"}
    assert set(re.findall(r"error\[([\w-]+)\]", run.text)) == expected, str(run)
    assert "w1 cannot reach kube-apiserver on cp1, at 192.0.2.11 port 6443" in run.text
    assert not cp1.socket("tcp://6443").is_listening


@pytest.mark.long
def test_the_same_nat_address_on_every_host_is_refused(play, node):
    route = "ip route add 203.0.113.0/24 dev lo src 10.0.2.15"
    for name in NODES:
        node(name).check_output(f"ip addr add 10.0.2.15/32 dev lo; {route}")
    try:
        run = play("site")
    finally:
        for name in NODES:
            node(name).check_output("ip addr del 10.0.2.15/32 dev lo")
    assert not run.ok
    assert "cp1 and w1 have the same node address, 10.0.2.15" in run.text


@pytest.mark.long
def test_a_repository_with_another_signature_is_refused_and_leaves_apt_as_it_was(play, node):
    write(
        WEB / "other.key",
        node("cp1").check_output("cat /etc/apt/trusted.gpg.d/debian-archive-trixie-stable.asc"),
    )
    run = play("site", "--limit=cp1", lockstep_package_key="http://192.0.2.1/other.key")
    assert "apt refuses the signature of http://192.0.2.1/core:/stable:/v1.32/deb/" in run.text, (
        str(run)
    )
    assert node("cp1").file("/etc/apt/sources.list.d").listdir() == []
    assert not node("cp1").exists("kubeadm")


@pytest.mark.long
def test_a_kubeadm_before_1_32_gets_the_conntrack_that_it_insists_on(play, node, tmp_path):
    def complaints():
        return re.findall(
            r"ERROR FileExisting-(\w+)",
            w1.run("kubeadm init --kubernetes-version=1.31.4 --dry-run").stderr,
        )

    w1, playbook = node("w1"), tmp_path / "packages.yml"
    playbook.write_text("[{hosts: w1, become: true, roles: [lockstep.kubeadm.packages]}]")
    control.serve("1.31.4")
    assert not w1.exists("conntrack")
    try:
        run = play(playbook, lockstep_kubernetes_version="1.31.4")
        assert run.ok, str(run)
        assert complaints() == []
        w1.check_output("dpkg --remove conntrack")
        assert complaints() == ["conntrack"]
    finally:
        control.replace(["w1"])


@pytest.mark.long
def test_apt_is_waited_for_and_a_failed_init_names_its_cause(play, node):
    cp1 = node("cp1")
    hold = "import fcntl, time; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(20)"
    cp1.check_output("systemd-run python3 -c %s", hold)
    cp1.check_output(USERS_OWN)
    run = play(
        "site",
        "--limit=cp1",
        # Only the kubelet knows what such a value stands for, so neither lint nor the rehearsal judges it.
        lockstep_extra_args={"kube-apiserver": {"event-ttl": "$(SOON)"}},
    )
    assert "kube-apiserver keeps exiting" in run.text, str(run)
    assert re.search(
        r'kube-apiserver: Error: invalid argument "\$\(SOON\)" for "--event-ttl"', run.text
    ), str(run)
    assert cp1.check_output(
        "find /etc/kubernetes/pki /etc/kubernetes/manifests /var/lib/etcd -type f; true"
    ) == ("/etc/kubernetes/pki/users-own.txt")


def test_settings_that_only_the_binaries_refuse_stop_the_run_before_kubeadm_init(play, node):
    """Lint knows no CEL functions, and is told to pass the other values."""
    cp1 = node("cp1")
    issuer = {"url": "https://id.example.test", "audiences": ["kubernetes"]}
    authentication = {
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "AuthenticationConfiguration",
        "jwt": [
            {"issuer": issuer, "claimMappings": {"username": {"expression": "lowered(claims.sub)"}}}
        ],
    }
    scheduler = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "profiles": [{"plugins": {"filter": {"enabled": [{"name": "NoSuchPlugin"}]}}}],
    }
    run = play(
        "site",
        "--limit=cp1",
        lockstep_extra_args={
            "kube-apiserver": {"authentication-config": {"content": authentication}},
            "kube-scheduler": {"config": {"content": scheduler}},
            "kube-controller-manager": {"concurrent-job-syncs": 0},
            "etcd": {"election-timeout": 200},
            "kubelet": {"max-pods": -1},
        },
        lockstep_allow=["value-invalid", "value-conflict"],
    )
    assert not run.ok
    for component, cause in (
        ("kube-apiserver", "undeclared reference to 'lowered'"),
        ("kube-scheduler", "NoSuchPlugin"),
        ("kube-controller-manager", "concurrent-job-syncs"),
        ("etcd", "election-timeout"),
        ("kubelet", "maxPods"),
    ):
        assert re.search(f"{component} refuses the new settings: .*{cause}", run.text), str(run)
    assert "kube-proxy's binary cannot be run" not in run.text
    assert "kubeadm init has not run" in run.text
    assert not cp1.file("/var/lib/lockstep/node.json").exists
    assert not cp1.file("/etc/kubernetes/pki/ca.key").exists
    assert "/run/lockstep/images" not in cp1.file("/proc/mounts").content_string
    assert "/run/lockstep" not in cp1.check_output("ctr -n k8s.io snapshots list")


def test_a_killed_init_is_left_for_the_next_run(play, node, kill):
    """The scenario's converge is that run."""
    cp1 = node("cp1")
    cp1.check_output(USERS_OWN)
    running = play("site", "--limit=cp1", wait=False)
    kill(running, cp1, once="/var/lib/etcd/member/wal")
    assert '"joined": false' in cp1.file("/var/lib/lockstep/node.json").content_string
