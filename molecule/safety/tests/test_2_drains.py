"""What a drain would destroy, and budgets that cannot be met. The tests drain only w1."""

import json

import pytest
from lab.home import wait_for

NAMESPACE = "--namespace=drains"
WAIT = "trap exit TERM; busybox sleep 9999 & wait"
# It drains, and needs no reboot.
RESTART = {"lockstep_restart": "kubelet", "lockstep_drain": True}


def pod_spec(script=WAIT, volume=None, **more):
    container = {"name": "main", "image": "lab.test/busybox:1", "command": ["busybox", "sh", "-c", script]}  # fmt: skip
    spec = {"nodeSelector": {"kubernetes.io/hostname": "w1"}, "containers": [container], **more}
    if volume is not None:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", "emptyDir": volume}]
    return spec


def manifest(version, kind, name, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(name, spec, labels=None, annotations=None):
    labels = labels or {"app": name}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", "Deployment", name, spec)


def budget(name, labels):
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    return manifest("policy/v1", "PodDisruptionBudget", name, spec)


@pytest.fixture
def pods(kubectl):
    def read():
        found = kubectl(NAMESPACE, "get", "pods", "-ojson")["items"]
        return {pod["metadata"]["uid"] for pod in found}

    return read


@pytest.fixture
def start(kubectl, pods):
    def call(*objects):
        kubectl(NAMESPACE, "create", "-f-", stdin="".join(map(json.dumps, objects)))
        count = sum(own["kind"] != "PodDisruptionBudget" for own in objects)
        wait_for(lambda: len(pods()) == count, "the pods", 60)
        kubectl(NAMESPACE, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=120s")

    kubectl("create", "namespace", "drains")
    kubectl(NAMESPACE, "wait", "--for=create", "serviceaccount/default")
    yield call
    kubectl("delete", "namespace", "drains")


def is_cordoned(kubectl):
    return kubectl("get", "node/w1", "-ojson")["spec"].get("unschedulable", False)


def errors(plan):
    return {(f["code"], f["subject"]) for f in plan["findings"] if f["severity"] == "error"}


def test_data_and_work_go_only_when_that_is_accepted(play, plan, kubectl, start, pods):
    write = f"echo precious > /data/file; {WAIT}"
    safe = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    once = {"template": {"spec": pod_spec(restartPolicy="Never")}}
    start(
        deployment("cache", pod_spec(write, {})),
        manifest("batch/v1", "Job", "once", once | {"backoffLimit": 0}),
        manifest("v1", "Pod", "bare", pod_spec()),
        deployment("unused", pod_spec(volume={})),
        deployment("in-memory", pod_spec(write, {"medium": "Memory"})),
        deployment("annotated", pod_spec(write, {}), annotations=safe),
        manifest("batch/v1", "Job", "retried", once),
    )
    before, losing = pods(), ("cache", "once", "bare")
    found = plan("--playbook=reboot", "--limit=w1")
    assert errors(found) == {("drain-loses-data", f"drains/{name}") for name in losing}

    run = play("remove_node", lockstep_remove="w1")
    for name in losing:
        assert f"add drain-loses-data:drains/{name} to lockstep_allow" in run.text, str(run)
    assert (run.ok, pods(), is_cordoned(kubectl)) == (False, before, False)

    run = play("restart", "--limit=w1", lockstep_allow=["drain-loses-data:drains/*"], **RESTART)
    assert run.ok, str(run)
    evicted = next(line for line in run.text.splitlines() if "Evicts" in line)
    assert all(f"{name}" in evicted for name in ("Deployment drains/cache", "Job drains/once"))
    assert (pods() & before, is_cordoned(kubectl)) == (set(), False)


def test_an_accepted_budget_is_refused_first_and_may_be_stopped(play, plan, kubectl, start, pods):
    start(deployment("db", pod_spec()), budget("db", {"app": "db"}))
    before = pods()
    run = play("remove_node", lockstep_remove="w1", lockstep_timeout=10)
    assert "can never be met" in run.text, str(run)

    accepted = {"lockstep_allow": ["drain-blocked:drains/db"], "lockstep_timeout": 10}
    run = play("restart", "--limit=w1", **RESTART, **accepted)
    assert "add drains/db to lockstep_drain_may_stop" in run.text, str(run)
    assert "Nothing was changed" in run.text
    assert pods() == before

    run = play("restart", "--limit=w1", lockstep_drain_may_stop=["drains/db"], **RESTART)
    assert run.ok, str(run)
    assert (len(pods() - before), is_cordoned(kubectl)) == (1, False)


@pytest.mark.long
def test_a_budget_of_longhorn_is_waited_for_and_never_forced(play, kubectl, start, pods):
    """The test is the operator."""
    labels = {"longhorn.io/component": "instance-manager", "longhorn.io/node": "w1"}
    start(deployment("manager", pod_spec(), labels), budget("manager", labels))
    before = pods()
    forced = {"lockstep_drain_may_stop": ["drains/manager"], "lockstep_timeout": 10}
    run = play("restart", "--limit=w1", **RESTART, **forced)
    assert "Longhorn has not released the budget drains/manager" in run.text, str(run)
    assert (pods(), is_cordoned(kubectl)) == (before, False)

    running = play("restart", "--limit=w1", wait=False, **RESTART)
    wait_for(lambda: is_cordoned(kubectl) or running.poll() is not None, "the cordon", 120)
    kubectl(NAMESPACE, "delete", "poddisruptionbudget/manager")
    output = running.communicate()[0].decode()
    assert (running.returncode, pods() & before) == (0, set()), output[-3000:]
