"""States in which a run, a plan or an audit must not say that all is well."""

import json

import pytest

ETCD = """
import json, ssl, sys, urllib.request
context = ssl._create_unverified_context()
pki = "/etc/kubernetes/pki/etcd/healthcheck-client"
context.load_cert_chain(f"{pki}.crt", f"{pki}.key")
url = f"https://127.0.0.1:2379/v3/maintenance/{sys.argv[1]}"
print(urllib.request.urlopen(url, sys.argv[2].encode(), context=context).read().decode())
"""
PROVED = "lockstep.kubeadm/network-proved"


@pytest.fixture
def etcd(node):
    def call(path, **body):
        answer = node("cp1").check_output("python3 -c %s %s %s", ETCD, path, json.dumps(body))
        return json.loads(answer)

    return call


@pytest.fixture
def alarm(etcd):
    """Raises NOSPACE, and clears it afterwards if the test has not."""
    member = etcd("status")["leader"]
    etcd("alarm", action="ACTIVATE", alarm="NOSPACE", memberID=member)
    yield
    etcd("alarm", action="DEACTIVATE", alarm="NOSPACE", memberID=member)


@pytest.fixture
def healthy_again(play):
    """The controller manager and the scheduler exit when they cannot renew their leases."""
    yield
    run = play("site")
    assert run.ok, str(run)


def test_a_plan_with_a_host_down_is_not_all_clear(plan, tmp_path):
    down = {
        "kube_node": {"hosts": {"w1": {"ansible_ssh_extra_args": "-oProxyCommand=false -Snone"}}}
    }
    (tmp_path / "down.json").write_text(json.dumps(down))
    planned = plan("--exit-code", "-i", tmp_path / "down.json")
    assert ("unverified", "w1") in {(f["code"], f["host"]) for f in planned["findings"]}
    assert (planned["steps"], planned["pending"], planned["exit"]) == ([], True, 1)


def test_a_cordon_is_named_by_site_and_by_the_audit_and_stays(play, kubectl):
    kubectl("cordon", "w1")
    try:
        site = play("site")
        audit = play("audit")
        stays = kubectl("get", "node/w1", "-ojson")["spec"].get("unschedulable")
    finally:
        kubectl("uncordon", "w1")
    assert (site.ok, site.warnings, stays) == (True, {"node-cordoned"}, True), str(site)
    assert "warning[node-cordoned] on w1" in audit.text, str(audit)


@pytest.mark.long
def test_site_fails_on_an_alarm_and_a_backup_and_a_higher_quota_still_work(
    healthy_again, alarm, etcd, play, plan, kubectl, node, tmp_path
):
    run = play("site")
    assert (run.ok, "Verified" in run.text) == (False, False), str(run)
    assert "etcd has the alarm NOSPACE" in run.text
    assert plan("--exit-code")["exit"] == 1

    folder = tmp_path / "backups"
    run = play("backup", lockstep_backup_dir=str(folder), lockstep_backup_encrypt=False)
    assert (run.ok, len(list(folder.iterdir()))) == (True, 1), str(run)

    run = play("site", lockstep_extra_args__quota={"etcd": {"quota-backend-bytes": 3 << 30}})
    assert (run.ok, "Verified" in run.text) == (True, True), str(run)
    assert f"--quota-backend-bytes={3 << 30}" in node("cp1").check_output("ps -C etcd -ww -o args=")
    assert "alarms" not in etcd("alarm", action="GET")
    kubectl("annotate", "--overwrite", "namespace/default", "example.com/written=yes")


@pytest.mark.long
def test_a_node_whose_run_ended_after_its_join_is_tried(play, plan, kubectl, node):
    """The node is put into the state that its join leaves: a record that asks, and no mark."""
    record = "/var/lib/lockstep/node.json"
    stored = json.loads(node("w1").check_output(f"cat {record}")) | {"needs_network_proof": True}
    node("w1").check_output(f"printf %%s %s > {record}", json.dumps(stored))
    kubectl("annotate", "node/w1", f"{PROVED}-")
    assert plan("--exit-code")["exit"] == 1
    run = play("site")
    assert (run.ok, "pods on w1 reach" in run.text) == (True, True), str(run)
    assert PROVED in kubectl("get", "node/w1", "-ojson")["metadata"]["annotations"]
