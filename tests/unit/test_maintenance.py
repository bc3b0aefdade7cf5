"""restart and reboot, with stand-ins for the nodes. The scenario upgrade has real ones."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.action import running_gates
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards, reboot
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import Rereading
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    FindObstacles,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    Overview,
    Registered,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.procedures import planners
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.run import runner
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.run.state import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.steps import reboot as steps
from facts import member, site_of
from support import found, inventory, write_tree

WORKERS = ("w2", "w3", "w4")


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(steps, "_POLL", 0)


def planned(playbook, nodes=None, **variables):
    model = inventory({name: {} for name in ("cp1", *WORKERS)}, batch_size=2, **variables)
    view = Overview(nodes={name: Registered() for name in model.hosts} | (nodes or {}))
    facts = {name: member(model, name, cluster=view) for name in model.hosts}
    site = site_of(model, facts, set(WORKERS), answers={"cp1": {FindObstacles: []}})
    plan = planners.BY_PLAYBOOK[playbook].draft(site).plan
    assert not found(plan.findings)
    return plan


def stopped(plan, failing, kind):
    """The report, the nodes that were uncordoned, and the hosts that were told to reboot."""
    rebooted, uncordoned = [], []

    def send(host, request):
        if isinstance(request, kind) and failing in (host, *getattr(request, "nodes", ())):
            raise Refusal("It has failed.")
        if isinstance(request, reboot.Reboot):
            rebooted.append(host)
        if isinstance(request, guards.Uncordon):
            uncordoned.extend(request.nodes)
        return reboot.Boot(str(host in rebooted), 0) if isinstance(request, reboot.ReadBoot) else ""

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
    left = Registered(cordoned=True, evicted=True)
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


def test_the_check_for_own_playbooks_gives_a_component_the_whole_timeout():
    """A scheduler that has started with no API server refuses all clients for a while."""
    model, asked = inventory(), []
    site = site_of(model, {name: member(model, name) for name in model.hosts})
    task = SimpleNamespace(
        site=lambda: site,
        target=model.hosts["w1"],
        host=model.hosts["w1"],
        checking=False,
        ask=lambda request: asked.append(request) or Rereading(None, {}, ""),
        report=lambda findings, _outcome: list(findings),
    )
    running_gates.ActionModule.act(task)
    assert [request.patience for request in asked] == [model.hosts["w1"]["timeout"]]


def test_a_sysctl_that_a_boot_has_lost_is_named(tmp_path):
    values = {"/proc/sys/vm/max_map_count": "65530\n", "/proc/sys/vm/swappiness": "1\n"}
    wanted = {"vm.max_map_count": {"min": "262144"}, "vm.swappiness": "1"}
    with pytest.raises(Refusal) as refusal:
        reboot.ProveBoot(wanted, [], [], 0, 0, 0).serve(Tree(str(write_tree(tmp_path, values))))
    assert "vm.max_map_count is 65530" in refusal.value.cause
    assert "swappiness" not in refusal.value.cause


def test_a_node_that_needs_no_reboot_and_is_unwell_does_not_blame_the_command():
    plan = planned("reboot", maintenance_command="true", reboot="if-needed")
    text, uncordoned, rebooted = stopped(plan, "w3", reboot.ProveBoot)
    assert "w3: not rebooted, and not well" in text
    assert (uncordoned, rebooted) == ({"w2"}, set())
