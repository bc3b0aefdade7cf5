"""The inventory as a task sees it, read once a play."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...module_utils.findings import Finding, Refusal, refuse_errors
from ...module_utils.machine import Machine
from ..inventory.build import build
from ..inventory.model import CONTROL_PLANE_GROUP, NODE_GROUP, Cluster, Host, Inventory
from ..inventory.variables import PREFIX
from . import surroundings
from .internals import Task
from .reader import Reader
from .reader.origins import all_vaulted_texts
from .store import seal, unseal

KERNEL = "kernel"
CLUSTER = "cluster"


class _Shared(NamedTuple):
    """What an inventory has beside its hosts."""

    cluster: Cluster | None
    findings: tuple[Finding, ...]
    secrets: frozenset[str]


class _Cache:
    """An inventory between tasks, which Ansible runs in processes of their own.

    Each host has a file, so that a task's work does not grow with the number of hosts.
    """

    def __init__(self, play: Path, scope: str) -> None:
        self._folder = play / f"inventory-{scope}"

    def _path(self, host: str) -> Path:
        return self._folder / hashlib.sha256(host.encode(errors="replace")).hexdigest()

    def _write(self, path: Path, value: Host | _Shared) -> None:
        temporary = self._folder / f"new-{os.getpid()}"
        temporary.write_bytes(seal(value))
        temporary.replace(path)

    @property
    def filled(self) -> bool:
        return (self._folder / "shared").exists()

    def put(self, inventory: Inventory) -> None:
        self._folder.mkdir(exist_ok=True)
        self._write(
            self._folder / "shared",
            _Shared(inventory.cluster, inventory.findings, inventory.secrets),
        )
        for name, host in inventory.hosts.items():
            self._write(self._path(name), host)

    def host(self, name: str) -> Host | None:
        if not self._path(name).exists():
            return None
        host: Host = unseal(self._path(name).read_bytes())
        return host

    def shared(self) -> _Shared:
        shared: _Shared = unseal((self._folder / "shared").read_bytes())
        return shared


class WithInventory(Task):
    # How much of the inventory must be right: all of it, or only the kernel settings.
    scope = CLUSTER
    controller = Machine()

    def reader(self, with_origins: bool = True) -> Reader:
        return Reader(self.templar, self.loader if with_origins else None)

    def _cache(self, scope: str) -> _Cache:
        return _Cache(self.play_folder, scope)

    def was_read(self, scope: str) -> bool:
        """Whether a task of this play has read the inventory in that scope."""
        return self._cache(scope).filled

    def _one_task_at_a_time(self) -> contextlib.AbstractContextManager[int]:
        path = str(self.play_folder.absolute() / "inventory.lock")
        return self.controller.locked(path, 3600, "Another task's reading of the inventory")

    @property
    def _node_names(self) -> list[str]:
        groups = self.variables["groups"]
        return [*groups.get(CONTROL_PLANE_GROUP, ()), *groups.get(NODE_GROUP, ())]

    def nodes_have(self, variable: str) -> bool:
        """Whether any node has this variable, named without its prefix. Nothing is checked."""
        return any(PREFIX + variable in self.variables_of(name) for name in self._node_names)

    def _read_inventory(self, reader: Reader) -> Inventory:
        own = self.variables["inventory_hostname"]
        groups = self.variables["groups"]
        playing = {own, *self.play_hosts}
        needed = set(playing)
        if self.scope == CLUSTER:
            needed.update(self._node_names)
        order = [*groups.get(CONTROL_PLANE_GROUP, ()), *groups["all"], *sorted(playing)]
        names = [name for name in dict.fromkeys(order) if name in needed]
        hosts = reader.hosts({"all": names}, self.variables_of)
        # A host that has dropped out, or whose batch is still to come, may lack its facts.
        run = {own, *self.variables["ansible_play_batch"]}
        run.update(host.name for host in hosts if host.name in playing and host.resolved)
        inventory = build(hosts, kernel_only=self.scope == KERNEL, run=run)
        found = list(surroundings.unread_variables(self, names))
        if self.scope == CLUSTER:
            nodes = [host for host in inventory.nodes if host.name in playing]
            found += surroundings.one_machine(self, nodes)
        return replace(inventory, findings=(*found, *inventory.findings))

    @cached_property
    def _known(self) -> tuple[Host, _Shared]:
        reader = self.reader()
        raw = reader.host(self.variables)
        with self._one_task_at_a_time():
            for cache in (self._cache(CLUSTER), self._cache(self.scope)):
                # This task may see other variables than the one that read the inventory.
                if (host := cache.host(raw.name)) and host.in_run and host.raw == raw:
                    break
            else:
                cache.put(inventory := self._read_inventory(reader))
                host = inventory.hosts[raw.name]
            shared = cache.shared()
        refuse_errors(shared.findings)
        if self.delegate and (delegate := cache.host(self.delegate)) and delegate.in_cluster:
            self.refuse_one_machine({host.name: host, delegate.name: delegate}.values())
        return host, shared

    def refuse_one_machine(self, hosts: Iterable[Host]) -> None:
        refuse_errors(surroundings.one_machine(self, list(hosts)))

    @property
    def host(self) -> Host:
        """The task's own host. Reading it checks the inventory, if no task has yet."""
        return self._known[0]

    @property
    def inventory_findings(self) -> tuple[Finding, ...]:
        return self._known[1].findings

    @property
    def cluster(self) -> Cluster:
        host = self.host
        cluster = self._known[1].cluster
        if not (cluster and host.in_cluster):
            raise Refusal(
                f"{host.name} is not a node.", "put it into kube_control_plane or kube_node"
            )
        return cluster

    @property
    def target(self) -> Host:
        """The host that the task runs on."""
        name = self.delegate or self.host.name
        return self.host if name == self.host.name else self.node(name)

    @property
    def secrets(self) -> frozenset[str]:
        """The vaulted texts that this task could show. Asking does not read the inventory."""
        if "_known" in vars(self):
            return self._known[1].secrets
        return all_vaulted_texts([self.options, *self.variables.values()])

    def node(self, name: str) -> Host:
        """Another node, or another host of the play."""
        if host := self._cache(CLUSTER).host(name) or self._cache(self.scope).host(name):
            return host
        raise Refusal(f"{name} is not a node.", "put it into kube_control_plane or kube_node")
