"""What the action plugins share: calls to modules, findings, and how a failure is shown."""

import contextvars
import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ansible import constants
from ansible.utils.display import Display

from ...module_utils.findings import (
    ACCEPTED,
    WARNING,
    Finding,
    Refusal,
    accept,
    refuse_errors,
)
from ...module_utils.messages import Convergence, Message, Request, pack, unpack
from ...module_utils.outcome import Result
from ..cluster import health
from ..engine.hosts import Unreachable, succeeded
from ..features.preparation import planner as preparation
from ..features.preparation.planner import HostChanges
from ..features.preparation.target import PlannedHost, Target
from ..inventory.variables import VARIABLES
from ..model.secrets import conceal, conceal_finding
from ..output import terminal
from . import node_code
from .inventory import WithInventory
from .reader import plain
from .store import Store

_Answer = TypeVar("_Answer")
# For a module that converges a host. Each of a package manager's commands may take an hour.
_LONGEST = 4 * 3600
_TIMEOUT = VARIABLES["timeout"].default


@dataclass(frozen=True)
class Secrets:
    """What the cluster has where the inventory has, or had, a secret. Only a play that plans has it."""

    texts: frozenset[str] = frozenset()


class Action(WithInventory):
    """Subclasses write `act`. A `Refusal` becomes a failed task."""

    _VALID_ARGS: frozenset[str] = frozenset()
    # Whether it is a role's task that brings its own host to the inventory's state.
    converges_host = False
    # The last execution of a module.
    _pending: Future[Result] | None = None
    # Whether the host may keep Lockstep's code for later requests, and whether it is thought to have it.
    keeps_code = False
    _has_code = True

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def _passes_over(self) -> bool:
        """A task with options of its own is the user's word for this very host."""
        if not self.converges_host or self.options or self.delegate:
            return False
        return self.host.settings.in_maintenance and self.host.live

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
            if self._passes_over():
                self.show([health.passed_over(self.host.name)])
                return {"changed": False, "skipped": True, "msg": "The host is in maintenance."}
            result = self._with_changes_noted(self.act(**self.options))
        except Refusal as refusal:
            return self.failure(refusal)
        except OSError as error:
            return self.failure(Refusal(f"On the controller: {error}"))
        # A note says what Lockstep is doing about something, so it comes only with a change.
        for note in self._notes:
            if Display().verbosity or (
                result.get("changed") and not note.message.endswith(ACCEPTED)
            ):
                self._show_once(note)
        return result

    @cached_property
    def store(self) -> Store:
        return Store(self.play_folder)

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
        return succeeded(plain(result))

    def exchange(self, message: Message, check: bool, seconds: float) -> Result:
        """Have the host serve a request, and return its result. The node's code goes along if it must."""
        arguments = {"request": pack(message), "check": check, "digest": node_code.digest()}
        result = self.call("node_request", arguments, seconds) if self._has_code else {}
        if "reply" not in result:
            code = {"sources": node_code.packed(), "keep": self.keeps_code}
            result = self.call("node_request", arguments | code, seconds)
        self._has_code = result["has_code"]
        return succeeded(unpack(result["reply"]))

    def converge_to(self, wanted: Convergence, check: bool = False) -> Result:
        return self.exchange(wanted, check or self.checking, _LONGEST)

    def ask(self, request: Request[_Answer], timeout: int = _TIMEOUT) -> _Answer:
        answer: _Answer = self.exchange(request, self.checking, request.time_limit(timeout))[
            "answer"
        ]
        return answer

    def as_target(self) -> Target:
        """Return the task's host as a role sees it, with what the play's plan has learnt of it."""
        known = self.store.load(PlannedHost, self.host.name) or PlannedHost()
        return Target(
            self.cluster, self.host, known, self.checking, self.ask, self.converge_to, self.report
        )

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
            for f in accept(dict.fromkeys(findings), self.host.settings.allow)
        ]
        refuse_errors(findings, outcome)
        self.show(findings)
        return {"changed": False, "findings": [finding.as_json() for finding in findings]}

    def _with_changes_noted(self, result: Result) -> Result:
        """The report learns from here what the roles before the runner have done."""
        if not result.get("diff"):
            return {key: value for key, value in result.items() if key != "diff"}
        module = type(self).__module__.rpartition(".")[2]
        secrets = self.hidden
        if module in preparation.ROLES and self.store.has(Secrets) and not self.checking:
            host = self.variables["inventory_hostname"]
            noted = self.store.load(HostChanges, host) or HostChanges()
            noted.by_module[module] = preparation.changes_in(module, result, secrets)
            self.store.save(noted, host)
        entries = preparation.shown_diff(module, result, secrets)
        del result["diff"]
        return result | {"diff": entries} if self.wants_diff else result

    def path_in(self, variable: str) -> str | None:
        """A relative path begins at the inventory's folder."""
        if not (given := self.variable(f"lockstep_{variable}")):
            return None
        folder = str(self.variables.get("inventory_dir") or "")
        return os.path.abspath(os.path.join(folder, os.path.expanduser(str(given))))

    def failure(self, refusal: Refusal) -> Result:
        """Ansible would print the text twice, the second time as JSON."""
        findings = [conceal_finding(finding, self.hidden) for finding in refusal.findings]
        text = conceal(str(refusal), self.hidden)
        host = self.variables["inventory_hostname"]
        if self.result_is_read:
            return {
                "failed": True,
                "msg": text,
                "findings": [finding.as_json() for finding in findings],
            }
        self.say(text if self.for_all_hosts else f"On {host}: {text}", constants.COLOR_ERROR)
        return {"failed": True, "msg": "Lockstep has stopped. The cause is shown above."}
