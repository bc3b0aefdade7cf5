"""What the action plugins share: calls to modules, and findings."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...module_utils.findings import NOTE, WARNING, Finding, Refusal, accept, refuse_errors
from ..inventory.reader import plain
from ..preflight.layout import Plan
from .inventory import WithInventory

Result = dict[str, Any]


class ModuleFailed(Exception):
    """Holds the module's result."""


class Action(WithInventory):
    """Subclasses write `act`. A `Refusal` becomes a failed task."""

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
