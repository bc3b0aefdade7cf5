"""What remove_node and reset refuse. The scenario `ha` carries them out."""

from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.evictions import Eviction
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    Forecast,
    ForecastDrains,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    ApiNode,
    EtcdState,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.membership import (
    remove as removal,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.membership import reset
from facts import answering, before_layout, member, without_record
from support import found, inventory

HOSTS = {"cp1": {}, "cp2": {}, "cp3": {}, "w4": {}}


def running(dead=(), endpoint="lb"):
    model = inventory(HOSTS, control_plane_endpoint=endpoint)
    facts = {name: member(model, name) for name in HOSTS}
    nodes = {n: ApiNode(f.addresses, n != "w4", alive=n not in dead) for n, f in facts.items()}
    members = [EtcdMember(n, "down" if n in dead else "", n) for n in model.cluster.control_plane]
    view = Overview(nodes=nodes, etcd=EtcdState(True, members))
    return model, {name: replace(f, cluster=view) for name, f in facts.items() if name not in dead}


def with_option(site, **variables):
    return replace(site, play=replace(site.play, first=inventory(**variables).hosts["cp1"]))


def remove(names, model, facts, hosts=HOSTS, forecast=None):
    site = with_option(before_layout(model, facts, hosts=hosts), remove=names)
    return removal.plan(site, answering({ForecastDrains: forecast or Forecast()}))


def take_down(model, facts, limit, confirmed):
    return reset.plan(
        with_option(before_layout(model, facts, limit), confirm=confirmed), answering()
    )


def steps(plan):
    return [(summary.kind, *summary.hosts) for summary in plan.summaries]


def test_a_dead_node_goes_first_and_is_neither_drained_nor_reset():
    plan = remove(["cp1", "cp3"], *running(dead={"cp3"}))
    assert steps(plan) == [
        ("snapshot", "cp2"), ("leave-etcd", "cp3"), ("delete-node", "cp3"),
        ("drain", "cp1"), ("snapshot", "cp2"), ("leave-etcd", "cp1"), ("reset", "cp1"), ("delete-node", "cp1"),
    ]  # fmt: skip
    assert (plan.leader_host, found(plan.findings, "error", "warning")) == (
        "cp2",
        {("unverified", "cp3")},
    )


def test_a_node_that_has_left_the_inventory_is_removed_and_an_unknown_name_is_said():
    plan = remove(["w4", "w9"], *running(), hosts=("cp1", "cp2", "cp3"))
    assert steps(plan) == [("drain", "w4"), ("delete-node", "w4")]
    assert any("no node w9" in finding.message for finding in plan.findings)


def test_the_volumes_of_a_host_that_cannot_be_asked_are_not_taken_for_empty():
    forecast = Forecast([Eviction("w4", "web-1", "1", "Deployment", "a/web", volumes=["cache"])])
    plan = remove(["w4"], *running(), hosts=("cp1", "cp2", "cp3"), forecast=forecast)
    assert found(plan.findings) == {("drain-loses-data", "a/web")}
    assert plan.summaries[0].evicts == ["Deployment a/web"]


def test_a_node_that_has_lost_its_record_is_still_reset():
    model, facts = running()
    facts["w4"] = without_record(facts["w4"])
    assert ("reset", "w4") in steps(remove(["w4"], model, facts))


def test_the_last_api_server_the_endpoint_and_the_quorum_are_kept():
    with pytest.raises(Refusal, match="No ready API server would be left"):
        remove(["cp1", "cp2", "cp3"], *running())
    assert found(remove(["cp1"], *running(endpoint="192.0.2.13")).findings) == {
        ("change-refused", "cp1")
    }
    assert found(remove(["cp1"], *running(dead={"cp3"})).findings) == {("cluster-unhealthy", "cp1")}


def test_a_host_of_another_cluster_is_never_reset():
    model, facts = running()
    facts["w4"] = member(model, "w4", ca="theirs")
    assert found(remove(["w4"], model, facts).findings) == {("host-remains", "w4")}
    plan = take_down(model, facts, HOSTS, "lb")
    assert (plan.steps, found(plan.findings)) == ([], {("host-remains", "w4")})


@pytest.mark.parametrize("confirmed", ["lb", "lb:6443", "https://lb:6443/"])
def test_a_reset_under_a_limit_says_whom_it_spares_and_keeps_the_kubeconfig(confirmed):
    model, facts = running()
    with pytest.raises(Refusal, match=r"on: w4\. It would not reach cp1, cp2 and cp3"):
        take_down(model, facts, {"w4"}, "lb:1")
    plan = take_down(model, facts, {"w4"}, confirmed)
    assert steps(plan) == [("reset", "w4")]
