"""Three kinds of host in one cluster, each with umask 077 and a /tmp that runs nothing. In order."""

import json
import re
from pathlib import Path

import yaml
from lab import control
from lab.home import WEB, wait_for, write

NODES = RESOLVED, BOOKWORM, DNF = "cp1-resolved", "w1-bookworm", "w2-dnf"
BEHIND_RESOLVED, CONFIG = "/run/systemd/resolve/resolv.conf", "/var/lib/kubelet/config.yaml"
PACKAGES = Path(__file__).parents[1] / "packages.yml"
OTHER_KEY = Path(__file__).parents[3] / "tests/cases/keys/other.asc"
LATER = {"lockstep_kubernetes_version": "1.33.4"}
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"
QUERY = "rpm -q --qf '%{VERSION} ' kubeadm kubelet kubectl"


def resolvers(kubectl):
    """As each running kubelet has it."""
    texts = (kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/configz") for name in NODES)
    return [json.loads(text)["kubeletconfig"]["resolvConf"] for text in texts]


def test_the_hosts_are_what_they_claim(node):
    assert 'VERSION_ID="12"' in node(BOOKWORM).file("/etc/os-release").content_string
    assert " 2." in node(RESOLVED).check_output("containerd --version")
    assert node(RESOLVED).service("systemd-resolved").is_running
    assert not node(DNF).exists("apt-get")
    for name in NODES:
        assert node(name).check_output("umask") == "0077"
        assert "noexec" in node(name).check_output("findmnt -no OPTIONS /tmp")


def test_dnf_installs_nothing_that_it_cannot_read_or_verify(play, node):
    run = play(PACKAGES, "--check", "--diff")
    assert (run.ok, run.changed, "ss#word" in run.text) == (True, 1, False), str(run)

    write(WEB / "other.asc", OTHER_KEY.read_text())
    key = {"lockstep_package_key": "http://192.0.2.1/other.asc"}
    run = play(PACKAGES, lockstep_package_repository="http://192.0.2.1/absent/", **key)
    assert "dnf cannot read http://192.0.2.1/absent/" in run.text, str(run)
    assert node(DNF).file("/etc/yum.repos.d").listdir() == ["base.repo"]

    run = play(PACKAGES, lockstep_kubernetes_version="1.32.4")
    assert "has no kubeadm 1.32.4. It has: 1.32.3, 1.32.99" in run.text, str(run)

    # The lab signs all with one key, which dnf would take from the other repository.
    node(DNF).check_output("rpm -e --allmatches gpg-pubkey; touch /usr/local/bin/containerd")
    node(DNF).check_output("chmod +x /usr/local/bin/containerd")
    run = play(PACKAGES, **key)
    node(DNF).check_output("rm /usr/local/bin/containerd")
    assert "rpm refuses a package's signature" in run.text, str(run)
    assert not node(DNF).exists("kubeadm")


def test_firewalld_is_warned_of_until_the_fix_has_run(plan, node):
    def fixes():
        return [f["fix"] for f in plan()["findings"] if f["code"] == "host-firewall"]

    node(DNF).check_output("systemctl start firewalld && firewall-cmd --state")
    (fix,) = fixes()
    assert "--add-port=10250/tcp" in fix
    node(DNF).check_output(re.fullmatch("run `(.*)`", fix)[1])
    assert fixes() == []


def test_they_become_one_cluster_that_passes_the_pod_checks(play, node, kubectl):
    run = play("site", "-v")
    assert (run.ok, run.warnings, "ss#word" in run.text) == (True, set(), False), str(run)
    assert "reach a pod on another node, a Service and DNS" in run.text
    assert resolvers(kubectl) == [BEHIND_RESOLVED, "/etc/resolv.conf", "/etc/resolv.conf"]
    for found in kubectl("get", "nodes", "-ojson")["items"]:
        announced = found["metadata"]["annotations"]["flannel.alpha.coreos.com/public-ip"]
        assert announced == found["status"]["addresses"][0]["address"]

    # CoreDNS starts before the workers have joined, so they have its image from the pull during init.
    for name in (BOOKWORM, DNF):
        assert "/coredns:" in node(name).check_output("ctr -n k8s.io images list -q")

    node(DNF).check_output("dnf -y upgrade")
    assert node(DNF).check_output("sh -c %s", QUERY).split() == ["1.32.3"] * 3
    secret = node(DNF).check_output("grep -rl 'ss#wor[d]' /etc /var/log | xargs stat -c %a")
    assert secret == "600"


def test_it_has_converged(play, checks):
    run = play("site", "--diff")
    assert (run.ok, run.changed, run.warnings) == (True, 0, set()), str(run)
    run = checks()
    assert run.ok, str(run)


def test_a_gate_in_sysconfig_is_found(plan, node):
    node(DNF).check_output(
        "echo KUBELET_EXTRA_ARGS=--feature-gates=ImageVolume=false > /etc/sysconfig/kubelet"
    )
    found = plan(lockstep_feature_gates={"ImageVolume": True})["findings"]
    node(DNF).check_output("echo KUBELET_EXTRA_ARGS= > /etc/sysconfig/kubelet")
    assert ("drift", "/etc/sysconfig/kubelet") in {(f["code"], f["file"]) for f in found}


def test_a_resolver_that_is_missing_is_mended_and_one_set_by_hand_stays(play, node, kubectl):
    # The first as a join with no patch leaves it.
    node(BOOKWORM).check_output("rm /etc/kubernetes/patches/*")
    node(DNF).check_output("cp /etc/resolv.conf /etc/pods.conf")
    for name, path in ((BOOKWORM, BEHIND_RESOLVED), (DNF, "/etc/pods.conf")):
        node(name).check_output(
            f"sed -i 's#^resolvConf:.*#resolvConf: {path}#' {CONFIG}; systemctl restart kubelet"
        )
    wait_for(
        lambda: all(node(n).socket("tcp://10250").is_listening for n in NODES), "the kubelets", 30
    )

    more = {"all": {"hosts": {DNF: {"lockstep_kubelet_configuration__own": {"maxPods": 50}}}}}
    run = play("site", more=more)
    assert (run.ok, run.warnings) == (True, set()), str(run)
    assert yaml.safe_load(node(DNF).file(CONFIG).content)["maxPods"] == 50
    assert resolvers(kubectl) == [BEHIND_RESOLVED, "/etc/resolv.conf", "/etc/pods.conf"]
    assert play("site").ok


def test_an_upgrade_that_is_killed_in_the_control_plane_is_finished(play, node, cut_off, versions):
    control.serve("1.33.4")
    host = node(RESOLVED)
    running = play("upgrade", f"--limit={RESOLVED}", wait=False, **LATER)
    wait_for(lambda: "v1.33.4" in host.run(f"cat {API_SERVER}").stdout, "the new manifest", 300)
    cut_off(running, host)

    run = play("upgrade", f"--limit={RESOLVED}", **LATER)
    assert run.ok, str(run)
    assert f"still to be upgraded: {BOOKWORM} (1.32.3) and {DNF} (1.32.3)" in run.text
    assert set(versions(RESOLVED).values()) == {"1.33.4"}


def test_a_kubelet_that_will_not_start_gets_its_rpms_back(play, node):
    guard = "/etc/systemd/system/kubelet.service.d/guard.conf"
    unit = "[Service]\nExecStartPre=/bin/sh -c 'kubelet --version | grep -q 1.32'\n"
    node(DNF).check_output(
        f"mkdir -p $(dirname {guard}); printf %s > {guard}; systemctl daemon-reload", unit
    )
    run = play("upgrade", **LATER)
    node(DNF).check_output(f"rm {guard}; systemctl daemon-reload")
    assert f"{DNF}: rolled back" in run.text, str(run)
    assert node(DNF).check_output("sh -c %s", QUERY).split() == ["1.32.3"] * 3
    assert "/v1.32/rpm/" in node(DNF).check_output("cat /etc/yum.repos.d/*")


def test_it_is_upgraded(play, node, kubectl, versions):
    run = play("upgrade", **LATER)
    assert run.ok, str(run)
    assert "reach a pod on another node, a Service and DNS" in run.text
    assert set(versions(*NODES).values()) == {"1.33.4"}
    assert resolvers(kubectl) == [BEHIND_RESOLVED, "/etc/resolv.conf", "/etc/pods.conf"]
    assert "/v1.33/rpm/" in node(DNF).check_output("cat /etc/yum.repos.d/*; dnf -y upgrade")
    # Hardening has changed the mode of kubeadm's drop-in.
    assert (
        node(DNF).check_output("sh -c %s", QUERY + "; rpm -V --nomode kubeadm kubectl").split()
        == ["1.33.4"] * 3
    )
    assert node(RESOLVED).run("ls /var/lib/lockstep/snapshots/*-before-1.33.4.db").succeeded
    pods = kubectl("-nkube-system", "get", "pods", "-lk8s-app=kube-dns", "-ojson")["items"]
    ready = [pod for pod in pods if pod["status"]["containerStatuses"][0]["ready"]]
    images = [pod["spec"]["containers"][0]["image"] for pod in ready]
    assert [image.rpartition(":")[2] for image in images] == ["v1.12.0"] * 2
    run = play("site", "--diff", **LATER)
    assert (run.ok, run.changed, run.warnings) == (True, 0, set()), str(run)


def test_the_upgrade_has_kept_the_hardening(play, tmp_path):
    run = play("audit", lockstep_audit_reports=[f"{tmp_path}/audit.json"], **LATER)
    assert run.ok, str(run)
    checks = json.loads((tmp_path / "audit.json").read_text())["hardening"]
    assert len(checks) > 40
    assert [check for check in checks if check["result"] != "pass"] == []
