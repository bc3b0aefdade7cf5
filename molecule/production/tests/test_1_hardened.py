"""A hardened cluster comes up from the inventory alone, changes and grows."""

import json

import pytest
from lab import control, registry
from lab.home import RUNNING, run, wait_for

NODES, NEW = ("cp1", "cp2", "cp3", "w1"), "w2-resolved"
PRIVATE = {"image": f"{registry.ADDRESS}/private/busybox:1", "imagePullPolicy": "Always"}


def releases():
    options = ("--kubeconfig", RUNNING / "admin.conf", "-nlab-network", "-ojson")
    return [
        (r["name"], r["revision"], r["status"]) for r in json.loads(run("helm", "list", *options))
    ]


def test_it_comes_up_with_its_network_from_a_chart(site, converged, kubectl, node):
    done = site("--diff")
    assert "pods on" in done.text, str(done)
    assert "w0rd" not in done.text
    assert kubectl("get", "nodes", "--no-headers").count(" Ready ") == 4
    converged()
    assert releases() == [("network", "1", "deployed")]
    for name in NODES[:3]:
        assert set(node(name).check_output("stat -c %a /etc/kubernetes/lockstep/*").split()) == {
            "600"
        }
        assert node(name).file("/var/log/kubernetes/audit/audit.log").contains('"level":"Metadata"')


def test_it_takes_a_charts_value_and_a_new_node(site, kubectl):
    control.add([NEW])
    site(workers={NEW: {"ansible_host": f"lab-{NEW}"}}, note="second")
    assert kubectl("get", "nodes", "--no-headers").count(" Ready ") == 5
    assert kubectl("-nlab-network", "get", "configmap/note", "-ojsonpath={.data.note}") == "second"


@pytest.mark.parametrize("name", ["w1", NEW], ids=["containerd 1", "containerd 2"])
def test_an_image_comes_from_a_registry_with_its_own_ca_and_a_login(name, pod, kubectl, node):
    pod(f"private-{name}", name, "echo pulled; exec busybox sleep 600", **PRIVATE)
    # The API server verifies the kubelet that it has this from.
    assert kubectl("logs", f"private-{name}") == "pulled\n"
    kubectl("delete", "pod", f"private-{name}", "--now", "--wait=false")
    assert node(name).file("/etc/containerd/config.toml").mode == 0o600
    assert "authorized request" in (RUNNING / "registry.log").read_text()


def test_a_setting_of_containerd_is_in_force_until_it_is_dropped(site, node):
    assert node("w1").socket("tcp://127.0.0.1:1338").is_listening
    own = {"ansible_host": "lab-w1", "lockstep_containerd_configuration": {}}
    done = site("--limit=w1", "--diff", workers={"w1": own})
    assert not node("w1").socket("tcp://127.0.0.1:1338").is_listening
    assert (node("w1").file("/etc/containerd/config.toml").mode, "w0rd" in done.text) == (
        0o600,
        False,
    )


def test_it_passes_the_audit(audit, node):
    report = audit()
    assert report["found"] == set()
    assert len(report["hardening"]) > 60
    assert {check["result"] for check in report["hardening"]} == {"pass"}
    assert node("cp2").check_output("stat -c %U:%G /var/lib/etcd") == "etcd:etcd"
    assert node("w1").file("/var/lib/kubelet/config.yaml").mode == 0o600


def test_a_loose_file_and_a_waiting_kubelet_are_found_and_mended(audit, site, node, kubectl):
    renewal = "rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet"
    node("w1").check_output(f"chmod 644 /var/lib/kubelet/config.yaml; {renewal}")
    wait_for(lambda: "Pending" in kubectl("get", "csr"), "the kubelet's request", 60)
    assert audit()["found"] >= {("cis", "4.1.9", "w1"), ("certificate-pending", "w1", "w1")}
    site()
    assert node("w1").file("/var/lib/kubelet/config.yaml").mode == 0o600
    assert kubectl("get", "--raw", "/api/v1/nodes/w1/proxy/healthz") == "ok"


def test_a_ca_by_hand_in_hosts_toml_is_not_erased(node, play):
    path = "/etc/containerd/certs.d/lab.test/hosts.toml"
    node("w1").check_output("echo %s >> %s", 'ca = "/etc/ssl/own.pem"', path)
    mirrors = {"registry.k8s.io": ["http://192.0.2.1"], "lab.test": ["http://192.0.2.1:80"]}
    done = play("site", "--limit=w1", lockstep_registry_mirrors=mirrors)
    kept = node("w1").file(path).contains("own.pem")
    node("w1").check_output("sed -i /own.pem/d %s", path)
    assert (done.ok, kept, "error[hand-edit]" in done.text) == (False, True, True), str(done)
