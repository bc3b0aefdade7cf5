"""What the leader of a run does in the API, against a real API server and etcd."""

import json
import sys

import pytest
import webhook
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards, snapshot_timer
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership import tokens
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import configmaps, etcd, lock
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.admin import Admin
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.inspection import (
    proxy_refusal,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    ADMIN_CONF,
    manifest,
)
from control_plane import free_port, until
from support import PROJECT, run, write_tree

LABELS = {"k8s-app": "kube-proxy"}
POD = {"containers": [{"name": "kube-proxy", "image": "none"}]}


def system(kind, name, api="v1", **body):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": "kube-system", "labels": LABELS}, **body}  # fmt: skip


@pytest.fixture(scope="module")
def server(plane):
    return plane.api_server("leader", "--disable-admission-plugins=ServiceAccount").wait()


@pytest.fixture
def machine(server, plane, tmp_path):
    """A control-plane node whose own API server is down."""
    flags = f"- --advertise-address=127.0.0.1\n- --secure-port={free_port()}\n- --etcd-servers={plane.etcd}\n"
    return Machine(
        str(
            write_tree(
                tmp_path, {ADMIN_CONF: server.admin_conf(), manifest("kube-apiserver"): flags}
            )
        )
    )


def leader(machine, holder):
    return guards.Leader(
        "cp1", {}, lock.Claim(holder, lock.observe(machine, Admin(machine)).version, 60), 10
    )


def test_the_lease_of_the_first_release_is_honoured(server, machine):
    lease = json.loads((PROJECT / "tests/cases/released/lease.json").read_text())
    lease["metadata"] = {
        key: lease["metadata"][key] for key in ("name", "namespace", "annotations")
    }
    lease["spec"] |= {"holderIdentity": "theirs", "renewTime": "2100-01-01T00:00:00.000000Z"}
    server.kubectl("apply", "-f-", objects=[lease])
    found = lock.observe(machine, Admin(machine))
    assert (found.holder, found.last) == ("theirs", *lease["metadata"]["annotations"].values())


def test_a_run_that_has_lost_the_lock_leaves_the_winner_its_secrets_and_its_lock(server, machine):
    def secrets():
        return server.kubectl("-nkube-system", "get", "secrets", "-oname").stdout.split()

    winner, loser = leader(machine, "winner"), leader(machine, "loser")
    guards.TakeLock(winner).serve(machine)
    tokens.MakeToken("winner." + "a" * 16, 1, None).serve(machine)
    server.create(system("Secret", "kubeadm-certs"))
    for request in (guards.TakeLock(loser), guards.WriteConfigMaps(loser, {})):
        with pytest.raises(Refusal, match="Another run has taken the cluster's lock"):
            request.serve(machine)
    tokens.DeleteToken("loser0", True, loser.claim).serve(machine)
    guards.ReleaseLock(loser).serve(machine)
    assert secrets() == ["secret/bootstrap-token-winner", "secret/kubeadm-certs"]
    assert lock.observe(machine, Admin(machine)).holder == "winner"
    tokens.DeleteToken("winner", True, winner.claim).serve(machine)
    assert secrets() == []


def test_no_kube_proxy_is_deleted_while_a_webhook_would_refuse_its_successor(server, machine):
    template = {"metadata": {"labels": LABELS}, "spec": POD}
    server.create(
        system("DaemonSet", "kube-proxy", "apps/v1", spec={"selector": {"matchLabels": LABELS}, "template": template}),
        system("Pod", "kube-proxy-1", spec=POD | {"nodeName": "w1"}),
        system("ConfigMap", "kube-proxy", data={"config.conf": "old"}),
    )  # fmt: skip
    assert proxy_refusal(machine) == ""
    target = {"url": f"https://127.0.0.1:{free_port()}/"}
    server.create(webhook.configuration("closed", target, failurePolicy="Fail", objectSelector={}))
    until(lambda: proxy_refusal(machine), "the webhook to count")
    own = leader(machine, "me")
    assert 'webhook "closed.example.com"' in guards.ReplaceProxies(own, ["w1"], careful=True).serve(
        machine
    )
    assert [
        pod["metadata"].get("deletionTimestamp") for pod in configmaps.proxy_pods(Admin(machine))
    ] == [None]

    guards.WriteConfigMaps(own, {"kube-proxy": "new"}).serve(machine)
    maps = configmaps.observe(Admin(machine))
    assert (maps.outdated_proxies, maps.list_is_whole) == (["w1"], True)
    server.kubectl(
        "-nkube-system",
        "patch",
        "configmap/kube-proxy",
        "-p",
        '{"data": {"config.conf": "by hand"}}',
    )
    assert not configmaps.observe(Admin(machine)).list_is_whole


def is_whole(machine, path):
    with machine.tree.open(path) as file:
        return bool(etcd.verified_digest(file))


def test_a_snapshot_is_whole_and_private(machine):
    path = guards.SaveSnapshot(1).serve(machine)
    assert (is_whole(machine, path), machine.tree.mode(path) & 0o777) == (True, 0o600)


def test_the_timers_program_runs_by_itself(machine, tmp_path):
    (tmp_path / "snapshot.pyz").write_bytes(snapshot_timer.program())
    script = (
        "import sys; sys.path.insert(0, sys.argv[1]); from lockstep.machine import Machine; "
        "from lockstep.kube.etcd import Etcd; print(Etcd(Machine(sys.argv[2])).snapshot(1))"
    )
    done = run(
        sys.executable, "-I", "-S", "-c", script, tmp_path / "snapshot.pyz", machine.tree.root
    )
    assert is_whole(machine, done.stdout.strip()), done.stderr
