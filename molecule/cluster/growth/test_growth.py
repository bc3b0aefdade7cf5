"""A third host joins with --limit, after a failed and a killed attempt. These run in order."""

import re
from ipaddress import ip_address, ip_network

import pytest
from lab import control


def with_w2(**variables):
    kubelet = {
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
    own = {
        "ansible_host": "lab-w2",
        "lockstep_kubelet_configuration": {**kubelet, "maxPods": 33},
        "lockstep_node_taints": ["dedicated=search:NoSchedule"],
        "lockstep_node_labels": {"node-role.kubernetes.io/search": ""},
        "lockstep_http_proxy": "http://user:hunter2@192.0.2.1:3128",
        "lockstep_no_proxy": ["192.0.2.1"],
    }
    return {"kube_node": {"hosts": {"w2": own | variables}}}


def test_a_name_that_a_node_outside_the_limit_has_is_refused(play):
    control.add(["w2"])
    run = play("site", "--limit=w2", more=with_w2(lockstep_node_name="w1"))
    assert "The cluster already has a node w1, at 192.0.2.12" in run.text, str(run)


@pytest.mark.long
def test_a_failed_join_names_the_kubelets_complaint(play, kubectl):
    run = play(
        "site",
        "--limit=w2",
        more=with_w2(lockstep_extra_args={"kubelet": {"max-open-files": "many"}}),
        lockstep_allow=["value-invalid"],
    )
    assert re.search(r"kubelet: .*invalid argument .*many.* for .*--max-open-files", run.text), str(
        run
    )
    assert kubectl("get", "secrets", "-A", "-ojson")["items"] == []


def test_a_killed_join_is_finished_by_the_next_run_and_shows_no_secret(
    play, node, kubectl, kill, taints
):
    w2 = node("w2")
    running = play("site", "--limit=w2", more=with_w2(), wait=False)
    assert "token" not in kill(running, w2, once="/var/lib/kubelet/config.yaml")

    run = play("site", "--limit=w2", "-vvv", "--diff", more=with_w2())
    assert run.ok, str(run)
    assert "take back an unfinished kubeadm join" in run.text
    assert "pods on w2 reach a pod on another node, a Service and DNS" in run.text
    logs = run.text + "".join(
        node(name).check_output("journalctl -o cat _COMM=python3 + _COMM=sudo")
        for name in ("cp1", "w2")
    )
    assert not re.search(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|hunter2|PRIVATE KEY", logs)

    joined = kubectl("get", "node/w2", "-ojson")
    assert joined["status"]["capacity"]["pods"] == "33"
    assert taints("w2") == [{"key": "dedicated", "value": "search", "effect": "NoSchedule"}]
    assert "node-role.kubernetes.io/search" in joined["metadata"]["labels"]
    assert 'name="InPlacePodVerticalScaling",stage="ALPHA"} 1' in kubectl(
        "get", "--raw", "/api/v1/nodes/w2/proxy/metrics"
    )


def test_containerd_runs_with_the_proxy_and_no_user_can_read_its_password(node):
    w2 = node("w2")
    environment = w2.check_output(
        "tr '\\0' '\\n' < /proc/$(systemctl show -P MainPID containerd)/environ"
    ).splitlines()
    assert "HTTPS_PROXY=http://user:hunter2@192.0.2.1:3128" in environment
    assert any(
        line.startswith("NO_PROXY=") and ".svc" in line and "10.96.0.0/12" in line
        for line in environment
    )
    assert w2.check_output("find /etc -type f -perm -o=r -exec grep -l hunter2 {} + ; true") == ""


@pytest.mark.long
def test_labels_and_taints_follow_the_inventory_and_others_stay(play, kubectl, taints):
    kubectl("label", "--overwrite", "node/w2", "by-hand=yes")
    kubectl("taint", "node", "w2", "by-hand:PreferNoSchedule")
    more = with_w2(
        lockstep_node_taints=[], lockstep_node_labels={"tier": "two"}, lockstep_packages="present"
    )
    assert play("site", more=more).ok
    found = kubectl("get", "node/w2", "-ojson")
    assert [taint["key"] for taint in taints("w2")] == ["by-hand"]
    labels = found["metadata"]["labels"]
    assert (labels["tier"], labels["by-hand"], labels.get("node-role.kubernetes.io/search")) == (
        "two",
        "yes",
        None,
    )


@pytest.mark.long
def test_a_node_that_joins_again_is_not_ok_until_its_pods_get_out_from_its_new_range(
    play, node, kubectl, pod
):
    def pod_range():
        return ip_network(kubectl("get", "node/w2", "-ojson")["spec"]["podCIDR"])

    more, old = with_w2(lockstep_node_taints=[]), pod_range()
    pod("before", "w2", "exec busybox sleep 9999")
    kubectl("delete", "pod/before", "--grace-period=1")
    run = play("remove_node", more=more, lockstep_remove="w2")
    assert run.ok, str(run)
    # Flannel would take up the new range by itself, and the lab's plugin writes its file only once.
    node("w2").check_output("rm /etc/cni/net.d/10-lab.conflist; ip link show cni0")
    node("w2").check_output("ip rule add iif cni0 blackhole")
    run = play("site", "--limit=w2", more=more)
    assert not run.ok
    for target in ("a pod on another node", "a Service", "DNS"):
        assert f"A pod here does not reach {target}" in run.text, str(run)
    run = play("site", "--limit=w2", more=more, lockstep_timeout=15)
    assert (run.ok, "error[pod-network] on w2" in run.text) == (False, True), str(run)

    node("w2").check_output("ip rule del iif cni0 blackhole")
    run = play("site", "--limit=w2", more=more)
    assert (run.ok, "pods on w2 reach" in run.text) == (True, True), str(run)
    assert "unproved" not in kubectl("get", "node/w2", "-oyaml")
    assert "lockstep-probe" not in kubectl("-nkube-system", "get", "pods")
    pod("after", "w2", "exec busybox sleep 9999")
    assert ip_address(kubectl("get", "pod/after", "-ojson")["status"]["podIP"]) in pod_range()
    assert pod_range() != old
