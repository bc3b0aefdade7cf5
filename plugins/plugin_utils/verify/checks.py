"""The checks of the pytest plugin. They read the running system and change nothing."""

import json
from collections.abc import Callable, Sequence

import pytest

# pytest imports this file by its path, where relative imports do not work.
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import (
    Finding,
    accept,
    errors,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import keys, knowledge
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.kernel import Sysctl
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Host
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import (
    CONTROL_PLANE,
    INIT,
    JOIN,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.verify.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.verify.plugin import INVENTORY

Reach = Callable[[str], Machine]


def _subjects(host: Host, kind: str) -> Sequence[object]:
    if kind == "sysctl":
        return host.kernel.sysctls
    if kind == "module":
        return host.kernel.modules
    if kind == "swap":
        return ["swap"] if host.kernel.swap == "disabled" else []
    if not (host.configs and host.live):
        return []
    if kind == "node":
        return ["node"]
    components = host.configs[INIT if host.control_plane else JOIN].components
    return [name for name in components if host.control_plane or name not in CONTROL_PLANE]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    test = metafunc.function.__name__
    cases = [
        (host.name, subject)
        for host in metafunc.config.stash[INVENTORY].hosts.values()
        if host.live or not test.endswith("_now")
        for subject in _subjects(host, test.split("_")[2])
    ]
    metafunc.parametrize(
        ("name", "subject"), cases, ids=[f"{name}-{getattr(s, 'key', s)}" for name, s in cases]
    )


def test_kernel_sysctl_now(lockstep_reach: Reach, name: str, subject: Sysctl) -> None:
    found = lockstep_reach(name).run("cat", f"/proc/sys/{keys.to_path(subject.key)}")
    assert knowledge.satisfies(found, subject.value, subject.minimum), (
        f"{subject.key} is {found}, not {subject}"
    )


def test_kernel_sysctl_after_boot(lockstep_reach: Reach, name: str, subject: Sysctl) -> None:
    machine = lockstep_reach(name)
    found = [
        Finding(**f)
        for f in machine.kernel_report["findings"]
        if f["subject"] == subject.key and f["code"] != "drift"
    ]
    faults = errors(accept(found, machine.host.settings.allow))
    assert not faults, "\n".join(map(str, faults))


def test_kernel_module_now_and_after_boot(lockstep_reach: Reach, name: str, subject: str) -> None:
    found = next(
        module
        for module in lockstep_reach(name).kernel_report["modules"]
        if module["name"] == subject
    )
    assert found["live"] or not lockstep_reach(name).host.live, f"{subject} is not loaded"
    assert found["next_boot"], f"{subject} will not be loaded at boot"


def test_kernel_swap_off_now(lockstep_reach: Reach, name: str, subject: str) -> None:
    assert lockstep_reach(name).run("cat", "/proc/swaps").splitlines()[1:] == []


def test_kernel_swap_off_after_boot(lockstep_reach: Reach, name: str, subject: str) -> None:
    assert lockstep_reach(name).kernel_report["swap"]["next_boot"] == []


def test_cluster_node_ready(lockstep_reach: Reach, name: str, subject: str) -> None:
    machine = lockstep_reach(name)
    conditions = json.loads(machine.api(f"/api/v1/nodes/{machine.node_name}"))["status"][
        "conditions"
    ]
    ready = next(condition for condition in conditions if condition["type"] == "Ready")
    assert ready["status"] == "True", ready.get("message")


def test_cluster_gates_running(lockstep_reach: Reach, name: str, subject: str) -> None:
    running = lockstep_reach(name).running_gates(subject)
    wanted = lockstep_reach(name).expected_gates(subject)
    assert running, f"{subject} shows no gates"
    assert {gate: running.get(gate) for gate in wanted} == wanted
