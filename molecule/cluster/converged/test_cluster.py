"""The running system, read without Lockstep's own code."""

import json
import re
from collections import Counter

import pytest
from lab.home import RUNNING, wait_for

NODES = ("cp1", "w1")
GATE = "InPlacePodVerticalScaling"


def test_both_nodes_are_ready_with_their_labels(kubectl):
    nodes = {item["metadata"]["name"]: item for item in kubectl("get", "nodes", "-ojson")["items"]}
    assert set(nodes) == set(NODES)
    for name, item in nodes.items():
        assert {c["type"]: c["status"] for c in item["status"]["conditions"]}["Ready"] == "True"
        assert item["metadata"]["labels"]["example.com/rack"] == f"{name}-rack"
        assert not item["spec"].get("taints")


def test_the_shipped_checks_pass(checks):
    run = checks()
    assert run.ok, str(run)
    assert run.text.count("test_cluster_gates_running") == 7


def test_a_pod_reaches_a_service_on_the_other_node(kubectl, pod):
    pod(
        "web",
        "cp1",
        "busybox mkdir /w; echo hello > /w/index.html; exec busybox httpd -f -p 8080 -h /w",
    )
    pod("client", "w1", "exec busybox sleep 9999")
    kubectl("expose", "pod/web", "--port=80", "--target-port=8080")
    address = kubectl("get", "service/web", "-ojson")["spec"]["clusterIP"]
    fetch = f"for i in $(busybox seq 20); do busybox wget -T 2 -qO- http://{address} && break; busybox sleep 1; done"
    assert kubectl("exec", "client", "--", "busybox", "sh", "-c", fetch) == "hello\n"


@pytest.mark.parametrize("name", NODES)
def test_sysctls_are_live_and_systemd_would_set_them_again(node, name):
    wanted = {
        "net.core.somaxconn": 8192,
        "net.ipv4.tcp_keepalive_time": 600,
        "net.bridge.bridge-nf-call-iptables": 1,
    }
    host = node(name)
    assert host.sysctl("net.ipv4.ip_forward") == 1
    assert {key: host.sysctl(key) for key in wanted} == wanted
    # A new network namespace begins with the kernel's defaults, as after a boot.
    keys = [*wanted, "net.ipv4.ip_forward"]
    boot = f"sysctl -qw net.ipv4.ip_forward=0; /usr/lib/systemd/systemd-sysctl --prefix=/net; sh /etc/lockstep/kernel.sh early; sysctl -n {' '.join(keys)}"
    assert host.check_output("unshare --net sh -c %s", boot).split() == ["8192", "600", "1", "1"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("cp1", "/metrics"),
        ("cp1", "https://127.0.0.1:10257/metrics"),
        ("cp1", "https://127.0.0.1:10259/metrics"),
        *((name, f"/api/v1/nodes/{name}/proxy/metrics") for name in NODES),
        *((name, "http://127.0.0.1:10249/metrics") for name in NODES),
    ],
)
def test_every_component_runs_with_the_gate_and_no_other(kubectl, fetch, name, source):
    metrics = kubectl("get", "--raw", source) if source.startswith("/") else fetch(name, source)
    assert f'kubernetes_feature_enabled{{name="{GATE}",stage="ALPHA"}} 1' in metrics
    assert 'kubernetes_feature_enabled{name="ImageVolume",stage="ALPHA"} 0' in metrics


def test_a_running_pod_gets_a_new_cpu_limit_without_a_restart(kubectl, pod):
    def limit(cpu):
        return {"resources": {"limits": {"cpu": cpu}}}

    def quota():
        read = "cd /sys/fs/cgroup; busybox cat cpu.max cpu/cpu.cfs_quota_us cpu,*/cpu.cfs_quota_us 2>&-; true"
        return int(kubectl("exec", "sized", "--", "busybox", "sh", "-c", read).split()[0])

    def container():
        status = kubectl("get", "pod/sized", "-ojson")["status"]["containerStatuses"][0]
        return status["containerID"], status["restartCount"]

    pod("sized", "w1", "exec busybox sleep 9999", **limit("100m"))
    before = container()
    assert quota() == 10000
    patch = {"spec": {"containers": [{"name": "sized", **limit("250m")}]}}
    kubectl("patch", "pod/sized", "--subresource=resize", "-p", json.dumps(patch))
    wait_for(lambda: quota() == 25000, "the new quota", 120)
    assert container() == before
    assert before[1] == 0


@pytest.mark.parametrize("name", NODES)
def test_packages_are_pinned_and_containerd_keeps_the_users_settings(node, name):
    host = node(name)
    assert host.check_output("apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]
    assert host.package("kubelet").version == "1.32.3-1.1"
    assert host.service("kubelet").is_enabled
    assert (
        "# The lab's host may withhold" in host.file("/etc/containerd/config.toml").content_string
    )
    dump = host.check_output("containerd config dump")
    for setting in (
        "SystemdCgroup = true",
        "restrict_oom_score_adj = true",
        'bin_dir = "/opt/cni/bin"',
        "/pause:3.10",
    ):
        assert setting in dump


def test_the_killed_inits_data_was_kept_and_the_users_own_file_restored(node):
    assert node("cp1").check_output("ls -d /var/lib/lockstep/unfinished-*/etcd/member/wal")
    assert node("cp1").file("/etc/kubernetes/pki/users-own.txt").content_string == "mine\n"


def test_no_secret_is_left_behind(kubectl, node):
    assert (RUNNING / "admin.conf").stat().st_mode & 0o777 == 0o600
    assert kubectl("get", "secrets", "-A", "-ojson")["items"] == []
    assert not node("w1").file("/etc/kubernetes/discovery.conf").exists


def test_a_converged_run_makes_at_most_12_module_executions_a_node(play):
    run = play("site", "-vvv")
    assert run.ok
    assert run.changed == 0
    executions = Counter(re.findall(r"<(lab-\w+)> SSH: EXEC .*BECOME-SUCCESS", run.text))
    assert sum(executions.values()) == run.text.count("Using module file")
    assert set(executions) == {"lab-cp1", "lab-w1"}
    print(dict(executions))
    assert max(executions.values()) <= 12


def test_render_finds_the_same_name_and_address_as_site(play):
    run = play("render")
    assert run.ok, str(run)
    assert run.changed == 0


def test_what_cannot_change_in_place_is_refused_together(play, state):
    before = state(*NODES)
    run = play(
        "site",
        "--limit=w1",
        lockstep_pod_subnet="10.200.0.0/16",
        lockstep_kubernetes_version="1.32.99",
        lockstep_cluster_name="other",
    )
    assert not run.ok
    for subject in (
        "kubernetesVersion v1.32.3",
        "podSubnet 10.244.0.0/16",
        "clusterName kubernetes",
        "kubelet 1.32.3, not",
    ):
        assert subject in run.text, str(run)
    assert state(*NODES) == before


@pytest.mark.long
def test_a_gate_that_was_switched_off_by_hand_is_never_ok(play, node, checks):
    w1 = node("w1")
    w1.check_output(
        f"echo KUBELET_EXTRA_ARGS=--feature-gates={GATE}=false > /etc/default/kubelet; systemctl restart kubelet"
    )
    try:
        run = play("site", "--limit=w1")
        assert "1 failed" in checks("-k", "gates and kubelet").text
    finally:
        w1.check_output("rm /etc/default/kubelet; systemctl restart kubelet")
    assert not run.ok
    assert "/etc/default/kubelet:1: error[drift] on w1" in run.text, str(run)
