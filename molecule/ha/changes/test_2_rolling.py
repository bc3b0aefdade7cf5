"""Changes to the running cluster. These run in order, and each leaves the cluster well."""

import re

import pytest
from lab import control, debian
from lab.home import wait_for

pytestmark = pytest.mark.usefixtures("probe")
CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")
GATE, API = "InPlacePodVerticalScaling", "kube-apiserver"
ON = {"lockstep_feature_gates": {GATE: True}}
MANIFEST = f"/etc/kubernetes/manifests/{API}.yaml"
# Connects to every API server through the virtual address, and then freezes this node's.
FREEZE = """
import http.client, select, ssl, subprocess
anyone = ssl._create_unverified_context()
held = [http.client.HTTPSConnection("192.0.2.100", 8443, context=anyone) for _ in range(9)]
for connection in held:
    connection.request("GET", "/livez")
    connection.getresponse().read()
subprocess.run(["pkill", "-STOP", "-x", "kube-apiserver"], check=True)
closed, _, _ = select.select([connection.sock for connection in held], [], [], 20)
print(len(closed))
"""


def restarted(before, after):
    """In the order of their starts."""
    return sorted((key for key in after if after[key] != before.get(key)), key=after.get)


def without_followers(keys):
    """The controller manager and the scheduler exit by themselves when their API server is away."""
    return [key for key in keys if key[1] not in ("kube-controller-manager", "kube-scheduler")]


def await_followers(node, name):
    """After a test has stopped their API server. The kubelet's back-off is five minutes at most."""
    listening = "ss -Hltn 'sport = :10257 or sport = :10259'"
    wait_for(
        lambda: len(node(name).check_output(listening).splitlines()) == 2,
        f"the controller manager and the scheduler on {name}",
        330,
    )


def written(node):
    """The API servers and kubelets, in the order in which their files were last written."""
    files = {(name, API): MANIFEST for name in CONTROL_PLANE}
    files |= {(name, "kubelet"): "/var/lib/kubelet/config.yaml" for name in NODES}
    return sorted(files, key=lambda key: node(key[0]).file(files[key]).mtime)


@pytest.fixture(scope="module")
def workload(kubectl):
    """Reads the container of a pod that runs through all of these tests."""
    text = kubectl(
        "create", "deployment", "steady", "--image=lab.test/busybox:1", "--dry-run=client", "-oyaml"
    )
    assert "resources: {}" in text
    kubectl(
        "apply",
        "-f-",
        stdin=text.replace("resources: {}", "resources: {limits: {cpu: 100m, memory: 64Mi}}"),
    )
    kubectl("rollout", "status", "deployment/steady", "--timeout=120s")

    def read():
        (pod,) = kubectl("get", "pods", "-lapp=steady", "-ojson")["items"]
        status = pod["status"]["containerStatuses"][0]
        return status["containerID"], status["restartCount"], status["ready"]

    return read


@pytest.mark.long
def test_check_mode_prints_the_plan_and_changes_nothing(play, state, started):
    before = state(*NODES), started(*NODES)
    run = play("site", "--check", "--diff", **ON)
    assert run.ok, str(run)
    others = "kube-controller-manager, kube-scheduler, kubelet and kube-proxy"
    assert re.findall(r"(?m)^  \d\. Restart (.*)\.$", run.text) == [
        *(f"{API} on {name}" for name in CONTROL_PLANE),
        *(f"{others} on {name}" for name in CONTROL_PLANE),
        "kubelet and kube-proxy on w1",
    ]
    assert f"+    - --feature-gates={GATE}=true" in run.text
    assert (state(*NODES), started(*NODES)) == before


@pytest.mark.long
def test_the_real_binaries_refuse_bad_values_before_anything_restarts(play, state, started):
    before = state(*NODES), started(*NODES)
    run = play(
        "site",
        lockstep_extra_args={
            API: {"event-ttl": "soon"},
            "etcd": {"snapshot-count": "many"},
            "kubelet": {"event-burst": "-1"},
        },
        lockstep_feature_gate_overrides={"kube-proxy": {"NoSuchGate": True}},
        lockstep_allow=["gate-unknown", "value-invalid"],
    )
    for complaint in (
        f"{API} refuses.*soon",
        "etcd refuses.*many",
        "kubelet refuses.*eventBurst",
        "kube-proxy refuses.*NoSuchGate",
    ):
        assert re.search(complaint, run.text), str(run)
    assert (state(*NODES), started(*NODES)) == before


@pytest.mark.long
def test_a_change_for_the_whole_cluster_is_refused_under_a_limit(play):
    run = play("site", "--limit=cp2,w1", **ON)
    assert (
        f"{GATE} would change for the whole cluster, but this run does not reach cp1 and cp3"
        in run.text
    ), str(run)


@pytest.mark.long
def test_an_api_server_that_is_down_loses_its_clients_and_the_change_is_refused(
    play, node, state, started, kubectl
):
    unreachable = {"all": {"hosts": {"cp1": {"ansible_host": "lab-cp1", "ansible_user": "nobody"}}}}
    before = state(*NODES), started(*NODES)
    run = play("site", more=unreachable, **ON)
    assert "The control-plane node cp1 is down" in run.text, str(run)

    run = play("site", "--limit=w1", more=unreachable)
    assert (run.ok, "Verified:   3 processes" in run.text) == (True, True), str(run)

    cp3 = node("cp3")
    try:
        assert 0 < int(cp3.check_output("python3 -c %s", FREEZE)) < 9
        run = play("site", **ON)
    finally:
        cp3.check_output(f"pkill -CONT -x {API}")
    assert re.search(r"cluster-unhealthy\] on cp3(\s|\\n)+The API server is not ready", run.text), (
        str(run)
    )
    await_followers(node, "cp3")
    assert state(*NODES) == before[0]
    assert without_followers(restarted(before[1], started(*NODES))) == []


def test_a_gate_is_turned_on(play, node, probe, gate_values, started, workload, configmaps):
    before, container = started(*NODES), workload()
    assert set(gate_values(GATE, *NODES).values()) == {False}
    run = play("site", **ON)
    assert run.ok, str(run)
    values = gate_values(GATE, *NODES)
    assert (len(values), set(values.values())) == (17, {True})
    # With this gate, a kubelet makes its static pods anew.
    assert set(restarted(before, started(*NODES))) == {
        *values,
        *((name, "etcd") for name in CONTROL_PLANE),
    }
    assert written(node) == [
        *((name, API) for name in CONTROL_PLANE),
        *((name, "kubelet") for name in NODES),
    ]
    assert workload() == container
    assert all(GATE in text for text in configmaps().values())
    assert re.search(
        r"(?m)^\[7/7\] Restart kubelet and kube-proxy on w1 \(.* so far, about .* left\)$", run.text
    )
    # The probe does see an API server that is away.
    assert all(map(any, zip(*probe.stop().values(), strict=True)))


def test_the_next_run_changes_nothing(play):
    run = play("site", **ON)
    assert run.ok, str(run)
    assert (run.changed, run.warnings) == (0, set())


def test_etcd_itself_can_restore_the_snapshot(node, tmp_path):
    (path,) = node("cp1").check_output("ls /var/lib/lockstep/snapshots/*").split()
    file = node("cp1").file(path)
    assert file.mode == 0o600
    (tmp_path / "snapshot.db").write_bytes(file.content)
    control.run(
        debian.unpacked("usr/bin/etcdctl"), "snapshot", "restore", "snapshot.db", cwd=tmp_path
    )
    assert (
        b"/registry/deployments/default/steady"
        in (tmp_path / "default.etcd/member/snap/db").read_bytes()
    )


def test_a_flag_that_crashes_the_api_server_is_rolled_back_on_the_first_node(
    play, node, kubectl, started, configmaps
):
    def files():
        paths = f"{MANIFEST} /etc/kubernetes/kubeadm.yaml /var/lib/lockstep/node.json"
        return [node(name).check_output(f"cat {paths}") for name in CONTROL_PLANE], configmaps()

    before, processes = files(), started("cp2", "cp3", "w1")
    run = play(
        "site",
        lockstep_extra_args={API: {"token-auth-file": "/etc/kubernetes/pki/absent.csv"}},
        lockstep_allow=["file-missing"],
        **ON,
    )
    assert not run.ok
    assert len(re.findall(rf"{API}: .*absent.csv: no such file", run.text)) == 1, str(run)
    assert f"cp1: rolled back ({API})" in run.text
    assert "cp2, cp3: unchanged" in run.text
    assert files() == before
    assert started("cp2", "cp3", "w1") == processes
    assert kubectl("--server=https://192.0.2.11:6443", "get", "--raw", "/readyz") == "ok"


@pytest.mark.long
def test_a_kube_proxy_that_crashes_gets_its_configmap_back(play, configmaps, started, gate_values):
    before, processes = configmaps(), started("cp2", "cp3", "w1")
    # The lab's image has no iptables.
    run = play(
        "site",
        lockstep_kube_proxy_configuration={"mode": "iptables", "conntrack": {"maxPerCore": 0}},
        **ON,
    )
    assert re.search(r"kube-proxy: .*iptables", run.text), str(run)
    assert "cp1: rolled back (kube-proxy)" in run.text
    assert configmaps() == before
    assert started("cp2", "cp3", "w1") == processes
    assert ("cp1", "kube-proxy") in started("cp1")
    assert play("site", **ON).changed == 0


@pytest.mark.long
def test_a_drain_honours_a_disruption_budget(play, kubectl, started, workload):
    def cordoned():
        return kubectl("get", "node/w1", "-ojson")["spec"].get("unschedulable")

    before, container = started(*NODES), workload()
    own = {
        "lockstep_extra_args": {"kubelet": {"v": "2"}},
        "lockstep_http_proxy": "http://192.0.2.1:3128",
        "lockstep_no_proxy": ["192.0.2.1"],
    }
    options = {"more": {"all": {"hosts": {"w1": own}}}, "lockstep_drain": True, **ON}
    kubectl("create", "poddisruptionbudget", "steady", "--selector=app=steady", "--min-available=1")
    run = play("site", "--limit=w1", lockstep_timeout=10, **options)
    assert "disruption budget" in run.text, str(run)
    assert (started(*NODES), workload(), cordoned()) == (before, container, None)

    kubectl("delete", "poddisruptionbudget", "steady")
    run = play("site", "--limit=w1", **options)
    assert run.ok, str(run)
    # containerd may take the node's other pods with it.
    assert {*restarted(before, started(*NODES))} - {("w1", "kube-proxy")} == {
        ("w1", "containerd"),
        ("w1", "kubelet"),
    }
    kubectl("rollout", "status", "deployment/steady", "--timeout=120s")
    assert (workload() != container, cordoned()) == (True, None)
    assert play("site", **ON).ok


@pytest.mark.long
def test_an_argument_of_etcd_changes_one_member_at_a_time(play, node, started):
    def origin():
        return [
            re.findall(
                r"--initial-cluster.*",
                node(n).file("/etc/kubernetes/manifests/etcd.yaml").content_string,
            )
            for n in CONTROL_PLANE
        ]

    joined_as = origin()
    before = started(*NODES)
    run = play(
        "site",
        lockstep_extra_args={"etcd": {"snapshot-count": "9000"}},
        lockstep_etcd_snapshots=1,
        **ON,
    )
    assert run.ok, str(run)
    # An API server that keeps the kubelet from starting etcd is ended, as the plan says.
    assert "This can also restart the node's API server." in run.text
    renewed = without_followers(restarted(before, started(*NODES)))
    assert [key for key in renewed if key[1] != API] == [(name, "etcd") for name in CONTROL_PLANE]
    assert origin() == joined_as
    assert len(node("cp1").file("/var/lib/lockstep/snapshots").listdir()) == 1
