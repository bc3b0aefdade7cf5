"""A cluster's whole life. These run in order, and each is judged from the running system too."""

import pytest
from lab import control
from lab.home import RUNNING
from simulation.procedures import CRASHING, GATE, OTHER_ENDPOINT, key

NODES = ("cp1", "w1")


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


def test_upgrade(both, twin, versions, kubectl):
    """After the long tests, the Secret can be read only with the inventory's keys."""
    secrets = kubectl("get", "secrets", "-ojson")["items"]
    control.serve("1.33.4")
    twin.variables["kubernetes_version"] = "1.33.4"
    assert "outage" in both("upgrade").warnings
    assert set(versions(*NODES).values()) == {"1.33.4"}
    assert kubectl("get", "secrets", "-ojson")["items"] == secrets


@pytest.mark.long
def test_control_plane_nodes_join_and_one_leaves(both, twin, names):
    control.add(["cp2", "cp3"])
    twin.hosts = ["cp1", "cp2", "cp3", "w1"]
    both("site")
    assert names() == twin.hosts
    both("remove_node", remove=["cp3"])
    assert names() == ["cp1", "cp2", "w1"]


def test_remove_node(both, names):
    both("remove_node", remove=["w1"])
    assert "w1" not in names()


def test_reset(both, twin, node):
    both("reset", confirm=twin.variables["control_plane_endpoint"])
    assert not node("cp1").file("/var/lib/etcd/member").exists
