"""What the action plugins share: calls to modules, findings, and how a failure is shown."""

import contextlib
import contextvars
import json
import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ansible import constants
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ...module_utils.disk import write_atomically
from ...module_utils.files import digest
from ...module_utils.findings import (
    ACCEPTED,
    ERROR,
    WARNING,
    Finding,
    Refusal,
    accept,
    refuse_errors,
)
from ...module_utils.messages import Convergence, Request, pack, unpack
from ..inventory.reader import plain
from ..inventory.variables import VARIABLES
from ..model.secrets import conceal, conceal_finding
from ..output import diff, terminal
from ..output import plan as views
from ..procedures.prepare import KINDS, Preparation
from ..run.plan import Change, Plan
from .inventory import play_folder
from .store import Store
from .task import Task

Result = dict[str, Any]
_Answer = TypeVar("_Answer")
# For a module that converges a host. Each of a package manager's commands may take an hour.
_LONGEST = 4 * 3600
_TIMEOUT = VARIABLES["timeout"].default
_PLANNING_ROLES = ("lockstep.kubeadm.preflight", "lockstep.kubeadm.removal")


class ModuleFailed(Refusal):
    def __init__(self, result: Result) -> None:
        found = plain({key: result.get(key) for key in ("msg", "module_stderr", "findings")})
        cause = f"{found['msg']} {(found['module_stderr'] or '')[-500:]}".strip()
        super().__init__(
            cause, findings=[Finding(**finding) for finding in found["findings"] or ()]
        )


class Unreachable(Refusal):
    pass


@dataclass(frozen=True)
class Secrets:
    """What the cluster has where the inventory has, or had, a secret. Only a play that plans has it."""

    texts: frozenset[str] = frozenset()


class Action(Task):
    """Subclasses write `act`. A `Refusal` becomes a failed task."""

    _VALID_ARGS: frozenset[str] = frozenset()
    # The last execution of a module.
    _pending: Future[Result] | None = None

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        super().run(tmp, task_vars)
        # A copy, since the items of a loop share the mapping.
        self.variables = dict(task_vars)
        self._notes: list[Finding] = []
        try:
            if unknown := self.options.keys() - self._VALID_ARGS:
                raise Refusal(
                    f"This task takes no option {min(unknown)}.",
                    "it reads the lockstep_* variables",
                )
            result = self._with_changes_noted(self.act(**self.options))
        except Refusal as refusal:
            return self._failure(refusal)
        except OSError as error:
            return self._failure(Refusal(f"On the controller: {error}"))
        # A note says what Lockstep is doing about something, so it comes only with a change.
        for note in self._notes:
            if Display().verbosity or (
                result.get("changed") and not note.message.endswith(ACCEPTED)
            ):
                self._show_once(note)
        return result

    @cached_property
    def store(self) -> Store:
        return Store(play_folder(self._task))

    @property
    def hidden(self) -> frozenset[str]:
        return self.secrets | (self.store.load(Secrets) or Secrets()).texts

    def _execute_within(self, module: str, arguments: Mapping[str, Any], seconds: float) -> Result:
        """No connection plugin limits a command's time, so a thread waits for it, and may be left behind."""
        if self._pending and not self._pending.done():
            raise Unreachable("The host has still not answered an earlier request.")
        pending: Future[Result] = Future()
        self._pending = pending

        def work() -> None:
            try:
                pending.set_result(self.execute(module, arguments))
            except BaseException as error:
                pending.set_exception(error)

        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
        if not wait([pending], seconds).done:
            fix = "look at the host, and run again"
            raise Unreachable(f"The host has not answered in {seconds:.0f} s.", fix)
        return pending.result()

    def call(self, module: str, arguments: Mapping[str, Any], seconds: float = _LONGEST) -> Result:
        result = self._execute_within(f"lockstep.kubeadm.{module}", arguments, seconds)
        if result.get("failed"):
            raise ModuleFailed(result)
        return result

    def converge_to(self, wanted: Convergence) -> Result:
        return self.call("node_request", {"request": pack(wanted)})

    def ask(self, request: Request[_Answer], timeout: int = _TIMEOUT) -> _Answer:
        result = self.call("node_request", {"request": pack(request)}, request.time_limit(timeout))
        answer: _Answer = unpack(str(result["answer"]))
        return answer

    def ask_delegate(self, request: Request[_Answer]) -> _Answer:
        """In a run_once task, an unreachable host would end the play with no error."""
        try:
            return self.ask(request, self.host["timeout"])
        except AnsibleError as error:
            raise Unreachable(f"{self.target.name} does not answer: {error}") from None

    def say(self, text: str, color: str | None = None) -> None:
        Display().display(terminal.plain(text), color=color)

    def _show_once(self, finding: Finding) -> None:
        if self.store.is_first(str(finding)):
            color = constants.COLOR_WARN if finding.severity == WARNING else None
            self.say(str(conceal_finding(finding, self.hidden)), color)

    def show(self, findings: Iterable[Finding]) -> None:
        """Print each warning once a play. Notes wait for the task's end."""
        for finding in findings:
            if finding.severity == WARNING:
                self._show_once(finding)
            else:
                self._notes.append(finding)

    def report(self, findings: Iterable[Finding], outcome: str = "Nothing was changed.") -> Result:
        """Fail on errors; else show the warnings and notes."""
        findings = [
            conceal_finding(f, self.hidden)
            for f in accept(dict.fromkeys(findings), self.host["allow"])
        ]
        refuse_errors(findings, outcome)
        self.show(findings)
        return {"changed": False, "findings": [finding.as_json() for finding in findings]}

    def _with_changes_noted(self, result: Result) -> Result:
        """The plan and the report learn from here what the roles before the runner do."""
        entries, changes = plain(result.pop("diff", [])), []
        secrets = self.hidden if entries else frozenset()
        module = type(self).__module__.rpartition(".")[2]
        for entry in entries:
            if path := entry.get("after_header"):
                # Only the controller knows the secrets, and only this module's files are YAML.
                entry |= {
                    s: diff.shown(entry[s], secrets, module == "kubeadm_config")
                    for s in ("before", "after")
                }
                sides = (
                    f"sha256:{digest(text)}"[:19] if (text := entry[side]) else None
                    for side in ("before", "after")
                )
                changes.append(Change(module, path, *sides))
            else:
                changes.append(Change(module, conceal(entry["prepared"], secrets)))
        if module in KINDS and self.store.has(Secrets):
            changes = [
                Change(module, **setting) for setting in plain(result.get("settings", []))
            ] or changes
            host = self.variables["inventory_hostname"]
            noted = self.store.load(Preparation, host) or Preparation()
            (noted.planned if self.checking else noted.done)[module] = tuple(changes)
            self.store.save(noted, host)
        return {**result, "diff": entries} if entries and self.wants_diff else result

    def path_in(self, variable: str) -> str | None:
        """A relative path begins at the inventory's folder."""
        if not (given := self.variable(f"lockstep_{variable}")):
            return None
        folder = str(self.variables.get("inventory_dir") or "")
        return os.path.abspath(os.path.join(folder, os.path.expanduser(str(given))))

    def save_plan(self, document: views.PlanJson) -> None:
        """Never over the plan that is expected, or a second try would pass."""
        if (path := self.path_in("plan_file")) and path != self.path_in("expect_plan"):
            text = json.dumps(document, indent=2) + "\n"
            write_atomically(path, text.encode(), 0o600)

    def _failure(self, refusal: Refusal) -> Result:
        """Ansible would print the text twice, the second time as JSON."""
        findings = [conceal_finding(finding, self.hidden) for finding in refusal.findings]
        text, host = conceal(str(refusal), self.hidden), self.variables["inventory_hostname"]
        if self.variables.get("ansible_role_name") in _PLANNING_ROLES and not self.store.has(Plan):
            # No plan of an earlier run must be taken for this one's.
            causes = findings or [
                Finding(
                    "change-refused",
                    ERROR,
                    "plan",
                    conceal(refusal.cause, self.hidden),
                    refusal.fix,
                )
            ]
            with contextlib.suppress(OSError, AnsibleError):
                self.save_plan(views.as_json(Plan(self.playbook, findings=causes), self.hidden))
        if self.result_is_read:
            return {
                "failed": True,
                "msg": text,
                "findings": [finding.as_json() for finding in findings],
            }
        self.say(text if self.for_all_hosts else f"On {host}: {text}", constants.COLOR_ERROR)
        return {"failed": True, "msg": "Lockstep has stopped. The cause is shown above."}

    @property
    def playbook(self) -> str:
        if self.variables.get("ansible_role_name") != "lockstep.kubeadm.removal":
            return str(self.variables.get("__lockstep_playbook", "site"))
        return "reset" if self.variables.get("__lockstep_whole_cluster") else "remove_node"
