"""What follows a fault, with stand-ins for the nodes: the lab cannot make a node fail on cue."""

import hashlib

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import hide_secrets
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding, Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import etcd
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.compare.model import (
    Change,
    Edit,
    Member,
    Texts,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.preflight import layout as plan
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.run import health_check, holder
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.run.rolling import Progress, Roll
from facts import member
from support import inventory, run

WORKERS = ("w2", "w3", "w4")


def rolled(fault):
    """Rolls w2 and w3, then w4, as the role's two loops do. `fault` may refuse, or give a job's state."""
    model = inventory({name: {} for name in ("cp1", *WORKERS)}, drain=True)
    view = {"nodes": {}, "proxies": dict.fromkeys(WORKERS, False)}
    facts = {name: member(model, name, files={}, cluster=view) for name in model.hosts}
    made = plan.make(model.cluster, model.hosts, facts, set(facts))
    edits = [Edit("kubelet", {}, {}), Edit("kube-proxy", {}, {})]
    change = Change(
        [{"w2": edits, "w3": edits}, {"w4": edits}], {"kube-proxy": Texts("old", "new")}
    )
    members = {
        n: Member(model.hosts[n], node.identity, node.mode, facts[n])
        for n, node in made.nodes.items()
    }
    roll, calls = Roll(change, made, (1, 32), members.get, Progress()), {}

    def perform(entry):
        def call(operation, details):
            calls[operation, entry["step"], entry["host"]] = details
            state = fault(operation, entry["step"], entry["host"]) or (
                "undone" if operation == "undo" else "done"
            )
            error = "it crashed" * (operation == "finish" and state != "done")
            return {
                "changed": False,
                "job": {"id": details.get("id"), "state": state, "since": 0, "error": error},
            }

        return roll.perform(entry["operation"], entry["step"], entry["host"], call)

    for entry in next(result for result in map(perform, roll.operations()) if result["stopped"])[
        "undo"
    ]:
        perform(entry)
    with pytest.raises(Refusal) as refusal:
        roll.refuse_unless_ended()
    return calls, refusal.value.cause


def blaming(moment, *names):
    def fault(*now):
        if now == moment:
            raise Refusal(
                "down", findings=[Finding("cluster-unhealthy", "error", n, "", "") for n in names]
            )

    return fault


def test_the_rest_of_a_batch_is_waited_for_and_a_stuck_node_stays_cordoned():
    calls, text = rolled(lambda *now: "stuck" * (now == ("finish", 0, "w2")))
    assert list(calls)[-2:] == [("finish", 0, "w3"), ("abort", 0, "cp1")]
    way_back = calls["abort", 0, "cp1"]
    assert [way_back[key] for key in ("proxy_config", "proxies", "untouched", "drain")] == [
        "old",
        ["w2"],
        ["w4"],
        ["w3"],
    ]
    for line in (
        "On w2: it crashed",
        "w2: rolled back, and not well",
        "w3: new (kubelet and kube-proxy)",
        "w4: unchanged",
    ):
        assert line in text


@pytest.mark.parametrize("moment", [("confirm", 0, "cp1"), ("prepare", 1, "cp1")])
def test_a_node_that_fails_after_its_step_is_rolled_back_unless_another_is_down_too(moment):
    calls, text = rolled(blaming(moment, "w3"))
    assert [host for operation, _, host in calls if operation == "undo"] == ["w3"]
    assert (calls["abort", moment[1], "cp1"]["proxies"], "w3: rolled back" in text) == (
        ["w3"],
        True,
    )
    calls, _ = rolled(blaming(moment, "w3", "cp1"))
    assert not [host for operation, _, host in calls if operation == "undo"]


def test_a_host_that_is_lost_is_never_said_to_be_rolled_back():
    def lost(_operation, _step, host):
        if host == "w4":
            raise Refusal("w4 does not answer")

    assert "w4: unknown (kubelet and kube-proxy)" in rolled(lost)[1]


def test_the_users_check_may_take_its_time_but_must_not_flap_or_hang(tmp_path):
    second_time = f"test -e {tmp_path}/$NAME || ! touch {tmp_path}/$NAME"
    health_check.keeps_passing(second_time, {"NAME": "a"}, 60, 0, 60)
    for command, patience, timeout, complaint in (
        (second_time, 0, 60, "does not pass: exit code 1"),
        (f"mkdir {tmp_path}/once", 0, 60, "passed, and then failed"),
        ("sleep 600", 0, 0.1, "did not end"),
    ):
        with pytest.raises(Refusal, match=complaint):
            health_check.keeps_passing(command, {"NAME": "b"}, patience, 0.5, timeout)


def test_a_lock_is_taken_over_only_from_a_process_that_has_ended_on_this_controller():
    ended = run("python", "-c", f"import {holder.__name__} as h; print(h.name())").stdout.strip()
    assert holder.is_gone(ended)
    assert not holder.is_gone(f"{ended}, another")
    assert not holder.is_gone("process 1 on " + ended.partition(" on ")[2])


@pytest.mark.parametrize(("lost", "good"), [(0, True), (1, False), (32, False), (4000, False)])
def test_a_snapshot_that_was_cut_short_is_not_intact(tmp_path, lost, good):
    data = b"x" * 3000 + hashlib.sha256(b"x" * 3000).digest()
    (tmp_path / "db").write_bytes(data[: max(len(data) - lost, 0)])
    assert etcd.intact(str(tmp_path / "db")) == good


@pytest.mark.parametrize(
    "text",
    [
        "- --oidc-client-secret=hunter2",
        "- name: oidc-client-secret\n  value: hunter2",
        "value: http://me:hunter2@proxy",
    ],
)
def test_a_secret_is_hidden_in_a_diff(text):
    shown = hide_secrets(f"{text}\nrest")
    assert ("hunter2" in shown, shown.endswith("\nrest")) == (False, True)
