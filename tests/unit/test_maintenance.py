"""restart and reboot, with stand-ins for the nodes. The scenario upgrade has real ones."""

import time
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features import reboot
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.evictions import (
    Eviction,
    ListEmptyVolumes,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    Forecast,
    ForecastDrains,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    ApiNode,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine import runner
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.run import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.reboot import steps
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.table import FEATURES
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import drain, drain_check
from facts import answering, member, site_of
from support import found, inventory, write_tree

WORKERS = ("w2", "w3", "w4")


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(steps, "_POLL", 0)
    monkeypatch.setattr(drain, "_PAUSE", 0)


def plan_of(playbook, nodes=None, answers=None, **variables):
    model = inventory({name: {} for name in ("cp1", *WORKERS)}, **{"batch_size": 2} | variables)
    view = Overview(nodes={name: ApiNode() for name in model.hosts} | (nodes or {}))
    facts = {name: member(model, name, cluster=view) for name in model.hosts}
    site = site_of(model, facts, set(WORKERS))
    hosts = answering({reboot.ReadBoot: reboot.Boot("", 0)} | (answers or {}))
    plan = FEATURES[playbook].plan(site, hosts)
    return drain_check.checked(plan, site.leader.host, plan.hosts, hosts)


def planned(playbook, nodes=None, **variables):
    plan = plan_of(playbook, nodes, **variables)
    assert not found(plan.findings)
    return plan


def stopped(plan, failing, kind, due=False):
    """The report, the nodes that were uncordoned, and the hosts that were told to reboot."""
    rebooted, uncordoned = [], []

    def send(host, request):
        about = (host, *getattr(request, "nodes", ()), getattr(request, "node", ""))
        if isinstance(request, kind) and set(failing.split()) & set(about):
            raise Refusal("It has failed.")
        if isinstance(request, reboot.Reboot):
            rebooted.append(host)
        if isinstance(request, guards.Uncordon):
            uncordoned.extend(request.nodes)
        if isinstance(request, reboot.ReadBoot):
            return reboot.Boot(str(host in rebooted), 0, due)
        return [] if isinstance(request, guards.Cordon) else ""

    with pytest.raises(Refusal) as refusal:
        runner.carry_out(Run(plan, send, say=[].append))
    return str(refusal.value), set(uncordoned), set(rebooted)


@pytest.mark.parametrize(
    ("kind", "says", "uncordoned", "rebooted"),
    [
        (guards.Drain, "has not begun", {"w2", "w3"}, set()),
        (reboot.Maintain, "w3: its maintenance command has failed", {"w2"}, {"w2"}),
        (reboot.ProveBoot, "w3: rebooted, and not well", {"w2"}, {"w2", "w3"}),
        (guards.AwaitOwners, "w2, w3: rebooted (the host)", {"w2", "w3"}, {"w2", "w3"}),
    ],
)
def test_a_fault_stops_the_roll_and_only_well_nodes_take_pods(kind, says, uncordoned, rebooted):
    text, *rest = stopped(planned("reboot", maintenance_command="true"), "w3", kind)
    assert says in text
    assert rest == [uncordoned, rebooted]


def test_what_a_killed_run_has_drained_is_whole_before_the_next_drain():
    left = ApiNode(cordoned=True, evicted=True)
    plan = planned("reboot", {"w3": left, "w4": replace(left, ready=False, evicted=False)})
    assert [(s.kind, list(s.hosts)) for s in plan.summaries[1:4]] == [
        ("uncordon", ["w3"]),
        ("settle", []),
        ("reboot", ["w2", "w3"]),
    ]


def test_a_restart_does_not_record_settings_that_the_kubelet_has_not_got():
    plan = planned("restart", restart="kubelet", extra_args={"kubelet": {"v": "2"}})
    jobs = [job for step in plan.steps for job in getattr(step, "jobs", {}).values()]
    assert [job.record.settings for job in jobs] == [None] * len(WORKERS)


def test_a_sysctl_that_a_boot_has_lost_is_named(tmp_path):
    values = {"/proc/sys/vm/max_map_count": "65530\n", "/proc/sys/vm/swappiness": "1\n"}
    wanted = {"vm.max_map_count": {"min": "262144"}, "vm.swappiness": "1"}
    with pytest.raises(Refusal) as refusal:
        reboot.ProveBoot(wanted, [], [], 0, 0, 0).serve(Machine(str(write_tree(tmp_path, values))))
    assert "vm.max_map_count is 65530" in refusal.value.cause
    assert "swappiness" not in refusal.value.cause


def test_a_node_that_needs_no_reboot_and_is_unwell_does_not_blame_the_command():
    plan = planned("reboot", maintenance_command="true", reboot="if-needed")
    text, uncordoned, rebooted = stopped(plan, "w3", reboot.ProveBoot)
    assert "w3: not rebooted, and not well" in text
    assert (uncordoned, rebooted) == ({"w2"}, set())


@pytest.mark.parametrize(
    "first", [reboot.AwaitResidents, (reboot.ProveBoot, reboot.AwaitResidents)]
)
def test_a_node_that_is_back_takes_pods_however_many_of_its_batch_fail(first):
    plan = planned("reboot", batch_size=3)
    text, uncordoned, _rebooted = stopped(plan, "w2 w3", first)
    assert (uncordoned, "w4: rebooted (the host)" in text) == ({"w4"}, True)


def test_a_host_that_cannot_tell_is_rebooted_and_the_plan_says_why():
    answers = {reboot.ReadBoot: reboot.Boot("", 0, None)}
    plan = plan_of("reboot", answers=answers, reboot="if-needed")
    assert found(plan.findings, "warning") == {("unverified", "reboot")}
    assert stopped(plan, "w4", guards.AwaitOwners, due=None)[2] == set(WORKERS)


@pytest.mark.parametrize(
    ("files", "installed", "hint", "due"),
    [
        ((), "before", None, None),
        (("/run/reboot-required",), "before", 0, True),
        (("/etc/kernel/postinst.d/unattended-upgrades",), "before", None, False),
        (("/boot/vmlinuz-6.1", "/boot/vmlinuz-6.2"), "before", None, False),
        (("/boot/vmlinuz-6.1", "/boot/vmlinuz-6.2"), "since", None, True),
        (("/boot/vmlinuz-6.0",), "before", None, None),
        ((), "before", 0, False),
        ((), "before", 1, True),
        ((), "before", 2, None),
    ],
)
def test_no_reboot_is_needed_only_if_the_host_can_tell(
    tmp_path, monkeypatch, files, installed, hint, due
):
    booted = int(time.time()) + (600 if installed == "before" else -600)
    system = {"/proc/stat": f"btime {booted}\n", "/proc/sys/kernel/osrelease": "6.1\n"}
    root = write_tree(tmp_path, system | dict.fromkeys(files, ""))
    if hint is not None:
        write_tree(root, {"/bin/needs-restarting": f"#!/bin/sh\nexit {hint}\n"})
        (root / "bin/needs-restarting").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"))
    assert reboot.ReadBoot(ask_if_due=True).serve(Machine(str(root))).due is due


CACHE = Eviction("w2", "cache-1", "1", "Deployment", "a/cache", volumes=["data"])
JOB = Eviction("w4", "sum-1", "2", "Job", "b/sum", loss="would fail", finishes=True)


@pytest.mark.parametrize(
    ("playbook", "variables"),
    [("reboot", {}), ("restart", {"restart": "kubelet", "drain": True})],
)
def test_a_drain_is_checked_and_its_plan_lists_what_it_evicts(playbook, variables):
    answers = {ForecastDrains: Forecast([CACHE, replace(CACHE, node="w3"), JOB])}
    plan = plan_of(playbook, answers=answers, **variables)
    assert found(plan.findings) == {("drain-loses-data", name) for name in ("a/cache", "b/sum")}
    evicted = [summary.evicts for summary in plan.summaries if summary.major]
    assert evicted == [["Deployment a/cache (2 pods)"], ["Job b/sum"]]
    plan = plan_of(playbook, answers=answers | {ListEmptyVolumes: ["1/data"]}, **variables)
    assert found(plan.findings) == {("drain-loses-data", "b/sum")}


def drained(looks, **variables):
    """The requests of a drain that finds these pods each time that it looks, and its refusal."""
    asked = []

    def send(_host, request):
        asked.append(type(request))
        return looks.pop(0) if isinstance(request, guards.Cordon) else []

    try:
        drain.drain(Run(planned("reboot", **variables), send, [].append), {"w2": "w2"})
    except Refusal as refusal:
        return asked, found(refusal.findings)
    return asked, set()


def test_what_has_come_since_the_plan_is_waited_for_or_refused():
    assert drained([[JOB], [JOB], []]) == ([*[guards.Cordon] * 3, guards.Drain], set())
    assert drained([[CACHE]]) == (
        [guards.Cordon, ListEmptyVolumes],
        {("drain-loses-data", "a/cache")},
    )
    accepted = ["drain-loses-data:a/*", "drain-loses-data:b/sum"]
    assert drained([[CACHE, JOB]], allow=accepted) == ([guards.Cordon, guards.Drain], set())
