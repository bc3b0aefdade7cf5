import json

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def test_the_node_is_ready_when_the_playbook_ends(play, kubectl, node):
    before = node("vm").check_output(BOOT_ID)
    run = play("reboot")
    assert run.ok, str(run)
    found = kubectl("get", "node/vm", "-ojson")
    assert found["status"]["nodeInfo"]["bootID"] == node("vm").check_output(BOOT_ID) != before
    assert {c["type"]: c["status"] for c in found["status"]["conditions"]}["Ready"] == "True"
    assert not found["spec"].get("unschedulable")


def test_a_pod_reads_the_value(kubectl):
    container = {
        "name": "read",
        "image": "lab.test/busybox:1",
        "command": ["busybox", "cat", "/proc/sys/vm/max_map_count"],
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "read"},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    kubectl("apply", "--validate=false", "-f-", stdin=json.dumps(pod))
    kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/read", "--timeout=600s")
    assert kubectl("logs", "read") == "524288\n"


def test_the_shipped_checks_pass(checks):
    run = checks()
    assert run.ok, str(run)
