"""What precedes and follows a drain, against a real API server. The tests are its kubelets."""

import json
import os

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import drain, owners
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.upgrade import usage
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import evictions
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import ADMIN_CONF
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    ForecastDrains,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling.drain import losses
from control_plane import until
from support import found, write_tree

BETA = "admissionregistration.k8s.io/v1beta1"
MANAGER = "kube-controller-manager"
CONTAINERS = {"containers": [{"name": "main", "image": "none"}]}


@pytest.fixture(scope="module")
def server(plane):
    flags = ("--disable-admission-plugins=ServiceAccount", f"--runtime-config={BETA}=true")
    started = plane.api_server("drains", *flags).wait()
    started.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    return started


def owner(version, kind, name):
    return {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": True}


class Workloads:
    """A namespace and a node of the same name, for one test."""

    def __init__(self, api, name):
        self.api, self.name, self.pods = api, name, f"/api/v1/namespaces/{name}/pods"
        for kind in ("namespaces", "nodes"):
            api.write("POST", f"/api/v1/{kind}", {"metadata": {"name": name}})

    def stateful_set(self, replicas, ready, here=1, spec_of_pods=None):
        """Its first pods are on the node."""
        labels = {"labels": {"app": "db"}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels["labels"]}, "template": {"metadata": labels, "spec": CONTAINERS}}  # fmt: skip
        path = f"/apis/apps/v1/namespaces/{self.name}/statefulsets"
        uid = self.api.write("POST", path, {"metadata": {"name": "db"}, "spec": spec})["metadata"][
            "uid"
        ]
        own = owner("apps/v1", "StatefulSet", "db") | {"uid": uid}
        for number in range(replicas):
            self.pod(
                f"db-{number}",
                self.name if number < here else "other",
                spec_of_pods,
                ownerReferences=[own],
                **labels,
            )
            self.report(f"db-{number}", number < ready)

    def pod(self, name, node, spec=None, **metadata):
        spec = {**CONTAINERS, "nodeName": node, **(spec or {})}
        self.api.write("POST", self.pods, {"metadata": {"name": name, **metadata}, "spec": spec})

    def job(self, failed=0, owners=(), **spec):
        never = {"restartPolicy": "Never"}
        path = f"/apis/batch/v1/namespaces/{self.name}/jobs"
        spec["template"] = {"spec": CONTAINERS | never}
        about = {"name": "job", "ownerReferences": list(owners)}
        self.api.write("POST", path, {"metadata": about, "spec": spec})
        self.api.write("PATCH", f"{path}/job/status", {"status": {"failed": failed}})
        self.pod("job-1", self.name, never, ownerReferences=[owner("batch/v1", "Job", "job")])

    def report(self, name, ready):
        condition = {"type": "Ready", "status": str(ready)}
        status = {"phase": "Running", "conditions": [condition]}
        self.api.write("PATCH", f"{self.pods}/{name}/status", {"status": status})

    def budget(self, name, selector, owners=(), **spec):
        about = {"name": name, "ownerReferences": list(owners)}
        body = {"metadata": about, "spec": {"selector": selector, **spec}}
        self.api.write("POST", f"/apis/policy/v1/namespaces/{self.name}/poddisruptionbudgets", body)

    def counted(self, budget, healthy):
        path = f"/apis/policy/v1/namespaces/{self.name}/poddisruptionbudgets/{budget}"
        until(lambda: self.api.get(path)["status"]["currentHealthy"] == healthy, "its status")
        return self.api.get(path)["status"]

    def forecast(self, **options):
        return unpack(pack(ForecastDrains([self.name], "blocked", **options).among(self.api)))

    def obstacles(self, **options):
        forecast = self.forecast(**options)
        assert forecast.findings(["elsewhere"]) == []
        return found(forecast.findings([self.name]))

    def losing(self, **options):
        findings = losses(self.forecast(**options).evictions, ())
        return {finding.subject.partition("/")[2] for finding in findings}

    def ending(self):
        pods = self.api.list(self.pods)
        return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}

    def await_whole(self, timeout, settle, allowed=()):
        owners.await_whole(Machine(), self.api, [self.name], timeout, settle, allowed)


@pytest.fixture
def own(server, request):
    with connect(server.admin) as api:
        yield Workloads(api, f"t{abs(hash(request.node.name))}")


@pytest.fixture(scope="module")
def budgets_are_counted(plane, server):
    """By the real controller."""
    flags = ("--controllers=disruption", "--leader-elect=false", "--secure-port=0")
    plane.start("controllers", plane.programs / MANAGER, f"--kubeconfig={server.admin}", *flags)


@pytest.mark.usefixtures("budgets_are_counted")
@pytest.mark.parametrize(
    ("spec", "never"),
    [
        ({"minAvailable": 2}, False),
        ({"maxUnavailable": "1%"}, False),
        ({"minAvailable": 3}, True),
        ({"minAvailable": "90%"}, True),
        ({"maxUnavailable": 0}, True),
    ],
)
def test_a_budget_is_refused_just_if_the_api_server_would_never_evict(own, spec, never):
    own.stateful_set(3, ready=3)
    own.budget(
        "db", {"matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]}, **spec
    )
    assert own.counted("db", 3)["disruptionsAllowed"] == (0 if never else 1)
    assert own.obstacles() == ({("blocked", f"{own.name}/db")} if never else set())


@pytest.mark.usefixtures("budgets_are_counted")
@pytest.mark.parametrize("operated", [False, True])
def test_accepting_a_budget_helps_only_if_an_operator_may_release_it(own, operated):
    own.stateful_set(1, ready=1)
    own.budget("db", {}, [owner("kafka.strimzi.io/v1", "Kafka", "db")] * operated, minAvailable=1)
    own.counted("db", 1)
    name = f"{own.name}/db"
    code = "blocked" if operated else "change-refused"
    assert own.obstacles(allowed=[f"blocked:{name}"]) == {(code, name)}
    assert own.obstacles(may_stop=[name]) == set()


@pytest.mark.usefixtures("budgets_are_counted")
@pytest.mark.parametrize("pinned", [False, True])
def test_a_budget_is_refused_if_no_other_node_takes_its_pods(own, pinned):
    own.stateful_set(
        2, ready=2, here=2, spec_of_pods={"nodeSelector": {"gpu": "yes"} if pinned else {}}
    )
    own.budget("db", {}, minAvailable=1)
    own.counted("db", 2)
    assert own.obstacles() == ({("blocked", f"{own.name}/db")} if pinned else set())


@pytest.mark.usefixtures("budgets_are_counted")
def test_a_budget_that_is_used_up_is_refused(own):
    for name, node, ready in (("a", own.name, True), ("b", "other", False)):
        own.pod(name, node, ownerReferences=[owner("example.com/v1", "Thing", "web")])
        own.report(name, ready)
    own.budget("web", {}, minAvailable=1)
    assert own.counted("web", 1)["disruptionsAllowed"] == 0
    assert own.obstacles() == {("workload-unwell", f"{own.name}/web")}


@pytest.fixture
def evict(own, server, plane, tmp_path, monkeypatch):
    """With the real kubectl. No kubelet ends the pods, so each drain runs out of time."""
    monkeypatch.setenv("PATH", f"{plane.programs}:{os.environ['PATH']}")
    machine = Machine(str(write_tree(tmp_path, {ADMIN_CONF: server.admin_conf()})))

    def call(*may_stop):
        with pytest.raises(Refusal, match="cannot be drained") as refusal:
            drain.evict(
                machine, own.api, [own.name], 1, [f"{own.name}/{name}" for name in may_stop]
            )
        return refusal.value.fix

    return call


@pytest.mark.usefixtures("budgets_are_counted")
def test_only_the_pods_of_a_named_budget_are_stopped_and_with_their_grace(own, evict):
    own.stateful_set(1, ready=1)
    own.budget("db", {}, minAvailable=1)
    own.counted("db", 1)
    assert f"budget {own.name}/db, add it to lockstep_drain_may_stop" in evict("another")
    assert own.ending() == set()
    evict("db")
    assert own.api.get(f"{own.pods}/db-0")["metadata"]["deletionGracePeriodSeconds"] == 30


PRIMARY = {"cnpg.io/cluster": "pg", "cnpg.io/instanceRole": "primary"}


@pytest.mark.usefixtures("budgets_are_counted")
@pytest.mark.parametrize("labels", [PRIMARY, {"longhorn.io/component": "instance-manager"}])
def test_a_budget_that_its_operator_releases_is_waited_for_and_never_forced(own, evict, labels):
    spec = {"restartPolicy": "Never", "volumes": [{"name": "scratch", "emptyDir": {}}]}
    own.pod("one", own.name, spec, labels=labels, ownerReferences=[owner("a.io/v1", "Own", "pg")])
    own.report("one", True)
    own.budget("one", {"matchLabels": labels}, minAvailable=1)
    own.counted("one", 1)
    if labels is PRIMARY:
        assert own.obstacles(may_stop=[f"{own.name}/one"]) == {("blocked", f"{own.name}/one")}
        own.pod("two", "other", labels=PRIMARY | {"cnpg.io/instanceRole": "replica"})
    assert (own.obstacles(), own.losing()) == (set(), set())
    assert "has not released the budget" in evict("one")
    assert own.ending() == set()


SAFE = evictions.SAFE_TO_EVICT
WEB = {"ownerReferences": [owner("apps/v1", "ReplicaSet", "web-7f")], "labels": {"pod-template-hash": "7f"}}  # fmt: skip
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


@pytest.mark.parametrize(
    ("volume", "annotations", "lost"),
    [
        ({"emptyDir": {}}, {}, True),
        ({"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}, {}, True),
        ({"emptyDir": {"medium": "Memory"}}, {}, False),
        ({"emptyDir": {}}, {SAFE: "true"}, False),
        ({"emptyDir": {}}, {f"{SAFE}-local-volumes": "logs,data"}, False),
        ({"emptyDir": {}}, {f"{SAFE}-local-volumes": "logs"}, True),
        ({"hostPath": {"path": "/srv"}}, {}, False),
        ({"hostPath": {"path": "/srv"}}, {SAFE: "false"}, True),
        ({"hostPath": {"path": "/srv"}}, {"karpenter.sh/do-not-disrupt": "true"}, True),
    ],
)
def test_a_volume_that_goes_with_its_pod_is_a_loss(own, volume, annotations, lost):
    spec = {"volumes": [{"name": "data", **volume}]}
    own.pod("web-7f-x", own.name, spec, annotations=annotations, **WEB)
    assert own.losing() == ({"web"} if lost else set())


def test_a_pod_that_nothing_makes_again_is_a_loss(own):
    own.pod("bare", own.name)
    own.pod("step", own.name, {"restartPolicy": "Never"}, ownerReferences=[owner("a.io/v1", "Workflow", "flow")])  # fmt: skip
    own.pod("agent", own.name, {"volumes": [{"name": "a", "emptyDir": {}}]}, ownerReferences=[owner("apps/v1", "DaemonSet", "agent")])  # fmt: skip
    own.pod("elsewhere", "other")
    own.pod("ending", own.name)
    own.api.delete(f"{own.pods}/ending")
    assert own.losing() == {"bare", "flow"}


IGNORED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
FATAL = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}}
INDEXED = {"completionMode": "Indexed", "completions": 1}


@pytest.mark.parametrize(
    ("job", "lost"),
    [
        ({}, set()),
        ({"backoffLimit": 0}, {"job"}),
        ({"backoffLimit": 2, "failed": 1}, set()),
        ({"backoffLimit": 2, "failed": 2}, {"job"}),
        ({"backoffLimit": 0, "owners": [owner("batch/v1", "CronJob", "nightly")]}, {"nightly"}),
        ({"backoffLimit": 0, "podFailurePolicy": {"rules": [IGNORED, FATAL]}}, set()),
        ({"podFailurePolicy": {"rules": [FATAL, IGNORED]}}, {"job"}),
        ({"backoffLimitPerIndex": 0, **INDEXED}, {"job"}),
        ({"backoffLimitPerIndex": 1, **INDEXED}, set()),
    ],
)
def test_a_job_is_a_loss_if_an_eviction_would_fail_it(own, job, lost):
    own.job(**job)
    assert own.losing() == lost


def test_a_volume_on_the_node_is_lost_only_if_the_node_leaves(own):
    volume = {"accessModes": CLAIM["accessModes"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/srv"}}  # fmt: skip
    own.api.write(
        "POST", "/api/v1/persistentvolumes", {"metadata": {"name": "disk"}, "spec": volume}
    )
    claim = {"metadata": {"name": "data"}, "spec": CLAIM | {"volumeName": "disk"}}
    own.api.write("POST", f"/api/v1/namespaces/{own.name}/persistentvolumeclaims", claim)
    spec = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    own.pod("web-7f-x", own.name, spec, **WEB)
    assert (own.losing(), own.losing(for_good=True)) == (set(), {"web"})


def test_a_volume_is_empty_if_it_has_no_file_at_any_depth(tmp_path):
    folder = tmp_path / "var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir"
    for name in ("unused", "plumbing/sub", "filled/sub", "linked"):
        (folder / name).mkdir(parents=True)
    os.mkfifo(folder / "plumbing/pipe")
    (folder / "filled/sub/.file").touch()
    (folder / "linked/current").symlink_to("gone")
    empty = evictions.ListEmptyVolumes().serve(Machine(str(tmp_path)))
    assert sorted(empty) == ["1/plumbing", "1/unused"]


@pytest.mark.usefixtures("budgets_are_counted")
def test_two_budgets_are_refused(own):
    own.stateful_set(2, ready=2)
    own.budget("all", {}, maxUnavailable=1)
    own.budget("db", {"matchLabels": {"app": "db"}}, maxUnavailable=1)
    own.budget("none", None, maxUnavailable=0)
    own.counted("all", 2)
    own.counted("db", 2)
    assert own.obstacles() == {("blocked", f"{own.name}/db")}
    assert own.obstacles(may_stop=[f"{own.name}/all", f"{own.name}/db"]) == set()


def test_a_stateful_set_that_lacks_a_member_is_refused(own):
    own.stateful_set(3, ready=2)
    assert own.obstacles() == {("workload-unwell", f"{own.name}/db")}


def test_nothing_is_evicted_with_no_controller_manager_unless_the_user_has_cordoned(own):
    with pytest.raises(Refusal, match="no controller manager has answered"):
        drain.cordon(Machine(), own.api, [own.name], 0)
    drain.uncordon(own.api, [own.name])
    own.api.write("PATCH", f"/api/v1/nodes/{own.name}", {"spec": {"unschedulable": True}})
    drain.cordon(Machine(), own.api, [own.name], 0)


def test_a_drain_waits_for_the_successor_of_a_controller_manager_that_led(own, plane, server):
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    held = {"holderIdentity": "gone", "leaseDurationSeconds": 3}
    own.api.write("POST", leases, {"metadata": {"name": MANAGER}, "spec": held})
    flags = (f"--kubeconfig={server.admin}", "--controllers=nodelifecycle", "--secure-port=0")
    successor = plane.start("successor", plane.programs / MANAGER, *flags)
    try:
        drain.cordon(Machine(), own.api, [own.name], 120)
        assert own.api.get(f"{leases}/{MANAGER}")["spec"]["holderIdentity"] != "gone"
    finally:
        successor.kill()


def test_an_owner_that_is_not_whole_again_stops_this_run_and_the_next(own):
    own.stateful_set(3, ready=3)
    owners.note(own.api, own.name)
    own.report("db-0", False)
    for _run in range(2):
        with pytest.raises(Refusal, match="has 2 ready pods, and had 3"):
            own.await_whole(0, 0)
        owners.note(own.api, own.name)
    own.await_whole(0, 0, [f"workload-unwell:{own.name}/db"])
    assert "evicted" not in json.dumps(
        own.api.get(f"/api/v1/nodes/{own.name}")["metadata"].get("annotations")
    )


def test_a_pod_that_was_unready_before_is_not_waited_for(own):
    own.stateful_set(3, ready=2)
    owners.note(own.api, own.name)
    assert [owner.ready for owner in owners.noted(own.api, own.name)] == [2]
    own.await_whole(0, 0)


def test_a_pod_that_is_ready_too_early_begins_its_settling_anew(own, monkeypatch):
    own.stateful_set(3, ready=3)
    owners.note(own.api, own.name)
    clock, unready = [0], range(5, 8)

    def second(_seconds):
        clock[0] += 1
        own.report("db-0", clock[0] not in unready)

    monkeypatch.setattr(Machine, "monotonic", lambda _: clock[0])
    monkeypatch.setattr(Machine, "sleep", lambda _, seconds: second(seconds))
    own.await_whole(60, 10)
    assert clock == [unready.stop + 10]


@pytest.mark.parametrize(
    ("ready", "started", "renewed", "waited"),
    [
        ("00:00", "00:00", "00:30", 0),
        ("00:26", "00:00", "00:30", 6),
        ("00:00", "00:27", "00:30", 7),
        ("00:00", "00:00", "00:02", 8),
        ("00:40", "00:00", "00:30", 10),
        ("00:00", "00:00", None, 10),
    ],
    ids=["long ago", "lately", "restarted", "silent kubelet", "since the renewal", "no lease"],
)
def test_the_time_that_a_pods_own_node_vouches_for_counts(
    own, monkeypatch, ready, started, renewed, waited
):
    """The node's clock is years behind."""
    own.stateful_set(1, ready=1)
    owners.note(own.api, own.name)
    condition = {"type": "Ready", "status": "True", "lastTransitionTime": f"2020-01-01T00:{ready}Z"}
    container = {"name": "main", "state": {"running": {"startedAt": f"2020-01-01T00:{started}Z"}}}
    status = {"conditions": [condition], "containerStatuses": [container]}
    own.api.write("PATCH", f"{own.pods}/db-0/status", {"status": status})
    if renewed:
        spec = {"renewTime": f"2020-01-01T00:{renewed}.000000Z"}
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
        own.api.write("POST", leases, {"metadata": {"name": own.name}, "spec": spec})
    slept = []
    monkeypatch.setattr(Machine, "monotonic", lambda _: sum(slept))
    monkeypatch.setattr(Machine, "sleep", lambda _, seconds: slept.append(seconds))
    own.await_whole(60, 10)
    assert sum(slept) == waited


def test_an_api_in_use_is_known_with_the_version_that_removes_it(server):
    with connect(server.admin) as api:
        api.get(f"/apis/{BETA}/validatingadmissionpolicies")
        api.get("/api/v1/componentstatuses")
        asked = list(usage.deprecated_apis(Machine(), "cp1", server.url, api.access))
    assert asked == [usage.DeprecatedApi(f"{BETA}/validatingadmissionpolicies", "1.34", "cp1")]
