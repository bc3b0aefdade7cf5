"""Decisions that the lab cannot stage. The cluster scenario has the others, on real hosts."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.cluster import membership
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils import runtime
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.site import plan, record
from support import found, inventory, write_tree


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def fresh(name, **changes):
    address = f"192.0.2.{name[-1]}{len(name)}"
    return {
        "hostname": name, "addresses": [address], "default_addresses": {"4": address, "6": None},
        "state": "fresh", "remains": [], "record": None, "ca": None, "offset": (0, 1),
        "distribution": "Debian", "apt": True, "systemd": True, "cgroup": 2, "swap": [], "cni_configs": [],
        "versions": dict.fromkeys(("kubeadm", "kubelet", "kubectl", "containerd")),
        "containerd": {"version": None, "pause": None, "files": {runtime.CONFIG: None}},
        **changes,
    }  # fmt: skip


def member(model, name, **changes):
    facts, host, mode = fresh(name), model.hosts[name], "init" if name == "cp1" else "join"
    settings = record.settings(host, Identity(name, tuple(facts["addresses"])), mode)
    facts["containerd"]["files"] = runtime.files(
        runtime.wanted(model.cluster, host, facts["containerd"]), facts["containerd"]
    )
    return facts | {
        "state": "member", "ca": "ours", "cluster": {"nodes": {}}, "versions": dict.fromkeys(facts["versions"], "1.32.3"),
        "record": {"mode": mode, "settings": settings, "shared_kubelet": model.cluster.kubelet}, **changes,
    }  # fmt: skip


def make(model, *facts, limit=None):
    by_name = {entry["hostname"]: entry for entry in facts}
    return plan.make(model.cluster, model.hosts, by_name, limit or set(by_name))


@pytest.mark.parametrize(
    ("variables", "facts", "expected"),
    [
        ({}, {"apt": False}, {("host-unsupported", "packages")}),
        ({"packages": "present"}, {"apt": False, "versions": dict.fromkeys(("kubeadm", "kubelet", "kubectl", "containerd"), "1.32.3")}, set()),
        ({"packages": "present"}, {"versions": {"kubeadm": "1.31.0", "kubelet": "1.32.3", "kubectl": "1.30.0", "containerd": None}}, {("host-unsupported", "kubeadm"), ("host-unsupported", "containerd")}),
        ({"kubernetes_version": "1.35.0"}, {"cgroup": 1}, {("host-cgroup", "cgroup")}),
        ({"kubernetes_version": "1.35.0", "kubelet_configuration": {"failCgroupV1": False}}, {"cgroup": 1}, set()),
        ({"swap": "unmanaged"}, {"swap": ["/swap"]}, {("swap-config", "failSwapOn")}),
        ({"node_address": "198.51.100.1"}, {}, {("host-address", "198.51.100.1")}),
        ({}, {"default_addresses": {"4": None}}, {("host-address", "cp1")}),
        ({"pod_subnet": "192.0.0.0/16"}, {}, {("address-in-cidr", "192.0.0.0/16")}),
    ],
)  # fmt: skip
def test_a_host_is_judged_by_its_facts(variables, facts, expected):
    assert (
        found(make(inventory({"cp1": {}}, **variables), fresh("cp1", **facts)).findings) == expected
    )


def test_a_slow_answer_is_not_clock_skew():
    assert not found(make(inventory(), fresh("cp1"), fresh("w1", offset=(-40, 2))).findings)
    assert found(make(inventory(), fresh("cp1"), fresh("w1", offset=(-40, -30))).findings) == {
        ("host-clock", "clock")
    }


def test_no_cluster_is_made_while_a_control_plane_host_is_unseen_or_left_out():
    model = inventory({"cp1": {}, "cp2": {}, "w1": {}}, control_plane_endpoint="lb")
    assert found(make(model, fresh("cp1")).findings) == {("change-refused", "init")}
    assert found(make(model, fresh("cp1"), fresh("cp2"), fresh("w1"), limit={"w1"}).findings) == {
        ("change-refused", "init")
    }


def test_a_fresh_first_host_joins_the_cluster_that_another_holds():
    model = inventory({"cp1": {}, "cp2": {}}, control_plane_endpoint="lb")
    made = make(model, fresh("cp1"), member(model, "cp2"))
    assert (made.creating, made.leader, made.joining, found(made.findings)) == (
        False,
        "cp2",
        ["cp1"],
        set(),
    )


def test_a_worker_of_another_cluster_is_refused():
    model = inventory()
    assert found(make(model, member(model, "cp1"), member(model, "w1", ca="theirs")).findings) == {
        ("host-remains", "w1")
    }


def test_a_new_host_may_differ_but_not_inherit_what_it_does_not_want():
    cp1 = member(inventory({"cp1": {}}, kubelet_configuration={"maxPods": 50}), "cp1")
    for own, expected in (({"maxPods": 9}, set()), ({}, {("change-refused", "maxPods")})):
        model = inventory(
            {
                "cp1": {"kubelet_configuration": {"maxPods": 50}},
                "w1": {"kubelet_configuration": own},
            }
        )
        assert found(make(model, cp1, fresh("w1")).findings) == expected


def test_a_dropped_gate_is_refused_and_a_preflight_option_is_not():
    cp1 = member(inventory({"cp1": {}}, feature_gates={"ImageVolume": True}), "cp1")
    model = inventory(
        {"cp1": {}}, init_configuration={"nodeRegistration": {"ignorePreflightErrors": ["NumCPU"]}}
    )
    assert found(make(model, cp1).findings) == {("change-refused", "ImageVolume")}


def test_another_clusters_kubeconfig_is_never_overwritten(tmp_path):
    write_tree(tmp_path, {".kube/lockstep/kubernetes-192.0.2.13.conf": "clusters: []"})
    assert {code for code, _ in found(make(inventory(), fresh("cp1")).findings)} == {
        "kubeconfig-taken"
    }


@pytest.mark.parametrize(("subnet", "good"), [("10.244.0.0/16", True), ("10.200.0.0/16", False)])
def test_flannel_must_serve_the_pod_subnet(tmp_path, subnet, good):
    manifest = {"kind": "ConfigMap", "data": {"net-conf.json": '{"Network": "10.244.0.0/16"}'}}
    (tmp_path / "flannel.yml").write_text(json.dumps(manifest), encoding="utf-16")
    made = make(
        inventory(pod_subnet=subnet, network_manifests=[str(tmp_path / "flannel.yml")]),
        fresh("cp1"),
    )
    assert (not made.findings) == good


@pytest.mark.parametrize(
    ("joined", "ca", "state"),
    [
        (True, "ours", "member"),
        (True, "theirs", "foreign"),
        (False, "ours", "interrupted"),
        (None, "ours", "foreign"),
    ],
)
def test_membership_needs_our_record_and_its_ca(tmp_path, joined, ca, state):
    files = {membership.CA: ca, membership.KUBELET_CONF: ""}
    if joined is not None:
        files[membership.RECORD] = json.dumps(
            {"format": 1, "joined": joined, "ca": membership.digest("ours")}
        )
    assert membership.observe(Tree(str(write_tree(tmp_path, files))), None)["state"] == state
