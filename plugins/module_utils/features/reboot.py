"""Rebooting a node, and proving that it has come back as it should."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..apply.guards import Leader
from ..commands import SHELL
from ..files import Tree, hide_secrets
from ..findings import Refusal
from ..job.watch import Watch, until_settled
from ..kube.admin import epoch
from ..kube.client import Api
from ..kube.etcd import Etcd
from ..machine import Machine
from ..messages import Command, Message, Object, Question
from ..observe import pods, workloads

# The hooks that write /run/reboot-required for a new kernel.
_NOTIFIERS = ("unattended-upgrades", "update-notifier")


@dataclass(frozen=True)
class Boot(Message):
    id: str
    # By the node's clock.
    now: float
    # Whether the host needs a reboot. None if nothing on it says.
    due: bool | None = False


def _boot_id(tree: Tree) -> str:
    return (tree.read("/proc/sys/kernel/random/boot_id") or "").strip()


def _has_new_kernel(tree: Tree) -> bool | None:
    """Whether one was installed since the boot. None if the running one is not from /boot."""
    booted = re.search(r"(?m)^btime (\d+)$", tree.read("/proc/stat") or "")
    release = (tree.read("/proc/sys/kernel/osrelease") or "").strip()
    images = [name for name in tree.names("/boot") if name.startswith("vmlinuz-")]
    # A package gives its files the times of its build, so only ctime shows the installation.
    if booted and any(
        tree.status(f"/boot/{name}", follow=False).st_ctime > int(booted[1]) for name in images
    ):
        return True
    return False if booted and f"vmlinuz-{release}" in images else None


def _is_due(machine: Machine) -> bool | None:
    tree = machine.tree
    if tree.exists("/run/reboot-required"):
        return True
    new_kernel = _has_new_kernel(tree)
    hint = machine.attempt("needs-restarting", "--reboothint", timeout=120).code
    if new_kernel or hint == 1:
        return True
    hooks = tree.names("/etc/kernel/postinst.d")
    would_be_told = any(name.endswith(_NOTIFIERS) for name in hooks)
    return False if hint == 0 or would_be_told else new_kernel


@dataclass(frozen=True)
class ReadBoot(Question[Boot]):
    ask_if_due: bool = False

    def serve(self, machine: Machine) -> Boot:
        return Boot(_boot_id(machine.tree), machine.now(), self.ask_if_due and _is_due(machine))


@dataclass(frozen=True)
class Maintain(Command[None]):
    command: str
    proxy: Mapping[str, str]
    timeout: int

    def serve(self, machine: Machine) -> None:
        done = machine.attempt(*SHELL, stdin=self.command, env=self.proxy, timeout=self.timeout)
        if done.code:
            cause = (
                f"lockstep_maintenance_command ended with {done.code}: {hide_secrets(done.text)}"
            )
            raise Refusal(cause.removesuffix(": "))

    def time_limit(self, timeout: int) -> float:
        return self.timeout + timeout


class Reboot(Command[None]):
    """It begins once the answer has left."""

    def serve(self, machine: Machine) -> None:
        with contextlib.suppress(Refusal):
            Etcd(machine).step_down()
        timer = ("--on-active=3", "--timer-property=AccuracySec=100ms")
        machine.run("systemd-run", *timer, "systemctl", "reboot")


@dataclass(frozen=True)
class ProveBoot(Question[None]):
    # As the kernel module takes them.
    sysctls: Mapping[str, object]
    modules: Sequence[str]
    watches: Sequence[Watch]
    since: float
    timeout: int
    settle: int

    def _kernel_faults(self, tree: Tree) -> Iterator[str]:
        # The model of boot is large, and few requests need it.
        from ..kernel.boot.prediction import live_value
        from ..kernel.modules import Modules
        from ..kernel.wanted import read_wanted

        for wanted in read_wanted(self.sysctls):
            if not wanted.met_by(now := live_value(tree, wanted.key)):
                yield f"{wanted.key} is {now or 'absent'}, and the inventory wants {wanted}."
        modules = Modules(tree)
        yield from (
            f"The module {n} is not loaded." for n in self.modules if not modules.present(n)
        )

    def serve(self, machine: Machine) -> None:
        until_settled(machine, self.watches, (), self.since, self.timeout, self.settle)
        # Last, since the kubelet and kube-proxy set some keys themselves.
        if faults := list(self._kernel_faults(machine.tree)):
            fix = "`lockstep sysctl KEY` on the host shows what sets it"
            raise Refusal("\n".join(["After the reboot:", *faults]), fix)


def _residents(api: Api, node: str) -> dict[str, Object]:
    """The pods that a drain leaves, by a name that a successor has too."""
    found = {}
    for pod in pods.on_node(api, node):
        if (owner := pods.controller(pod)).get("kind") in pods.STAYING:
            name = owner["name"] if owner["kind"] == "DaemonSet" else pod["metadata"]["name"]
            found[f"{pod['metadata']['namespace']}/{name}"] = pod
    return found


@dataclass(frozen=True)
class ListResidents(Question[list[str]]):
    """Those that are ready."""

    leader: Leader
    node: str

    def serve(self, machine: Machine) -> list[str]:
        found = _residents(self.leader.api(machine), self.node)
        return [name for name, pod in found.items() if workloads.is_ready(pod)]


@dataclass(frozen=True)
class AwaitResidents(Command[None]):
    leader: Leader
    node: str
    names: Sequence[str]
    # When the node was told to reboot, by its clock.
    since: float

    def _fault(self, api: Api, pod: Object | None) -> str:
        if not pod:
            return "it is missing"
        if not workloads.is_ready(pod):
            return workloads.complaint(api, pod)
        # Until the kubelet reports anew, the API has the status from before.
        states = [c["state"].get("running") for c in pod["status"]["containerStatuses"]]
        fresh = all(state and epoch(state["startedAt"]) >= int(self.since) for state in states)
        return "" if fresh else "it has not started since the reboot"

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)

        def faults() -> list[str]:
            there = _residents(api, self.node)
            found = {name: self._fault(api, there.get(name)) for name in self.names}
            return [f"The pod of {name} is not back: {why}." for name, why in found.items() if why]

        if found := machine.wait_for(faults, self.leader.timeout):
            raise Refusal("\n".join(found))
