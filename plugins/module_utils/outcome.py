"""What a module did, and the one place where that becomes Ansible's result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .files import Tree
from .findings import Finding, Refusal, explained
from .machine import Machine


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


def serve(module: Any, job: Callable[[Machine, Any, Outcome], None]) -> None:
    """Run `job` with a module's parameters, and end the module."""
    outcome = Outcome(module.check_mode)
    failure = None
    try:
        job(Machine(), module.params, outcome)
    except Refusal as refusal:
        failure, outcome.findings = str(refusal), refusal.findings
    except OSError as error:
        failure = explained(error)
        if isinstance(error, PermissionError):
            failure += "\nfix: run with become, as root"
    findings = [finding.as_json() for finding in outcome.findings]
    if failure:
        module.fail_json(msg=failure, findings=findings)
    # The plan is made from the diff, so an action plugin gets it in any case.
    diff = {"diff": outcome.diff} if module._diff or module.no_log else {}
    # Or Ansible would send the arguments back, with a piece of an archive in them.
    quiet: dict[str, Any] = {"invocation": {}} if module.no_log else {}
    module.exit_json(
        changed=bool(outcome.changes),
        changes=outcome.changes,
        findings=findings,
        **diff,
        **quiet,
        **outcome.data,
    )
