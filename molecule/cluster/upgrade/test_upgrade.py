"""One minor, with CoreDNS and one control-plane node. The scenario upgrade has more."""

from lab import control

NODES, ADDED = ("cp1", "w1"), "ContainerStopSignals"
TARGET = {
    "lockstep_kubernetes_version": "1.33.4",
    "lockstep_feature_gates__new": {ADDED: True},
    "lockstep_settle_seconds": 3,
}


def test_it_is_upgraded_and_site_then_changes_nothing(play, node, kubectl, versions, gate_values):
    control.serve("1.33.4")
    control.destroy("w2")
    kubectl("delete", "node/w2")
    kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
    image = "--image=lab.test/busybox:1"
    script = "trap exit TERM; busybox sleep 9999 & wait"
    kubectl("create", "deployment", "db", image, "--", "busybox", "sh", "-c", script)
    kubectl("create", "poddisruptionbudget", "db", "--selector=app=db", "--min-available=1")
    kubectl("wait", "--for=jsonpath={.status.currentHealthy}=1", "pdb/db", "--timeout=120s")

    run = play("upgrade", lockstep_allow=["upgrade-blocked:default/db"], **TARGET)
    assert set(versions(*NODES).values()) == {"1.32.3"}
    assert "add default/db to lockstep_drain_may_stop" in run.text, str(run)

    run = play("upgrade", lockstep_drain_may_stop=["default/db"], **TARGET)
    assert run.ok, str(run)
    kubectl("delete", "deployment/db", "pdb/db")
    assert node("cp1").run("ls /var/lib/lockstep/snapshots/*-before-1.33.4.db").succeeded
    assert "outage" in run.warnings
    assert "pods on cp1 and w1 reach a pod on another node, a Service and DNS" in run.text
    assert set(versions(*NODES).values()) == {"1.33.4"}
    assert set(gate_values(ADDED, *NODES).values()) == {True}
    pods = kubectl("-nkube-system", "get", "pods", "-lk8s-app=kube-dns", "-ojson")["items"]
    ready = [pod for pod in pods if pod["status"]["containerStatuses"][0]["ready"]]
    assert [pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in ready] == [
        "v1.12.0"
    ] * 2

    run = play("site", "--diff", **TARGET)
    assert (run.ok, run.changed, run.warnings) == (True, 0, set()), str(run)
