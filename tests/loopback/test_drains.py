"""What precedes and follows a drain, against a real API server. The tests are its kubelets."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import drain, owners
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import obstacles, usage
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    FindObstacles,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from control_plane import until
from support import found

BETA = "admissionregistration.k8s.io/v1beta1"
MANAGER = "kube-controller-manager"
CONTAINERS = {"containers": [{"name": "main", "image": "none"}]}


@pytest.fixture(scope="module")
def server(plane):
    flags = ("--disable-admission-plugins=ServiceAccount", f"--runtime-config={BETA}=true")
    started = plane.api_server("drains", *flags).wait()
    started.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    return started


class Workloads:
    """A namespace and a node of the same name, for one test."""

    def __init__(self, api, name):
        self.api, self.name, self.pods = api, name, f"/api/v1/namespaces/{name}/pods"
        for kind in ("namespaces", "nodes"):
            api.write("POST", f"/api/v1/{kind}", {"metadata": {"name": name}})

    def stateful_set(self, replicas, ready):
        """Its first pod is on the node."""
        labels = {"labels": {"app": "db"}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels["labels"]}, "template": {"metadata": labels, "spec": CONTAINERS}}  # fmt: skip
        path = f"/apis/apps/v1/namespaces/{self.name}/statefulsets"
        uid = self.api.write("POST", path, {"metadata": {"name": "db"}, "spec": spec})["metadata"][
            "uid"
        ]
        owner = {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "name": "db",
            "uid": uid,
            "controller": True,
        }
        for number in range(replicas):
            self.pod(
                f"db-{number}", "other" if number else self.name, ownerReferences=[owner], **labels
            )
            self.report(f"db-{number}", number < ready)

    def pod(self, name, node, **metadata):
        body = {"metadata": {"name": name, **metadata}, "spec": {**CONTAINERS, "nodeName": node}}
        self.api.write("POST", self.pods, body)

    def report(self, name, ready):
        condition = {"type": "Ready", "status": str(ready)}
        status = {"phase": "Running", "conditions": [condition]}
        self.api.write("PATCH", f"{self.pods}/{name}/status", {"status": status})

    def budget(self, name, selector, **spec):
        body = {"metadata": {"name": name}, "spec": {"selector": selector, **spec}}
        self.api.write("POST", f"/apis/policy/v1/namespaces/{self.name}/poddisruptionbudgets", body)

    def obstacles(self):
        answer = unpack(pack(list(FindObstacles([self.name], "blocked").among(self.api))))
        assert obstacles.findings(answer, ["elsewhere"]) == []
        return found(obstacles.findings(answer, [self.name]))

    def await_whole(self, timeout, settle, allowed=()):
        owners.await_whole(self.api, [self.name], timeout, settle, allowed)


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
    path = f"/apis/policy/v1/namespaces/{own.name}/poddisruptionbudgets/db"
    until(lambda: own.api.get(path)["status"]["currentHealthy"] == 3, "the budget's status")
    assert own.obstacles() == ({("blocked", f"{own.name}/db")} if never else set())
    assert own.api.get(path)["status"]["disruptionsAllowed"] == (0 if never else 1)


def test_two_budgets_and_a_pod_with_no_controller_are_refused(own):
    own.stateful_set(2, ready=2)
    own.budget("all", {}, maxUnavailable=1)
    own.budget("db", {"matchLabels": {"app": "db"}}, maxUnavailable=1)
    own.budget("none", None, maxUnavailable=0)
    own.pod("bare", own.name)
    own.pod("elsewhere", "other")
    assert own.obstacles() == {("blocked", f"{own.name}/{name}") for name in ("db", "bare")}


def test_a_stateful_set_that_lacks_a_member_is_refused(own):
    own.stateful_set(3, ready=2)
    assert own.obstacles() == {("workload-unwell", f"{own.name}/db")}


def test_nothing_is_evicted_with_no_controller_manager_unless_the_user_has_cordoned(own):
    with pytest.raises(Refusal, match="no controller manager has answered"):
        drain.drain(own.api, [own.name], 0)
    drain.uncordon(own.api, [own.name])
    own.api.write("PATCH", f"/api/v1/nodes/{own.name}", {"spec": {"unschedulable": True}})
    drain.cordon(own.api, [own.name], 0)


def test_a_drain_waits_for_the_successor_of_a_controller_manager_that_led(own, plane, server):
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    held = {"holderIdentity": "gone", "leaseDurationSeconds": 3}
    own.api.write("POST", leases, {"metadata": {"name": MANAGER}, "spec": held})
    flags = (f"--kubeconfig={server.admin}", "--controllers=nodelifecycle", "--secure-port=0")
    successor = plane.start("successor", plane.programs / MANAGER, *flags)
    try:
        drain.cordon(own.api, [own.name], 120)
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

    monkeypatch.setattr(
        owners, "time", type("Clock", (), {"monotonic": lambda: clock[0], "sleep": second})
    )
    own.await_whole(60, 10)
    assert clock == [unready.stop + 10]


def test_an_api_in_use_is_known_with_the_version_that_removes_it(server):
    with connect(server.admin) as api:
        api.get(f"/apis/{BETA}/validatingadmissionpolicies")
        api.get("/api/v1/componentstatuses")
        asked = list(usage.deprecated_apis("cp1", server.url, api.access))
    assert asked == [usage.DeprecatedApi(f"{BETA}/validatingadmissionpolicies", "1.34", "cp1")]
