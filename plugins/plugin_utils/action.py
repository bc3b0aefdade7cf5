"""What the action plugins share: the inventory, read once a play, and calls to modules.

Ansible runs each task in a new process, so results are kept in the run's private temporary
folder. That keeps the work linear in the number of hosts, and secrets out of variables and logs.
"""

import contextlib
import fcntl
import hashlib
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.findings import NOTE, WARNING, Finding, Refusal, accept, refuse_errors
from .inventory.build import build
from .inventory.model import Cluster, Host
from .inventory.reader import Reader, plain
from .site.plan import Plan

Result = dict[str, Any]
KERNEL, CLUSTER = "kernel", "cluster"


class Store:
    """Values by name, for the length of one play."""

    def __init__(self, play: str) -> None:
        self._folder = Path(constants.DEFAULT_LOCAL_TMP, f"lockstep-{play}")
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def _path(self, key: tuple[str, ...]) -> Path:
        return self._folder / hashlib.sha256(repr(tuple(map(str, key))).encode()).hexdigest()

    def get(self, *key: str) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except FileNotFoundError:
            return None

    def put(self, *key: str, value: Any) -> None:
        temporary = self._folder / f"new-{os.getpid()}"
        temporary.write_bytes(pickle.dumps(value))
        temporary.replace(self._path(key))

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


class ModuleFailed(Exception):
    """Holds the module's result."""


class Action(ActionBase):  # type: ignore[misc]
    """Subclasses write `act`. A `Refusal` becomes a failed task."""

    # How much of the inventory must be right: all of it, or only the kernel settings.
    scope = CLUSTER
    _VALID_ARGS: frozenset[str] = frozenset()

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        super().run(tmp, task_vars)
        self.variables = task_vars
        try:
            if unknown := self._task.args.keys() - self._VALID_ARGS:
                raise Refusal(
                    f"This task takes no option {min(unknown)}.",
                    "it reads the lockstep_* variables",
                )
            return self.act(**self._task.args)
        except Refusal as refusal:
            return {
                "failed": True,
                "msg": str(refusal),
                "findings": [f.as_json() for f in refusal.findings],
            }
        except ModuleFailed as failure:
            return dict(failure.args[0])
        except OSError as error:
            return {"failed": True, "msg": f"On the controller: {error}"}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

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

    @cached_property
    def plan(self) -> Plan:
        if not isinstance(plan := self.store.get("plan"), Plan):
            raise Refusal(
                "The hosts have not been checked.",
                "run the role lockstep.kubeadm.preflight in this play",
            )
        return plan

    @property
    def joined(self) -> list[str]:
        """This run's hosts that are in the cluster once the joins are over."""
        return [
            n for n in self.plan.selected if self.plan.nodes[n].member or not self._task.check_mode
        ]

    def keep(self, *key: str, value: Any) -> None:
        """Store part of a module's result for a later task."""
        self.store.put(*key, value=plain(value))

    def call(self, module: str, arguments: Mapping[str, Any]) -> Result:
        """Run one of our modules on the host, with its arguments and raw output kept out of every log."""
        holders = (self._task, self._play_context, self._connection._play_context)
        before = [holder.no_log for holder in holders]
        for holder in holders:
            holder.no_log = True
        try:
            name = module if "." in module else f"lockstep.kubeadm.{module}"
            result: Result = self._execute_module(name, dict(arguments), task_vars=self.variables)
        finally:
            for holder, value in zip(holders, before, strict=True):
                holder.no_log = value
        result.pop("invocation", None)
        if result.get("failed"):
            raise ModuleFailed(result)
        return result

    def report(self, findings: Iterable[Finding], outcome: str = "Nothing was changed.") -> Result:
        """Fail on errors; else show the warnings and notes."""
        findings = accept(dict.fromkeys(findings), self.host["allow"])
        refuse_errors(findings, outcome)
        self.show(findings)
        return {"changed": False, "findings": [finding.as_json() for finding in findings]}

    def show(self, findings: Iterable[Finding]) -> None:
        """Print each warning and note once a play."""
        for finding in findings:
            if not self.store.get("shown", str(finding)):
                self.store.put("shown", str(finding), value=True)
                color = {WARNING: constants.COLOR_WARN, NOTE: None}[finding.severity]
                Display().display(str(finding), color=color)
