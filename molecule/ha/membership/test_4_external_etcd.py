"""Two fresh control-plane nodes, with etcd on the lab's gateway."""

import pytest
import yaml
from lab import control, debian, network
from lab.home import RUNNING, start_daemon

NODES = ("cp5", "cp6")


@pytest.mark.long
def test_a_cluster_with_external_etcd_is_made_and_gets_a_gate_with_its_api(
    play, node, kubectl, gate_values, request, tmp_path
):
    for name in ("cp2", "cp3", "w1"):
        control.destroy(name)
    (RUNNING / "admin.conf").unlink(missing_ok=True)
    control.add(NODES)
    url = f"http://{network.GATEWAY}:2379"
    etcd = (debian.unpacked("usr/bin/etcd"), "--data-dir", RUNNING / "etcd")
    start_daemon(
        "etcd", *network.INSIDE, *etcd, "--listen-client-urls", url, "--advertise-client-urls", url
    )
    hosts = {
        "kube_control_plane": {"hosts": {name: {"ansible_host": f"lab-{name}"} for name in NODES}}
    }
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(hosts))
    shared = yaml.safe_load((request.path.parents[1] / "inventory/group_vars/all.yml").read_text())
    shared["lockstep_network_manifests"] = [str(request.path.parents[2] / "shared/network.yml")]
    shared["lockstep_control_plane_endpoint"] = "192.0.2.101:8443"
    shared["lockstep_cluster_configuration"]["etcd"] = {"external": {"endpoints": [url]}}

    for gates in ({}, {"DynamicResourceAllocation": True}):
        options = {
            "inventory": request.path.parents[1] / "inventory/lab.yml",
            "lockstep_feature_gates": gates,
        }
        run = play("site", "-i", tmp_path / "hosts.yml", **options, **shared)
        assert run.ok, str(run)
    assert set(gate_values("DynamicResourceAllocation", *NODES).values()) == {True}
    assert "deviceclasses" in kubectl("get", "--raw", "/apis/resource.k8s.io/v1beta1")
    assert not node("cp5").file("/etc/kubernetes/manifests/etcd.yaml").exists
    assert node("cp5").file("/var/lib/lockstep/snapshots").listdir()
