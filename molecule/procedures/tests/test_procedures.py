"""A cluster's whole life. These run in order, and each is judged from the running system too."""

import pytest
from lab import control
from lab.home import RUNNING, wait_for
from simulation.etcd import QUOTA
from simulation.procedures import AWAY, CRASHING, GATE, OTHER_ENDPOINT, key

NODES = ("cp1", "w1")
PLANES = ("cp1", "cp2", "cp3")
# Rewrites one key with that many MiB, or until etcd refuses.
FILL = """
import base64, json, ssl, sys, urllib.request
context = ssl._create_unverified_context()
pki = "/etc/kubernetes/pki/etcd/healthcheck-client"
context.load_cert_chain(f"{pki}.crt", f"{pki}.key")
body = json.dumps({"key": "ZmlsbA==", "value": base64.b64encode(bytes(1 << 20)).decode()}).encode()
for _ in range(int(sys.argv[1])):
    urllib.request.urlopen("https://127.0.0.1:2379/v3/kv/put", body, context=context).read()
"""


@pytest.fixture
def names(kubectl):
    return lambda: [item["metadata"]["name"] for item in kubectl("get", "nodes", "-ojson")["items"]]


@pytest.fixture
def renewed(started):
    """Returns the processes that have started since the test began."""
    before = started(*NODES)
    return lambda: {
        process for process, tick in started(*NODES).items() if tick != before.get(process)
    }


@pytest.fixture
def fill(node):
    """Gives whether etcd has taken it all."""
    return lambda size: node("cp1").run("python3 -c %s %s", FILL, str(size)).rc == 0


@pytest.fixture
def etcd_sizes(node):
    """In MiB. A file grows by 16 at a time."""
    return lambda *hosts: [node(h).file("/var/lib/etcd/member/snap/db").size >> 20 for h in hosts]


@pytest.fixture
def same_leader(twin, fetch):
    """Gives the twin's etcd the real leader, which must come last."""
    url = "http://127.0.0.1:2381/metrics"
    (name,) = (name for name in PLANES if "etcd_server_is_leader 1" in fetch(name, url))
    store = twin.store
    store.leader = next(own for own, member in store.members.items() if member["name"] == name)
    yield
    store.leader = None


def restore(both, twin):
    archive = max((RUNNING / "backups").glob("*.tar.gz"))
    both("restore", restore=str(archive), confirm=twin.variables["control_plane_endpoint"])


def test_create(both, names):
    both("site")
    assert names() == ["cp1", "w1"]
    assert both("site").changed == 0


def test_render_and_kernel_find_their_files_as_site_left_them(play):
    for playbook in ("render", "kernel"):
        run = play(playbook)
        assert (run.ok, run.changed) == (True, 0), str(run)


@pytest.mark.long
def test_a_kubelet_that_keeps_exiting_is_quoted(play, node):
    state = "/var/lib/kubelet/cpu_manager_state"
    node("w1").check_output(f"echo damaged > {state}")
    run = play("restart", "--limit=w1", lockstep_restart="kubelet")
    node("w1").check_output(f"rm {state}")
    assert "After 300 s" not in run.text
    assert "could not restore state from checkpoint" in run.text, str(run)
    assert play("restart", "--limit=w1", lockstep_restart="kubelet").ok


@pytest.mark.long
@pytest.mark.parametrize(
    ("version", "cause"),
    [("1.32.98", "has no kubeadm 1.32.98. It has: "), ("1.32.99", "1.32.99 lacks the program")],
)
def test_a_version_that_the_repository_lacks_is_named(play, version, cause):
    """The lab's packages of 1.32.99 are empty."""
    run = play("upgrade", "--check", lockstep_kubernetes_version=version)
    assert cause in run.text, str(run)


@pytest.mark.long
def test_gate(both, twin, gate_values):
    twin.variables["feature_gates"] = {GATE: True}
    both("site")
    assert set(gate_values(GATE, *NODES).values()) == {True}


@pytest.mark.long
def test_a_flag_that_crashes_is_rolled_back(both, node):
    assert "cp1: rolled back" in both("site", ends_well=False, **CRASHING).text
    assert "token-auth-file" not in node("cp1").check_output("ps -C kube-apiserver -o args= -ww")


@pytest.mark.long
def test_containerd(both, twin, renewed):
    twin.variables["containerd_configuration"] = {"debug": {"level": "warn"}}
    both("site", drain=True)
    assert {(name, "containerd") for name in NODES} <= renewed()


@pytest.mark.long
@pytest.mark.parametrize("keys", [["first"], ["second", "first"]], ids=["on", "another key"])
def test_encryption(both, twin, kubectl, node, keys):
    kubectl("create", "secret", "generic", keys[0])
    twin.variables["encryption_keys"] = list(map(key, keys))
    server = twin.world.api_on(twin.serving[0])
    server.save("secrets", {"metadata": {"namespace": "default", "name": keys[0]}})
    both("site")
    assert node("cp1").run(f"grep -rqa :v1:{keys[0]}: /var/lib/etcd").rc == 0


def test_restart(both, renewed):
    both("restart", restart=["kube-scheduler", "kubelet"])
    assert {("cp1", "kube-scheduler"), ("cp1", "kubelet"), ("w1", "kubelet")} <= renewed()


@pytest.mark.usefixtures("firmware")
def test_reboot(both, renewed):
    both("reboot")
    assert {(name, "containerd") for name in NODES} <= renewed()


def test_certificates(both, served):
    ports = [("cp1", 6443), ("cp1", 2379), ("cp1", 2380), ("cp1", 10250), ("w1", 10250)]
    before = {port: served(*port).not_valid_after_utc for port in ports}
    both("certificates")
    assert [port for port in ports if served(*port).not_valid_after_utc <= before[port]] == []


def test_defragment(both, twin, fill, etcd_sizes):
    assert fill(30)
    twin.store.fill(QUOTA // 2)
    assert min(etcd_sizes("cp1")) >= 30
    assert "outage" in both("defragment").warnings
    assert max(etcd_sizes("cp1")) < 20


def test_backup_and_restore(both, twin, kubectl):
    kubectl("create", "configmap", "precious")
    both("backup")
    kubectl("delete", "configmap/precious")
    restore(both, twin)
    assert "precious" in kubectl("get", "configmaps")


@pytest.mark.long
def test_restore_onto_a_fresh_host(both, twin, kubectl):
    control.replace(["cp1"])
    twin.world.replace("cp1")
    restore(both, twin)
    assert "precious" in kubectl("get", "configmaps")


@pytest.mark.long
def test_move_of_the_endpoint(both, twin, node):
    twin.variables["control_plane_endpoint"] = OTHER_ENDPOINT
    both("site")
    assert OTHER_ENDPOINT in node("w1").file("/etc/kubernetes/kubelet.conf").content_string


@pytest.mark.long
def test_a_worker_goes_into_maintenance_and_misses_a_gate(both, alone, twin, kubectl):
    twin.host_variables["w1"] = AWAY
    both("site")
    kubectl("uncordon", "w1")
    run = alone("site", "--limit=w1")
    assert run.ok, str(run)
    assert kubectl("get", "node/w1", "-ojson")["spec"]["unschedulable"]
    control.switch_off("w1")
    twin.world.hosts["w1"].power_off()
    twin.variables["feature_gates"] = {GATE: False}
    assert "node-in-maintenance" in both("site").warnings
    wait_for(lambda: "NotReady" in kubectl("get", "node/w1"), "w1 to be missed", 120)
    audit = alone("audit")
    assert (audit.ok, "node-in-maintenance" in audit.text) == (True, True), str(audit)


def test_upgrade(both, twin, versions, kubectl):
    """After the long tests, the Secret can be read only with the inventory's keys."""
    secrets = kubectl("get", "secrets", "-ojson")["items"]
    control.serve("1.33.4")
    twin.variables["kubernetes_version"] = "1.33.4"
    assert "outage" in both("upgrade").warnings
    present = [name for name in NODES if name not in twin.host_variables]
    assert set(versions(*present).values()) == {"1.33.4"}
    assert kubectl("get", "secrets", "-ojson")["items"] == secrets


@pytest.mark.long
def test_the_worker_returns_and_gets_both(both, twin, kubectl, versions, gate_values):
    """In 1.33 the gate is on by default."""
    control.switch_on("w1")
    twin.world.hosts["w1"].boot()
    twin.world.rest()
    twin.host_variables.clear()
    wait_for(lambda: "NotReady" not in kubectl("get", "node/w1"), "w1 to be Ready", 120)
    both("site")
    assert set(versions(*NODES).values()) == {"1.33.4"}
    assert set(gate_values(GATE, *NODES).values()) == {False}
    assert "unschedulable" not in kubectl("get", "node/w1", "-ojson")["spec"]
    assert both("site").changed == 0


@pytest.mark.long
def test_control_plane_nodes_join(both, twin, names):
    control.add(["cp2", "cp3"])
    twin.hosts = ["cp1", "cp2", "cp3", "w1"]
    both("site")
    assert names() == twin.hosts


@pytest.mark.long
@pytest.mark.usefixtures("same_leader")
def test_three_members_are_defragmented_with_no_outage(both, twin, fill, etcd_sizes, probe_of):
    assert fill(30)
    twin.store.fill(QUOTA // 2)
    probe = probe_of(*(twin.world.hosts[name].address for name in PLANES))
    both("defragment")
    rounds = probe.stop()
    assert rounds
    assert [complaints for complaints in rounds.values() if all(complaints)] == []
    assert max(etcd_sizes(*PLANES)) < 20


@pytest.mark.long
@pytest.mark.usefixtures("same_leader")
def test_a_full_etcd_takes_writes_again(both, twin, fill, kubectl, etcd_sizes):
    assert not fill(100)
    twin.store.fill(QUOTA)
    with pytest.raises(AssertionError, match="database space exceeded"):
        kubectl("create", "configmap", "written")
    both("defragment")
    kubectl("create", "configmap", "written")
    assert max(etcd_sizes(*PLANES)) < 20


@pytest.mark.long
def test_a_control_plane_node_leaves(both, names):
    both("remove_node", remove=["cp3"])
    assert names() == ["cp1", "cp2", "w1"]


def test_remove_node(both, names):
    both("remove_node", remove=["w1"])
    assert "w1" not in names()


def test_reset(both, twin, node):
    both("reset", confirm=twin.variables["control_plane_endpoint"])
    assert not node("cp1").file("/var/lib/etcd/member").exists
