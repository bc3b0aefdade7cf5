"""An upgrade that meets faults, and goes in parts. These run in order."""

import json
import os
import re
import signal

import pytest
from lab.home import wait_for

pytestmark = pytest.mark.usefixtures("later_versions", "web", "probe")
CONTROL_PLANE, WORKERS = ("cp1", "cp2", "cp3"), ("w1", "w2")
NODES = (*CONTROL_PLANE, *WORKERS)
DROPPED, ADDED = "VolumeCapacityPriority", "EnvFiles"
NEXT = {"lockstep_kubernetes_version": "1.33.4", "lockstep_feature_gates": {}}
LAST = {
    "lockstep_kubernetes_version": "1.34.3",
    "lockstep_upgrade_via": ["1.33.4"],
    "lockstep_feature_gates": {ADDED: True},
}
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"
FILES = (
    "cat /etc/kubernetes/manifests/* /var/lib/kubelet/config.yaml /var/lib/kubelet/*.env "
    "/etc/kubernetes/kubelet.conf /var/lib/lockstep/node.json /etc/apt/sources.list.d/*; "
    "dpkg-query -W -f '${Package} ${Status} ${Version}\\n' 'kube*'"
)


@pytest.fixture
def nodes(kubectl):
    """Each node's version, and whether it takes pods."""

    def read():
        items = kubectl("get", "nodes", "-ojson")["items"]
        return {
            item["metadata"]["name"]: (
                item["status"]["nodeInfo"]["kubeletVersion"][1:],
                not item["spec"].get("unschedulable"),
            )
            for item in items
        }

    return read


def cut_off(running, host):
    """As a power cut would: the playbook, and the node's own job with its kubeadm."""
    os.killpg(running.pid, signal.SIGKILL)
    host.run("pkill -9 -x python3; pkill -9 -x kubeadm")
    running.communicate()
    journal = json.loads(host.file("/var/lib/lockstep/change/journal.json").content)
    assert journal["state"] == "applying"


def test_an_api_server_that_will_not_start_is_rolled_back(play, node, versions, configmaps):
    before = node("cp1").check_output(FILES), configmaps()
    flags = {
        "shutdown-watch-termination-grace-period": "2s",
        "token-auth-file": "/etc/kubernetes/pki/absent",
    }
    run = play(
        "upgrade",
        **NEXT,
        lockstep_extra_args={"kube-apiserver": flags},
        lockstep_allow=["file-missing"],
    )
    assert "absent: no such file" in run.text, str(run)
    assert "cp1: rolled back to 1.32.3" in run.text, str(run)
    assert (node("cp1").check_output(FILES), configmaps()) == before
    assert set(versions(*NODES).values()) == {"1.32.3"}


def test_a_run_that_is_killed_in_the_control_plane_is_finished(play, node, versions, nodes):
    cp2, limit = node("cp2"), "--limit=kube_control_plane"
    running = play("upgrade", limit, wait=False, **NEXT)
    wait_for(lambda: "v1.33.4" in cp2.run(f"cat {API_SERVER}").stdout, "cp2's turn", 500)
    cut_off(running, cp2)
    assert "v1.32.3" in node("cp3").file(API_SERVER).content_string

    run = play("upgrade", limit, **NEXT)
    assert run.ok, str(run)
    assert "1. Upgrade the control plane on cp3 to 1.33.4" in run.text
    assert "still to be upgraded: w1 (1.32.3) and w2 (1.32.3)" in run.text
    assert set(versions(*CONTROL_PLANE).values()) == {"1.33.4"}
    assert [nodes()[name] for name in WORKERS] == [("1.32.3", True)] * 2


def test_site_and_the_audit_say_what_remains(play):
    run = play("site", **NEXT)
    assert set(
        re.findall(r"error\[change-refused\] on (\w+)\s+The node has kubelet 1.32.3", run.text)
    ) == {*WORKERS}
    run = play("site", "--limit=kube_control_plane", **NEXT)
    assert (run.ok, run.changed) == (True, 0), str(run)
    run = play("audit", **NEXT)
    assert "kubelet is 1.32.3, and the API server is 1.33.4" in run.text, str(run)
    assert "lockstep.kubeadm.upgrade" in run.text


def test_a_kubelet_that_will_not_start_stops_the_roll(play, node, nodes, pod, kubectl):
    w1 = node("w1")
    w1.check_output(
        f"echo KUBELET_EXTRA_ARGS=--feature-gates={DROPPED}=true > /etc/default/kubelet"
    )
    before = w1.check_output(FILES)
    run = play("upgrade", **NEXT, lockstep_allow=[f"upgrade-blocked:{DROPPED}", f"drift:{DROPPED}"])
    assert f"unrecognized feature gate: {DROPPED}" in run.text, str(run)
    assert ("w1: rolled back to 1.32.3" in run.text, "w2: 1.32.3" in run.text) == (True, True), str(
        run
    )
    assert w1.check_output(FILES) == before
    assert [nodes()[name] for name in WORKERS] == [("1.32.3", True)] * 2
    pod("after", "w1", "trap exit TERM; busybox sleep 999 & wait")
    kubectl("delete", "pod/after")
    w1.check_output("rm /etc/default/kubelet")


def test_a_kubeadm_that_hangs_does_not_keep_the_kubelet_down(play, node, nodes):
    w1 = node("w1")
    before = w1.check_output(FILES)
    running = play("upgrade", "--limit=w1", wait=False, lockstep_timeout=30, **NEXT)
    hold = "until pkill -STOP -f '^kubeadm upgrade node'; do :; done"
    w1.check_output("timeout 240 sh -c %s", hold)
    output = running.communicate(timeout=240)[0].decode()
    assert "It did not end within 30 s" in output, output[-3000:]
    assert "w1: rolled back to 1.32.3" in output
    assert (w1.check_output(FILES), nodes()["w1"]) == (before, ("1.32.3", True))


def test_services_that_are_gone_stop_it_before_any_drain(play, node, nodes):
    chain = "type filter hook prerouting priority raw; iifname cni0 ip daddr 10.96.0.0/12 drop;"
    node("cp1").check_output("echo %s | nft -f -", f"table ip cut {{\n chain cut {{ {chain} }}\n}}")
    run = play("upgrade", "--limit=kube_control_plane", **LAST)
    node("cp1").check_output("nft delete table ip cut")
    assert "A pod here does not reach a Service" in run.text, str(run)
    assert [nodes()[name] for name in CONTROL_PLANE] == [("1.33.4", True)] * 3


def test_the_control_plane_goes_on_alone(play, versions, nodes, probe_of):
    service = probe_of(*(f"http://192.0.2.{number}:30080/" for number in range(11, 16)))
    run = play("upgrade", "--limit=kube_control_plane", **LAST)
    assert run.ok, str(run)
    assert [(when, said) for when, said in service.stop().items() if any(said)][:5] == []
    assert set(versions(*CONTROL_PLANE).values()) == {"1.34.3"}
    assert [nodes()[name] for name in WORKERS] == [("1.32.3", True)] * 2


def test_a_run_that_is_killed_among_the_workers_is_finished(
    play, node, nodes, versions, gate_values
):
    w1 = node("w1")
    running = play("upgrade", "--limit=w1,w2", wait=False, **LAST)
    wait_for(lambda: "v1.33.4" in w1.run("kubeadm version").stdout, "w1's turn", 300)
    cut_off(running, w1)
    assert [nodes()[name][1] for name in WORKERS] == [False, True]

    run = play("upgrade", "--limit=w1", **LAST)
    assert run.ok, str(run)
    assert nodes()["w1"] == ("1.34.3", True)
    assert set(versions("w1").values()) == {"1.34.3"}
    assert set(gate_values(ADDED, "w1").values()) == {True}
    assert "unrecognized feature gate: EnvFiles" not in w1.check_output(
        "journalctl -u kubelet -o cat"
    )


def test_with_present_it_asks_for_each_versions_binaries(play, node, nodes, gate_values):
    more = {"all": {"hosts": {"w2": {"lockstep_packages": "present"}}}}
    run = play("upgrade", more=more, **LAST)
    for version in ("1.33.4", "1.34.3"):
        assert f"put kubeadm and kubelet {version} in place on w2" in run.text, str(run)
        assert not run.ok
        for name in ("kubeadm", "kubelet"):
            url = (
                f"http://192.0.2.1/core:/stable:/v{version[:4]}/deb/{name}_{version}-1.1_amd64.deb"
            )
            node("w2").check_output(
                "python3 -c 'import sys, urllib.request as u; u.urlretrieve(sys.argv[1], \"/root/p.deb\")' %s; "
                f"dpkg-deb -x /root/p.deb /root/p; mv /root/p/usr/bin/{name} /usr/bin/",
                url,
            )
        run = play("upgrade", more=more, **LAST)
        assert nodes()["w2"] == (version, True), str(run)
    assert run.ok, str(run)
    assert set(gate_values(ADDED, *NODES).values()) == {True}
    run = play("site", "--diff", more=more, **LAST)
    assert (run.ok, run.changed) == (True, 0), str(run)
