"""Decisions that the lab cannot stage. The cluster scenario has the others, on real hosts."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree, digest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import membership
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import System
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    Membership,
    Record,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    EtcdState,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import host_checks as hosts
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import layout
from facts import fresh, member, without_record
from support import found, inventory, write_tree


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def make(model, *facts, limit=None):
    by_name = {entry.hostname: entry for entry in facts}
    by_name |= hosts.adopted(model.cluster, model.hosts, by_name)
    return layout.make(model.cluster, model.hosts, by_name, limit or set(by_name))


@pytest.mark.parametrize(
    ("variables", "facts", "expected"),
    [
        ({}, {"system": System(installs=False)}, {("host-unsupported", "packages")}),
        ({"packages": "present"}, {"system": System(installs=False), "versions": dict.fromkeys(("kubeadm", "kubelet", "kubectl", "containerd"), "1.32.3")}, set()),
        ({"packages": "present"}, {"versions": {"kubeadm": "1.31.0", "kubelet": "1.32.3", "kubectl": "1.30.0", "containerd": None}}, {("host-unsupported", "kubeadm"), ("host-unsupported", "containerd")}),
        ({"kubernetes_version": "1.35.0"}, {"system": System(cgroup=1)}, {("host-cgroup", "cgroup")}),
        ({"kubernetes_version": "1.35.0", "kubelet_configuration": {"failCgroupV1": False}}, {"system": System(cgroup=1)}, set()),
        ({"swap": "unmanaged"}, {"system": System(swap=["/swap"])}, {("swap-config", "failSwapOn")}),
        ({"node_address": "198.51.100.1"}, {}, {("host-address", "198.51.100.1")}),
        ({}, {"default_addresses": {"4": None}}, {("host-address", "cp1")}),
        ({"pod_subnet": "192.0.0.0/16"}, {}, {("address-in-cidr", "192.0.0.0/16")}),
    ],
)  # fmt: skip
def test_a_host_is_judged_by_its_facts(variables, facts, expected):
    assert (
        found(make(inventory({"cp1": {}}, **variables), fresh("cp1", **facts)).findings) == expected
    )


@pytest.mark.parametrize(
    ("kubernetes", "containerd", "expected"),
    [
        ("1.31.4", "1.5.9", [("error", "host-runtime")]),
        ("1.31.4", "1.6.20", []),
        ("1.32.3", "1.6.20", [("warning", "runtime-version")]),
        ("1.33.4", "1.7.24", []),
        ("1.34.3", "1.7.24", [("warning", "runtime-version")]),
        ("1.34.3", "2.2.0", []),
        ("1.35.0", "1.7.28", []),
        ("1.35.0", "2.0.7", [("warning", "runtime-version")]),
        ("1.37.0", "1.7.30", [("warning", "runtime-version")]),
        ("1.37.0", "2.3.1", []),
        ("1.37.0", None, []),
    ],
)
def test_containerds_version_is_judged_by_that_of_kubernetes(kubernetes, containerd, expected):
    facts = fresh("cp1")
    facts.containerd["version"] = containerd
    findings = make(inventory({"cp1": {}}, kubernetes_version=kubernetes), facts).findings
    assert [(f.severity, f.code) for f in findings if f.subject == "containerd"] == expected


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


@pytest.mark.parametrize("lost", ["cp1", "w1"])
def test_a_node_that_has_lost_its_record_is_known_by_its_ca(lost):
    model = inventory()
    facts = {name: member(model, name) for name in model.hosts}
    facts[lost] = without_record(facts[lost])
    made = make(model, *facts.values())
    assert (made.adopted, made.creating, found(made.findings)) == ([lost], False, set())


def test_a_lone_node_with_no_record_is_not_told_to_reset():
    model = inventory({"cp1": {}})
    (finding,) = (
        f
        for f in make(model, without_record(member(model, "cp1"))).findings
        if f.severity == "error"
    )
    assert 'lockstep_cluster_ca: "sha256:ours"' in finding.fix
    assert "reset" not in str(finding)


def test_no_cluster_is_made_where_the_inventory_or_the_endpoint_shows_one():
    for model, facts in (
        (inventory({"cp1": {}}, cluster_ca="sha256:" + "0" * 64), fresh("cp1")),
        (inventory({"cp1": {}}, control_plane_endpoint="lb"), fresh("cp1", endpoint_answers=True)),
    ):
        assert found(make(model, facts).findings) == {("change-refused", "init")}


@pytest.mark.parametrize(
    "worker", [None, fresh("w1", membership=Membership("foreign", [membership.KUBELET_CONF]))]
)
def test_no_cluster_is_made_while_a_worker_outside_the_run_may_be_in_one(worker):
    made = make(inventory(), fresh("cp1"))
    assert not list(layout.outside_workers(made, {"w1": fresh("w1")}))
    assert found(layout.outside_workers(made, {"w1": worker})) == {("change-refused", "init")}


def test_a_killed_init_is_taken_back_where_it_ran():
    model = inventory({"cp1": {}, "cp2": {}}, control_plane_endpoint="lb")
    made = make(
        model,
        fresh("cp1"),
        fresh("cp2", membership=Membership("interrupted", record=Record("init"))),
    )
    assert (made.creating, made.leader, made.joining) == (True, "cp2", ["cp1"])


def test_no_control_plane_node_joins_while_a_member_of_etcd_is_down():
    model = inventory({"cp1": {}, "cp2": {}, "w3": {}}, control_plane_endpoint="lb")
    etcd = EtcdState(True, [EtcdMember("gone", "down", "9")])
    cp1 = member(model, "cp1", cluster=Overview(etcd=etcd))
    assert found(make(model, cp1, fresh("cp2")).findings) == {("cluster-unhealthy", "gone")}
    assert not found(make(model, cp1, fresh("w3")).findings)


def test_a_host_whose_api_server_is_ready_leads():
    model = inventory({"cp1": {}, "cp2": {}}, control_plane_endpoint="lb")
    ailing = member(model, "cp1", api_fault="down")
    assert make(model, ailing, member(model, "cp2")).leader == "cp2"


@pytest.mark.parametrize(
    ("endpoint", "good"),
    [("192.0.2.100:8443", True), ("[2001:db8::1]:443", True), ("192.0.2.100:6443", False), ("192.0.2.100", False), ("lb:8443", False), ("192.0.2.1:8443", False), (None, False)],
)  # fmt: skip
def test_a_virtual_address_is_a_free_address_with_its_own_port(endpoint, good):
    model = inventory(
        {"cp1": {"node_address": "192.0.2.1"}},
        virtual_address=True,
        control_plane_endpoint=endpoint,
    )
    assert found(model.findings) == (
        set() if good else {("variable-conflict", "lockstep_virtual_address")}
    )


def test_another_clusters_kubeconfig_is_never_overwritten(tmp_path):
    write_tree(tmp_path, {".kube/lockstep/kubernetes-192.0.2.13.conf": "clusters: []"})
    assert {code for code, _ in found(make(inventory(), fresh("cp1")).findings)} == {
        "kubeconfig-taken"
    }


@pytest.mark.parametrize(
    ("subnet", "good"), [("10.244.0.0/16", True), ("10.200.0.0/16", False), ([], False)]
)
def test_flannel_must_serve_the_pod_subnet(tmp_path, subnet, good):
    manifest = {"kind": "ConfigMap", "data": {"net-conf.json": '{"Network": "10.244.0.0/16"}'}}
    (tmp_path / "flannel.yml").write_text(json.dumps(manifest), encoding="utf-16")
    made = make(
        inventory(pod_subnet=subnet, network_manifests=[str(tmp_path / "flannel.yml")]),
        fresh("cp1"),
    )
    assert [finding.code for finding in made.findings] == ([] if good else ["network-plugin"])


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
        files[membership.RECORD] = json.dumps({"format": 1, "joined": joined, "ca": digest("ours")})
    assert membership.observe(Tree(str(write_tree(tmp_path, files))), None).state == state
