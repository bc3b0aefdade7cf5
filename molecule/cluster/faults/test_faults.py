"""What once gave a wrong ok, a false report or no way out. Each test leaves the cluster as it was."""

import contextlib
import json
import re
import subprocess

import pytest
import webhook
from lab.home import wait_for

NODES = ("cp1", "w1")
API, MANIFESTS = "kube-apiserver", "/etc/kubernetes/manifests"
MANAGER = "kube-controller-manager"
KUBELET = {"evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"}, "imageGCHighThresholdPercent": 100}  # fmt: skip
PROXY = {"mode": "nftables", "conntrack": {"maxPerCore": 0}}
MASQUERADE = {"lockstep_kube_proxy_configuration": PROXY | {"nftables": {"masqueradeAll": True}}}


@pytest.fixture
def site(play):
    return lambda *options, **variables: play(
        "site", *options, lockstep_settle_seconds=1, **variables
    )


def restarts(plan):
    return [(step["hosts"], step["restarts"]) for step in plan["steps"] if step["restarts"]]


@pytest.mark.long
def test_a_process_that_is_behind_its_right_file_is_planned_and_restarted(
    site, plan, node, kubectl, fetch, tmp_path
):
    def running():
        kubelet = json.loads(kubectl("get", "--raw", "/api/v1/nodes/w1/proxy/configz"))
        proxies = (json.loads(fetch(name, "http://127.0.0.1:10249/configz")) for name in NODES)
        masquerading = {
            proxy["kubeproxy.config.k8s.io"]["Linux"]["MasqueradeAll"] for proxy in proxies
        }
        return kubelet["kubeletconfig"]["maxPods"], masquerading

    idle = plan("--exit-code")
    assert (idle["pending"], idle["steps"], idle["exit"]) == (False, [], 0)
    assert ("end-of-life", "1.32") in {(f["code"], f["subject"]) for f in idle["findings"]}
    node("w1").check_output("echo 'maxPods: 50' >> /var/lib/kubelet/config.yaml")
    text = kubectl("-nkube-system", "get", "configmap/kube-proxy", "-oyaml")
    kubectl("replace", "-f-", stdin=re.sub(r"(nftables:\s+masqueradeAll:) false", r"\1 true", text))
    assert running() == (110, {False})

    (tmp_path / "w1.json").write_text(json.dumps({"all": {"hosts": {"w1": {"lockstep_kubelet_configuration": KUBELET | {"maxPods": 50}}}}}))  # fmt: skip
    own, saved = ("-i", tmp_path / "w1.json"), tmp_path / "plan.json"
    planned = plan(*own, "--exit-code", **MASQUERADE)
    assert (restarts(planned), planned["exit"]) == ([(["cp1"], ["kube-proxy"]), (["w1"], ["kubelet", "kube-proxy"])], 1)  # fmt: skip
    assert {"component": "kubelet", "setting": "maxPods", "before": "110", "after": "50"} in planned["steps"][-1]["changes"]  # fmt: skip
    saved.write_text(json.dumps(planned))

    run = site(*own, lockstep_expect_plan=str(saved), lockstep_sysctls__more={"net.ipv4.tcp_fin_timeout": 31}, **MASQUERADE)  # fmt: skip
    assert (run.ok, run.text.count("error[plan-changed]"), "tcp_fin_timeout" in run.text) == (False, 1, True), str(run)  # fmt: skip
    assert running() == (110, {False})

    run = site(*own, lockstep_expect_plan=str(saved), **MASQUERADE)
    assert run.ok, str(run)
    assert running() == (50, {True})
    ending = run.text[run.text.index("Done:") :].partition("\n\nTASK")[0]
    for part in ("Restart kube-proxy and kubelet on cp1 and w1", "https://192.0.2.11:6443", "admin.conf", "cp1 and w1: Ready", "10 processes"):  # fmt: skip
        assert part in ending


@contextlib.contextmanager
def webhook_down(kubectl):
    closed = webhook.configuration(
        "closed", {"url": "https://127.0.0.1:1/"}, failurePolicy="Fail", objectSelector={}
    )
    kubectl("create", "-f-", stdin=json.dumps(closed))
    try:
        yield
    finally:
        kubectl("delete", "-f-", stdin=json.dumps(closed))


@pytest.mark.long
def test_a_webhook_that_would_refuse_kube_proxy_is_named_and_no_rollback_is_claimed(
    site, plan, kubectl, started
):
    """The change is the way back from the test before."""
    before = started(*NODES)
    with webhook_down(kubectl):
        run = site()
        assert re.search(
            r"error\[pod-refused\]\s+kube-proxy must restart.*closed\.example\.com", run.text
        ), str(run)
        assert started(*NODES) == before

        run = site(lockstep_allow=["pod-refused"], lockstep_timeout=10)
        assert "cp1: rolled back, and not well (kube-proxy)" in run.text, str(run)
        assert "w1: unchanged" in run.text
        missing = plan(**MASQUERADE)
        assert ("pod-refused", "error") in {(f["code"], f["severity"]) for f in missing["findings"]}
        assert started("w1") == {key: tick for key, tick in before.items() if key[0] == "w1"}
    # The DaemonSet's controller would otherwise wait out its back-off.
    kubectl("-nkube-system", "annotate", "daemonset/kube-proxy", "tried=again")
    run = site()
    assert run.ok, str(run)


@pytest.mark.long
def test_where_no_pod_may_be_made_the_network_is_untried_and_a_warning_says_why(site, kubectl):
    kubectl("annotate", "node/w1", "lockstep.kubeadm/network-unproved=true")
    with webhook_down(kubectl):
        run = site()
    assert run.ok, str(run)
    assert re.search(r"warning\[pod-network\] on w1\s+.*closed\.example\.com", run.text), str(run)
    assert "pods on w1 reach" not in run.text
    run = site()
    assert (run.ok, "pods on w1 reach" in run.text) == (True, True), str(run)


@pytest.mark.long
@pytest.mark.parametrize(
    ("namespace", "kind", "name"),
    [("kube-system", "deployment", "coredns"), ("lab-network", "daemonset", "network")],
)
def test_ready_nodes_are_not_ok_while_dns_or_the_plugin_does_not_run(
    site, kubectl, namespace, kind, name
):
    def restart_with(init_containers):
        patch = {"spec": {"template": {"spec": {"initContainers": init_containers}}}}
        kubectl("-n", namespace, "patch", kind, name, "--type=merge", "-p", json.dumps(patch))
        label = "k8s-app=kube-dns" if name == "coredns" else "app=network"
        kubectl("-n", namespace, "delete", "pods", "-l", label, "--grace-period=1")
        if name == "coredns":  # A rolling update would keep a pod of the old template.
            kubectl("-n", namespace, "delete", "replicasets", "-l", label, "--cascade=foreground")

    restart_with([{"name": "stuck", "image": "lab.test/absent:1"}])
    try:
        run = site(lockstep_timeout=15)
        assert not run.ok
        assert re.search(rf"{namespace}/{name} does not run: .*absent", run.text), str(run)
        run = site(lockstep_allow=[f"pod-network:{namespace}/{name}"])
        assert run.ok, str(run)
    finally:
        restart_with(None)
    kubectl("-n", namespace, "rollout", "status", kind, name, "--timeout=120s")


@pytest.mark.long
def test_with_a_full_disk_a_node_rolls_back_and_says_why(site, play, node):
    cp1, manifest = node("cp1"), f"{MANIFESTS}/{MANAGER}.yaml"
    before = cp1.check_output(f"cat {manifest} /var/lib/lockstep/node.json")
    cp1.check_output(
        "cp -a /var/lib/lockstep /root/state && mount -t tmpfs -o size=64m small /var/lib/lockstep"
        " && cp -a /root/state/node.json /var/lib/lockstep/"
    )
    try:
        running = site(
            wait=False,
            lockstep_extra_args={MANAGER: {"client-ca-file": "/etc/kubernetes/pki/absent.crt"}},
            lockstep_allow=["file-missing"],
        )
        wait_for(
            lambda: "absent" in cp1.file(manifest).content_string or running.poll(),
            "the job",
            120,
        )
        cp1.run("cat /dev/zero > /var/lib/lockstep/filler")
        text = running.communicate()[0].decode()
        assert f"cp1: rolled back ({MANAGER})" in text, text[-3000:]
        assert f"{MANAGER} keeps exiting" in text
        assert cp1.check_output(f"cat {manifest} /var/lib/lockstep/node.json") == before
        assert "absent" not in cp1.check_output("pgrep -af ^%s", MANAGER)
    finally:
        cp1.check_output("umount /var/lib/lockstep; rm -r /root/state")


@pytest.mark.long
def test_with_an_external_ca_a_node_with_no_super_admin_has_nothing_to_change(site, node):
    cp1, aside = node("cp1"), "/etc/kubernetes/pki/ca.key /etc/kubernetes/super-admin.conf"
    generate = (
        "kubeadm init phase control-plane controller-manager --config /etc/kubernetes/kubeadm.yaml"
    )
    manifest = f"{MANIFESTS}/{MANAGER}.yaml"
    cp1.check_output(f"mkdir /root/aside && cp -a {aside} {manifest} /root/aside")
    try:
        cp1.check_output(
            f"cd /etc/kubernetes && rm pki/ca.key && {generate} && rm super-admin.conf"
        )
        signing = f"{MANAGER} .*--cluster-signing-key-file= "
        wait_for(lambda: cp1.run("pgrep -f %s", f"^{signing}").rc == 0, "its restart", 90)
        cp1.check_output("rm /var/cache/lockstep/survey.json")
        run = site()
        assert (run.ok, "Restart" in run.text, run.warnings) == (True, False, set()), str(run)
    finally:
        cp1.check_output(
            "cd /root/aside && cp -a ca.key /etc/kubernetes/pki && cp -a *.conf /etc/kubernetes"
            f" && cp -a {MANAGER}.yaml {manifest} && rm -rf /root/aside /var/cache/lockstep"
        )
    wait_for(lambda: cp1.run("pgrep -f %s", f"^{MANAGER} .*/ca.key").rc == 0, "its restart", 90)
    run = site()
    assert run.ok, str(run)


def test_no_vaulted_value_and_no_environment_value_is_in_the_plan_or_the_diff(site, tmp_path):
    (tmp_path / "password").write_text("password")
    vault = ("--vault-password-file", tmp_path / "password")
    secret = subprocess.check_output(["ansible-vault", "encrypt_string", *vault, "--name=mine", "tiger-lily"], text=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)  # fmt: skip
    (tmp_path / "vars.yml").write_text(
        f"{secret}\n"
        "lockstep_extra_args: {kube-scheduler: {leader-elect-resource-name: 'x-{{ mine }}'}}\n"
        "lockstep_cluster_configuration: {scheduler: {extraEnvs: [{name: API_KEY, value: wolf-bane}]}}\n"
    )
    run = site("--check", "--diff", "-v", *vault, "-e", f"@{tmp_path}/vars.yml", lockstep_plan_file=str(tmp_path / "plan.json"))  # fmt: skip
    assert run.ok, str(run)
    for text in (run.text, (tmp_path / "plan.json").read_text()):
        assert ("API_KEY" in text, "leader-elect-resource-name" in text) == (True, True)
        assert ("tiger-lily" in text, "wolf-bane" in text) == (False, False)
