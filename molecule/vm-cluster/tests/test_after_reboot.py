import json

from lab.home import wait_for


def test_the_node_comes_back_ready_and_a_pod_reads_the_value(kubectl, node):
    boot = node("vm").check_output("cat /proc/sys/kernel/random/boot_id")

    def ready_since_this_boot():
        try:
            status = kubectl("get", "node/vm", "-ojson")["status"]
        except AssertionError:
            return False
        return (
            status["nodeInfo"]["bootID"] == boot
            and {c["type"]: c["status"] for c in status["conditions"]}["Ready"] == "True"
        )

    wait_for(ready_since_this_boot, "the node", 900)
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
