"""What whoever is on call is shown."""

import time

from lab.home import wait_for

CONTROL_PLANE = ("cp1", "cp2", "cp3")
MANIFEST = "/etc/kubernetes/manifests/etcd.yaml"


def test_a_healthy_cluster(audit, prometheus, served):
    found, vitals = audit()
    assert found == set()
    assert (vitals["API servers"], vitals["etcd members"]) == ("3 of 3 ready", "3 of 3 healthy")
    assert vitals["etcd size"].endswith("of 2,048 MiB (0%), no alarm")
    assert vitals["virtual address"].endswith("3 of 3 can serve it")
    assert vitals["served certificates"].count(" 364 days") == 4
    assert (vitals["last backup"], vitals["timed snapshots"][-7:]) == ("none is known", "min ago")
    samples = prometheus()
    for name in CONTROL_PLANE:
        for component, port in (("kube-apiserver", 6443), ("etcd", 2379)):
            ends = served(name, port).not_valid_after_utc.timestamp()
            assert samples["certificate_expiry_timestamp_seconds", component, name] == ends
        assert (samples["apiserver_ready", name], samples["etcd_member_healthy", name]) == (1, 1)
    assert abs(samples["audit_timestamp_seconds",] - time.time()) < 60


def test_the_timer_keeps_the_last_snapshots(node):
    for name in CONTROL_PLANE:
        saved = node(name).check_output("stat -c %a /var/lib/lockstep/snapshots/*").split()
        assert saved == ["600"] * 3


def test_a_member_that_is_gone(audit, node, prometheus):
    node("cp3").check_output(f"mv {MANIFEST} /root/")
    try:
        wait_for(lambda: node("cp3").run("pgrep -x etcd").rc, "etcd to end", 60)
        found, vitals = audit()
        samples = prometheus()
    finally:
        node("cp3").check_output(f"mv /root/etcd.yaml {MANIFEST}")
    assert {code for code, *about in found if about == ["etcd", "cp3"]} & {
        "cluster-unhealthy",
        "unverified",
    }
    assert (vitals["API servers"], vitals["etcd members"]) == ("2 of 3 ready", "2 of 3 healthy")
    assert [samples["etcd_member_healthy", name] for name in CONTROL_PLANE] == [1, 1, 0]
    wait_for(lambda: not prometheus()["audit_findings", "error"], "the node to be well", 240)


def test_a_virtual_address_that_cannot_move(audit, node, play):
    holder = next(
        n for n in CONTROL_PLANE if "192.0.2.100" in node(n).check_output("ip -o address")
    )
    others = [name for name in CONTROL_PLANE if name != holder]
    for name in others:
        node(name).check_output("systemctl stop lockstep-keepalived lockstep-haproxy")
    found, vitals = audit()
    assert found == {("cluster-unhealthy", "virtual-address", name) for name in others}
    assert vitals["virtual address"] == f"192.0.2.100 on {holder}; 1 of 3 can serve it"
    assert play("site").ok
    assert audit()[0] == set()


def test_an_alarm(node, prometheus):
    def alarm(action):
        script = """
import json, ssl, sys, urllib.request
context, pki = ssl._create_unverified_context(), "/etc/kubernetes/pki/etcd/healthcheck-client"
context.load_cert_chain(f"{pki}.crt", f"{pki}.key")
def post(path, body):
    url = f"https://127.0.0.1:2379/v3/maintenance/{path}"
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode(), context=context))
post("alarm", {"action": sys.argv[1], "alarm": "NOSPACE", "memberID": post("status", {})["leader"]})
"""
        node("cp1").check_output("python3 -c %s %s", script, action)

    alarm("ACTIVATE")
    try:
        samples = prometheus()
    finally:
        alarm("DEACTIVATE")
    assert samples["etcd_alarm", "cp1"] == 1
    assert samples["audit_findings_by_code", "cluster-unhealthy", "error"]
    wait_for(lambda: not prometheus()["audit_findings", "error"], "the cluster to be well", 240)
