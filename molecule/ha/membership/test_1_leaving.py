"""Nodes leave and come. These run in order; the last takes the cluster down."""

import pytest
from lab import control
from lab.home import RUNNING, wait_for

ENDPOINT = "192.0.2.100:8443"
# As the changes have left the cluster.
CHANGED = {
    "lockstep_feature_gates": {"InPlacePodVerticalScaling": True},
    "lockstep_extra_args": {"etcd": {"snapshot-count": "9000"}},
}


def names(kubectl):
    return sorted(node["metadata"]["name"] for node in kubectl("get", "nodes", "-ojson")["items"])


def etcd_members(node, name):
    script = (
        "import json, ssl, urllib.request as u; c = ssl._create_unverified_context(); "
        "c.load_cert_chain(*(f'/etc/kubernetes/pki/etcd/peer.{end}' for end in ('crt', 'key'))); "
        "r = u.urlopen('https://127.0.0.1:2379/v3/cluster/member/list', b'{}', context=c); "
        "print(*sorted(member['name'] for member in json.load(r)['members']))"
    )
    return node(name).check_output("python3 -c %s", script).split()


@pytest.mark.long
def test_the_first_control_plane_node_is_destroyed_removed_and_replaced(play, kubectl, node, probe):
    control.destroy("cp1")
    wait_for(
        lambda: any("192.0.2.100" in node(n).check_output("ip address") for n in ("cp2", "cp3")),
        "the address to move",
        30,
    )
    run = play("remove_node", lockstep_remove="cp2")
    assert "Without cp2, etcd would have no quorum, since cp1 is down" in run.text, str(run)

    run = play("remove_node", lockstep_remove="cp1")
    assert run.ok, str(run)
    assert (names(kubectl), etcd_members(node, "cp2")) == (["cp2", "cp3", "w1"], ["cp2", "cp3"])

    # The new host is the inventory's first, where a first run would make the cluster.
    run = play("site", more={"all": {"hosts": {"cp1": {"ansible_host": "lab-cp4"}}}}, **CHANGED)
    assert run.ok, str(run)
    assert (names(kubectl), etcd_members(node, "cp4")) == (
        ["cp2", "cp3", "cp4", "w1"],
        ["cp2", "cp3", "cp4"],
    )
    assert "watch-termination" in node("cp4").check_output("ps -ww -C kube-apiserver -o args=")
    assert "192.0.2.11:" not in node("cp2").file("/etc/lockstep/haproxy.cfg").content_string


def test_reset_lists_the_hosts_and_wants_the_address(play, kubectl, node, started):
    hosts = {"cp1": {"ansible_host": "lab-cp4"}} if "cp4" in names(kubectl) else {}
    more = {"all": {"hosts": hosts}}
    for confirmed in (None, "yes", "192.0.2.100:6443"):
        run = play("reset", more=more, lockstep_confirm=confirmed)
        assert f"at {ENDPOINT}, and delete its data, on: cp1, cp2, cp3, w1." in run.text, str(run)
    assert len(names(kubectl)) == 4

    run = play("reset", more=more, lockstep_confirm=ENDPOINT)
    assert run.ok, str(run)
    assert {program for _, program in started("cp2", "cp3", "w1")} <= {"containerd", "kubelet"}
    assert not node("cp2").file("/var/lib/etcd/member").exists
    assert node("cp2").run("pgrep -f /etc/lockstep/[hk]").stdout == ""
    assert not (RUNNING / "admin.conf").exists()
    again = play("reset", more=more)
    assert (again.ok, again.changed) == (True, 0)
