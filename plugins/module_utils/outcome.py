"""What a module did, and the one place where that becomes Ansible's result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .files import Tree
from .findings import Finding, Refusal, explained
from .machine import Machine

# Ansible decides its shape.
Result = dict[str, Any]


@dataclass
class Outcome:
    """Check mode takes the same path as a real run: `will` and `write` are the only switches."""

    check: bool = False
    changes: list[str] = field(default_factory=list)
    diff: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)

    def will(self, change: str) -> bool:
        """Record a change, and say whether to make it."""
        self.changes.append(change)
        self.diff.append({"prepared": change})
        return not self.check

    def write(self, tree: Tree) -> None:
        self.changes += [
            f"write {path}" if tree.link(path) or tree.exists(path) else f"remove {path}"
            for path in tree.changed
        ]
        self.diff += tree.diff()
        if not self.check:
            tree.commit()


def result_of(job: Callable[[Outcome], None], check: bool) -> Result:
    """Run a job, and return what it did or why it failed, in the form of a module's result."""
    outcome = Outcome(check)
    try:
        job(outcome)
    except Refusal as refusal:
        return _failure(str(refusal), refusal.findings)
    except PermissionError as error:
        return _failure(f"{explained(error)}\nfix: run with become, as root", outcome.findings)
    except OSError as error:
        return _failure(explained(error), outcome.findings)
    return {
        "changed": bool(outcome.changes),
        "changes": outcome.changes,
        "findings": [finding.as_json() for finding in outcome.findings],
        "diff": outcome.diff,
        **outcome.data,
    }


def _failure(text: str, findings: list[Finding]) -> Result:
    return {"failed": True, "msg": text, "findings": [finding.as_json() for finding in findings]}


def serve(module: Any, job: Callable[[Machine, Any, Outcome], None]) -> None:
    """Run `job` with an Ansible module's parameters, and end the module."""
    result = result_of(partial(job, Machine(), module.params), module.check_mode)
    if result.pop("failed", False):
        module.fail_json(**result)
    # The report is made from the diff, so an action plugin gets it in any case.
    if not (module._diff or module.no_log):
        del result["diff"]
    module.exit_json(**result)
