"""What follows a fault, with stand-ins for the nodes: the lab cannot make a node fail on cue."""

import hashlib
import io
import threading
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership import tokens
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership.bootstrap import (
    Bootstrap,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import hide_secrets
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding, Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.execution import (
    FinishJob,
    JobResult,
    RunJob,
    UndoJob,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.watch import AwaitSettled
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import etcd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import Overview
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.model import Edit, Texts
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.needs import Needs
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine import (
    health_check,
    lock_holder,
    runner,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import (
    Guard,
    Procedure,
    Step,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.run import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.site import (
    planner,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import plans
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import steps as cluster
from facts import fresh, member, site_of
from support import inventory, run

WORKERS = ("w2", "w3", "w4")


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


class Hosts:
    """Notes each request. `fault(host, request)` may refuse, or give a job's state."""

    def __init__(self, plan, fault):
        self.calls, self._fault, self._last = [], fault, {}
        # The last check reads real processes.
        plan = replace(plan, procedures=plan.procedures[1:-1])
        with pytest.raises(Refusal) as refusal:
            runner.carry_out(Run(plan, self.send, say=[].append))
        self.text = str(refusal.value)

    def send(self, host, request):
        self.calls.append((host, request))
        state = self._fault(host, request)
        if isinstance(request, RunJob):
            self._last[host] = JobResult(
                request.job.id, state or "done", "it crashed" if state else ""
            )
        elif isinstance(request, UndoJob):
            self._last[host] = JobResult(request.id, state or "undone")
        if isinstance(request, guards.Cordon):
            return []
        return (
            self._last.get(host, JobResult())
            if isinstance(request, RunJob | UndoJob | FinishJob)
            else ""
        )

    def asked(self, kind):
        return [(host, request) for host, request in self.calls if isinstance(request, kind)]


def plan_of(site, needs=None):
    """Return the plan of `site` for differences that the test has chosen."""
    return plans.plan("site", site, planner._procedures(site, needs or Needs(), []), [])


def rolled(fault):
    """Rolls w2 and w3, then w4."""
    model = inventory({name: {} for name in ("cp1", *WORKERS)}, drain=True, batch_size=2)
    view = Overview(configmaps=ConfigMaps({"kube-proxy": "mode: old"}))
    site = site_of(model, {name: member(model, name, cluster=view) for name in model.hosts})
    edits = [Edit("kubelet", {}, {}, {"/file": Texts("old", "new")}), Edit("kube-proxy", {}, {})]
    needs = Needs(dict.fromkeys(WORKERS, edits), {"kube-proxy": Texts("mode: old", "mode: new")})
    return Hosts(plan_of(site, needs), fault)


def blaming(kind, *names):
    def fault(_host, request):
        if isinstance(request, kind) and not seen:
            seen.append(request)
            raise Refusal(
                "down", findings=[Finding("cluster-unhealthy", "error", n, "", "") for n in names]
            )

    seen = []
    return fault


def test_a_batch_runs_side_by_side_and_a_stuck_node_stays_cordoned():
    together = threading.Barrier(2, timeout=60)

    def fault(host, request):
        if isinstance(request, RunJob):
            together.wait()
            return "stuck" if host == "w2" else None
        return None

    hosts = rolled(fault)
    restored = hosts.asked(guards.WriteConfigMaps)[-1][1]
    assert (restored.texts, restored.current) == ({"kube-proxy": "mode: old"}, ["w4"])
    assert hosts.asked(guards.ReplaceProxies)[-1][1].nodes == ["w2"]
    assert [request.nodes for _host, request in hosts.asked(guards.Uncordon)] == [["w3"]]
    assert isinstance(hosts.calls[-1][1], guards.ReleaseLock)
    for line in ("On w2: it crashed", "w2: rolled back, and not well (kubelet); rolled back (kube-proxy)", "w3: new (kubelet and kube-proxy)", "w4: unchanged"):  # fmt: skip
        assert line in hosts.text


def test_a_node_that_fails_after_its_job_is_rolled_back_unless_another_is_down_too():
    hosts = rolled(blaming(guards.ConfirmKubelets, "w3"))
    assert [host for host, _request in hosts.asked(UndoJob)] == ["w3"]
    assert hosts.asked(guards.ReplaceProxies)[-1][1].nodes == ["w3"]
    assert "w3: rolled back (kubelet and kube-proxy)" in hosts.text
    assert not rolled(blaming(guards.ConfirmKubelets, "w3", "cp1")).asked(UndoJob)


@pytest.mark.parametrize(
    ("check", "line"),
    [
        (AwaitSettled, "w2: rolled back (kubelet); rolled back, and not well (kube-proxy)"),
        (
            guards.ConfirmKubelets,
            "w2: rolled back, and not well (kubelet); rolled back (kube-proxy)",
        ),
    ],
)
def test_a_rollback_is_claimed_only_once_it_is_verified(check, line):
    unwell = blaming(check, "w2")
    assert (
        line
        in rolled(
            lambda host, r: "undone" if host == "w2" and isinstance(r, RunJob) else unwell(host, r)
        ).text
    )


@pytest.mark.parametrize("error", [Refusal("w4 does not answer"), ZeroDivisionError()])
def test_a_host_that_is_lost_is_never_said_to_be_rolled_back(error):
    def lost(host, _request):
        if host == "w4":
            raise error

    hosts = rolled(lost)
    assert ("w4: unknown (kubelet)" in hosts.text, "w4: rolled back" in hosts.text) == (True, False)
    assert hosts.asked(guards.ReleaseLock)


def test_a_job_that_never_began_leaves_its_node_as_it_was():
    def full(host, request):
        if host == "w4" and isinstance(request, RunJob):
            raise Refusal("No space left on device.")

    assert "w4: old (kubelet); rolled back (kube-proxy)" in rolled(full).text


@pytest.mark.parametrize(("kind", "withdrawn"), [(guards.TakeLock, 0), (Bootstrap, 1)])
def test_a_run_withdraws_its_token_after_a_failed_join_and_none_if_it_never_had_the_lock(
    kind, withdrawn
):
    model = inventory({"cp1": {}, "cp2": {}}, control_plane_endpoint="lb")
    site = site_of(model, {"cp1": member(model, "cp1"), "cp2": fresh("cp2")})
    hosts = Hosts(plan_of(site), blaming(kind))
    assert len(hosts.asked(tokens.DeleteToken)) == withdrawn


def test_a_step_must_name_its_guard():
    with pytest.raises(TypeError, match="must name its guard"):
        type("Forgetful", (Step,), {})


def test_what_ends_a_run_writes_to_the_api_under_the_lock():
    model, asked = inventory({"cp1": {}}, node_labels={"a": "b"}), []
    plan = plan_of(site_of(model, {"cp1": member(model, "cp1")}))
    marking = [step for step in plan.steps if isinstance(step, cluster.MarkNodes)]
    plan = replace(plan, procedures=[Procedure(marking)])
    runner.carry_out(Run(plan, lambda _host, request: asked.append(type(request).__name__)))
    assert asked == ["TakeLock", "MarkNodes", "ReleaseLock"]


def test_a_lock_that_cannot_be_released_does_not_skip_the_last_check():
    model, said, asked = inventory({"cp1": {}}), [], []

    class Check(Step):
        guard = Guard.OFFLINE

        def perform(self, run):
            asked.append("check")

    def send(_host, request):
        asked.append(type(request).__name__)
        if isinstance(request, guards.ReleaseLock):
            raise Refusal("No answer.")

    plan = plan_of(site_of(model, {"cp1": member(model, "cp1")}))
    procedures = [Procedure([cluster.Uncordon(["cp1"])]), Procedure([Check()])]
    runner.carry_out(Run(replace(plan, procedures=procedures), send, said.append))
    assert asked[-3:] == ["ReleaseLock", "check", "ReleaseLock"]
    assert "The lock could not be released, and stays until it expires: No answer." in said[-1]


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
    ended = run(
        "python", "-c", f"import {lock_holder.__name__} as h; print(h.name())"
    ).stdout.strip()
    assert lock_holder.is_gone(ended)
    assert not lock_holder.is_gone(f"{ended}, another")
    assert not lock_holder.is_gone("process 1 on " + ended.partition(" on ")[2])


@pytest.mark.parametrize(("lost", "good"), [(0, True), (1, False), (32, False), (4000, False)])
def test_a_snapshot_that_was_cut_short_is_not_intact(tmp_path, lost, good):
    data = b"x" * 3000 + hashlib.sha256(b"x" * 3000).digest()
    (tmp_path / "db").write_bytes(data[: max(len(data) - lost, 0)])
    assert bool(etcd.verified_digest(io.BytesIO((tmp_path / "db").read_bytes()))) == good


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
