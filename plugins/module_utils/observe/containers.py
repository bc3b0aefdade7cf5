"""What a node's running pods show of the settings that they were started with."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from ..commands import parse_flags
from ..files import Tree
from ..machine import Machine
from ..processes import Process

_NAMESPACE = "k8s.io"
_SHIM = "containerd-shim-runc-v2"
# Below containerd's state, and below its root, each container has a folder here.
_TASKS = f"/io.containerd.runtime.v2.task/{_NAMESPACE}/"
_CHECKPOINTS = {
    "cpuManagerPolicy": "cpu_manager_state",
    "memoryManagerPolicy": "memory_manager_state",
}


def _pod_cgroups(tree: Tree) -> Iterator[tuple[str, str]]:
    """Each process of a pod: its ID, and its cgroup from `kubepods` on."""
    for process in filter(str.isdigit, tree.names("/proc")):
        with contextlib.suppress(OSError):  # It may end at any moment.
            text = tree.read(f"/proc/{process}/cgroup") or ""
            for path in re.findall(r"(?m)^(?:0:|\d+:memory):.*?(kubepods.*)", text):
                yield process, path


def pods_cgroup_drivers(tree: Tree) -> list[str]:
    """The driver that the runtime has really used, from where it put the pods' processes."""
    paths = (path for _process, path in _pod_cgroups(tree))
    return sorted({"systemd" if ".scope" in path else "cgroupfs" for path in paths})


def _parent(tree: Tree, process: str) -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"(?m)^PPid:\s*(\d+)", tree.read(f"/proc/{process}/status") or ""):
            return found[1]
    return ""


def _is_sandbox(tree: Tree, container: str, process: str) -> bool:
    """A pod's shim has the ID of the pod's pause container."""
    with contextlib.suppress(OSError):
        return f"\0-id\0{container}\0" in (
            tree.read(f"/proc/{_parent(tree, process)}/cmdline") or ""
        )
    return False


def _running(tree: Tree) -> dict[str, str]:
    """The first process of each running container, by the container's ID.

    Pause containers are left out. They do no work, and Debian's containerd 1.7 loses them at a restart.
    """
    first: dict[str, str] = {}
    for process, path in sorted(_pod_cgroups(tree), key=lambda entry: int(entry[0])):
        # A pod that runs containers of its own has their IDs further down.
        if container := re.search(r"\b[0-9a-f]{64}\b", path):
            first.setdefault(container[0], process)
    return {name: pid for name, pid in first.items() if not _is_sandbox(tree, name, pid)}


def orphans(machine: Machine, address: str) -> list[str] | None:
    """The pods' containers that run and that containerd does not know. None if it does not answer."""
    tree = machine.tree
    before = _running(tree)
    if not before:
        return []
    command = ("ctr", "--address", address, "--namespace", _NAMESPACE, "tasks", "list", "--quiet")
    # A container that is just starting is in its cgroup a moment before it is in the list.
    for _attempt in range(3):
        listed = machine.attempt(*command, timeout=30)
        if listed.code:
            return None
        known = listed.out.split()
        before = {name: pid for name, pid in _running(tree).items() if name in before}
        before = {name: pid for name, pid in before.items() if name not in known}
        if not before:
            break
        machine.sleep(1)
    return [
        f"{(tree.read(f'/proc/{pid}/comm') or '').strip()} (process {pid})"
        for pid in before.values()
    ]


def _of_pod(tree: Tree, shim: Process, mounts: str) -> Iterator[tuple[str, str]]:
    """The settings of containerd that one pod was started with."""
    bundle = tree.link(f"/proc/{shim.pid}/cwd") or ""
    work = tree.link(f"{bundle}/work") if _TASKS in bundle else None
    if not work:
        return
    yield "root", work.partition(_TASKS)[0]
    yield "state", bundle.partition(_TASKS)[0]
    for address in parse_flags(shim.argv[1:]).get("address", ()):
        yield "address", address
    mount = rf"{re.escape(bundle)}/rootfs .*?io\.containerd\.snapshotter\.v1\.([\w-]+)"
    if snapshotter := re.search(mount, mounts):
        yield "snapshotter", snapshotter[1]
    if (options := tree.read(f"{bundle}/options.json")) is not None:
        yield "SystemdCgroup", "true" if re.search(r'"systemd_cgroup": *true', options) else "false"


def containerd_settings(machine: Machine) -> dict[str, list[str]]:
    """The values that running pods have of containerd's settings, the newest pod's last."""
    tree = machine.tree
    mounts = tree.read("/proc/self/mountinfo") or ""
    values: dict[str, list[str]] = {}
    at_work = {_parent(tree, process) for process in _running(tree).values()}
    for shim in (shim for shim in machine.processes(_SHIM) if str(shim.pid) in at_work):
        with contextlib.suppress(OSError):  # The pod may end at any moment.
            for name, value in _of_pod(tree, shim, mounts):
                others = [other for other in values.get(name, ()) if other != value]
                values[name] = [*others, value]
    return values


def kubelet_policies(tree: Tree, root: str) -> dict[str, str]:
    """The policies in the kubelet's checkpoints, by their fields. It exits if it is given others."""
    policies = {}
    for field, name in _CHECKPOINTS.items():
        if policy := re.search(r"policyName\W+(\w+)", tree.read(f"{root}/{name}") or ""):
            policies[field] = policy[1]
    return policies


def left_by_kubelet(tree: Tree, root: str) -> dict[str, str]:
    """The root and the cgroup driver of a kubelet that has stopped, from the pods that run on."""
    mounts = tree.read("/proc/self/mountinfo") or ""
    roots = re.findall(r"(?m)^(?:\S+ ){4}(\S+?)/pods/[0-9a-f-]{36}/volumes/", mounts)
    drivers = pods_cgroup_drivers(tree)
    left = {"cgroupDriver": drivers[0]} if len(drivers) == 1 else {}
    if roots and tree.resolve(root) not in roots:
        left["root-dir"] = roots[0]
    return left
