"""The inventory as a task sees it, read once a play."""

from functools import cached_property
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils.findings import Finding, Refusal, refuse_errors
from ..inventory.build import build
from ..inventory.model import Cluster, Host
from ..inventory.reader import Reader
from .store import Store

KERNEL, CLUSTER = "kernel", "cluster"


class WithInventory(ActionBase):  # type: ignore[misc]
    # How much of the inventory must be right: all of it, or only the kernel settings.
    scope = CLUSTER
    # The task's variables.
    variables: Any

    @cached_property
    def store(self) -> Store:
        return Store(self._task.get_play()._uuid)

    def _read_inventory(self, reader: Reader) -> None:
        manager, play = self._task.get_variable_manager(), self._task.get_play()
        in_play = list(self.variables["ansible_play_hosts_all"])

        def variables_of(name: str) -> Any:
            if name == self.variables["inventory_hostname"]:
                return self.variables
            host = manager._inventory.get_host(name)
            return manager.get_vars(
                play=play, host=host, task=self._task, _hosts=in_play, _hosts_all=in_play
            )

        groups = self.variables["groups"]
        everyone = {**groups, "all": [*groups["all"], self.variables["inventory_hostname"]]}
        inventory = build(reader.hosts(everyone, variables_of), kernel_only=self.scope == KERNEL)
        self.store.put(self.scope, value=(inventory.cluster, inventory.findings))
        for name, host in inventory.hosts.items():
            self.store.put(self.scope, name, value=host)

    @cached_property
    def _known(self) -> tuple[Host, Cluster | None, tuple[Finding, ...]]:
        reader = Reader(self._templar)
        raw = reader.host(self.variables)

        def current(scope: str) -> Any:
            """What was stored, unless this task sees other variables than the one that stored it."""
            host = self.store.get(scope, raw.name)
            return host and host.raw == raw and (host, *self.store.get(scope))

        with self.store.lock():
            if not (known := current(CLUSTER) or current(self.scope)):
                self._read_inventory(reader)
                known = (self.store.get(self.scope, raw.name), *self.store.get(self.scope))
        refuse_errors(known[2])
        return known  # type: ignore[no-any-return]

    @property
    def host(self) -> Host:
        """The task's own host. Reading it checks the whole inventory, if no task has yet."""
        return self._known[0]

    @property
    def inventory_findings(self) -> tuple[Finding, ...]:
        return self._known[2]

    @property
    def cluster(self) -> Cluster:
        host, cluster, _ = self._known
        if not (cluster and host.in_cluster):
            raise Refusal(
                f"{host.name} is not a node.", "put it into kube_control_plane or kube_node"
            )
        return cluster

    @property
    def target(self) -> Host:
        """The host that the task runs on."""
        name = self._task.delegate_to or self.host.name
        return self.host if name == self.host.name else self.node(name)

    def node(self, name: str) -> Host:
        host: Host = self.store.get(CLUSTER, name)
        return host
