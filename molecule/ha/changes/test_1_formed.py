import pytest
from lab import control

CONTROL_PLANE = ("cp1", "cp2", "cp3")


def test_one_host_has_the_virtual_address_and_the_kubeconfig_uses_it(kubectl, node):
    assert (
        sum("192.0.2.100" in node(name).check_output("ip address") for name in CONTROL_PLANE) == 1
    )
    assert "server: https://192.0.2.100:8443" in kubectl("config", "view")
    assert kubectl("get", "--raw", "/readyz") == "ok"


def test_only_the_worker_takes_workloads(kubectl, taints):
    names = [node["metadata"]["name"] for node in kubectl("get", "nodes", "-ojson")["items"]]
    assert [name for name in names if not taints(name)] == ["w1"]
    assert len(names) == 4


def test_the_shared_certificates_are_withdrawn(kubectl):
    assert kubectl("get", "secrets", "-A", "-ojson")["items"] == []


@pytest.mark.long
def test_no_second_cluster_is_made_by_an_inventory_that_has_lost_the_first(
    play, node, tmp_path, request
):
    control.add(["cp4"])
    groups = "kube_control_plane: {hosts: {cp4: {ansible_host: lab-cp4}}}\nkube_node: {hosts: {w1: {ansible_host: lab-w1}}}"
    (tmp_path / "hosts.yml").write_text(groups)
    lab = request.path.parents[1] / "inventory/lab.yml"
    run = play(
        "site",
        "--limit=cp4",
        "-i",
        tmp_path / "hosts.yml",
        inventory=lab,
        lockstep_control_plane_endpoint="192.0.2.100:8443",
    )
    assert not run.ok
    assert "An API server already answers at 192.0.2.100:8443" in run.text, str(run)
    assert "w1 is in a cluster already" in run.text
    assert not node("cp4").exists("kubeadm")
