import pytest


@pytest.mark.parametrize("address", ["192.0.2.11", "192.0.2.12", "192.0.2.13"])
def test_each_api_server_is_ready_and_serves_the_api_that_the_gate_needs(kubectl, address):
    server = f"--server=https://{address}:6443"
    assert kubectl(server, "get", "--raw", "/readyz") == "ok"
    assert "deviceclasses" in kubectl(server, "get", "--raw", "/apis/resource.k8s.io/v1beta1")


def test_only_the_worker_takes_workloads(kubectl):
    nodes = kubectl("get", "nodes", "-ojson")["items"]
    assert [node["metadata"]["name"] for node in nodes if not node["spec"].get("taints")] == ["w1"]
    assert len(nodes) == 4


def test_the_shared_certificates_are_withdrawn(kubectl):
    assert kubectl("get", "secrets", "-A", "-ojson")["items"] == []
