"""What remove_node and reset refuse. The scenario `ha` carries them out."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.procedures import remove as departure
from facts import member
from support import found, inventory

HOSTS = {"cp1": {}, "cp2": {}, "cp3": {}, "w4": {}}


def running(dead=(), endpoint="lb"):
    model = inventory(HOSTS, control_plane_endpoint=endpoint)
    facts = {name: member(model, name, server="https://lb:6443") for name in HOSTS}
    view = {
        "nodes": {n: {"addresses": f["addresses"], "control_plane": n != "w4", "alive": n not in dead} for n, f in facts.items()},
        "etcd": {"stacked": True, "fault": "", "members": [{"id": n, "name": n, "peers": [], "fault": "down" * (n in dead)} for n in model.cluster.control_plane]},
        "api_fault": "", "lock": {"version": None},
    }  # fmt: skip
    return model, {name: f | {"cluster": view} for name, f in facts.items() if name not in dead}


def remove(names, model, facts, hosts=HOSTS):
    return departure.removal(
        model.cluster, names, {n: model.hosts[n] for n in hosts}, facts, HOSTS, "me"
    )


def test_a_dead_node_goes_first_and_is_neither_drained_nor_reset():
    plan = remove(["cp1", "cp3"], *running(dead={"cp3"}))
    assert [(o["operation"], o["host"], o["details"].get("drain")) for o in plan.operations] == [
        ("leave", "cp2", False), ("forget", "cp2", False), ("leave", "cp2", True), ("reset", "cp1", None), ("forget", "cp2", True),
    ]  # fmt: skip
    assert found(plan.findings, "error", "warning") == {("unverified", "cp3")}


def test_a_node_that_has_left_the_inventory_is_removed_and_an_unknown_name_is_said():
    plan = remove(["w4", "w9"], *running(), hosts=("cp1", "cp2", "cp3"))
    assert [o["operation"] for o in plan.operations] == ["leave", "forget"]
    assert any("no node w9" in finding.message for finding in plan.findings)


def test_the_last_api_server_the_endpoint_and_the_quorum_are_kept():
    with pytest.raises(Refusal, match="No ready API server would be left"):
        remove(["cp1", "cp2", "cp3"], *running())
    assert found(remove(["cp1"], *running(endpoint="192.0.2.13")).findings) == {
        ("change-refused", "cp1")
    }
    assert found(remove(["cp1"], *running(dead={"cp3"})).findings) == {("cluster-unhealthy", "cp1")}


def test_a_host_of_another_cluster_is_never_reset():
    model, facts = running()
    facts["w4"]["ca"] = "theirs"
    assert found(remove(["w4"], model, facts).findings) == {("host-remains", "w4")}
    plan = departure.reset(model.cluster, model.hosts, facts, HOSTS, "lb")
    assert (plan.operations, found(plan.findings)) == ([], {("host-remains", "w4")})


@pytest.mark.parametrize("confirmed", ["lb", "lb:6443", "https://lb:6443/"])
def test_a_reset_under_a_limit_says_whom_it_spares_and_keeps_the_kubeconfig(confirmed):
    model, facts = running()
    with pytest.raises(Refusal, match=r"on: w4\. It would not reach cp1, cp2 and cp3"):
        departure.reset(model.cluster, model.hosts, facts, {"w4"}, "lb:1")
    plan = departure.reset(model.cluster, model.hosts, facts, {"w4"}, confirmed)
    assert ([o["host"] for o in plan.operations], plan.last) == (["w4"], False)
