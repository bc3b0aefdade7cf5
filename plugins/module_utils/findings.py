"""What Lockstep has to say about a setting: one shape for the terminal, JSON and failed tasks."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

ERROR = "error"
WARNING = "warning"
NOTE = "note"
ACCEPTED = " (Accepted.)"


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    subject: str
    message: str
    fix: str
    file: str | None = None
    line: int | None = None
    host: str | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def heading(self) -> str:
        where = "".join(f"{part}:" for part in (self.file, self.file and self.line) if part)
        on = f" on {self.host}" if self.host else ""
        return f"{where} {self.severity}[{self.code}]{on}".lstrip()

    def __str__(self) -> str:
        body = self.message + (f"\nfix: {self.fix}" if self.fix else "")
        return self.heading() + "".join(f"\n  {line}" for line in body.splitlines())


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == ERROR]


def is_allowed(code: str, subject: str, allowed: Collection[str]) -> bool:
    """`code:NAMESPACE/*` accepts every subject in that namespace."""
    namespace, slash, _name = subject.partition("/")
    entries = [
        code,
        f"{code}:{subject}",
        *([f"{code}:{namespace}/*"] if namespace and slash else []),
    ]
    return any(entry in allowed for entry in entries)


def accept(findings: Iterable[Finding], allowed: Collection[str]) -> list[Finding]:
    """Turn the findings that the user accepts into notes: they stay visible and stop nothing."""
    return [
        replace(finding, severity=NOTE, message=finding.message + ACCEPTED)
        if finding.severity != NOTE and is_allowed(finding.code, finding.subject, allowed)
        else finding
        for finding in findings
    ]


class Refusal(Exception):
    """The work cannot go on. The text names the cause and the fix."""

    def __init__(self, cause: str, fix: str = "", findings: Iterable[Finding] = ()) -> None:
        super().__init__(f"{cause}\nfix: {fix}" if fix else cause)
        self.cause = cause
        self.fix = fix
        self.findings = list(findings)


def refuse_errors(findings: Iterable[Finding], outcome: str = "Nothing was changed.") -> None:
    """Raise one refusal that carries every finding, if any is an error."""
    findings = list(findings)
    if found := errors(findings):
        count = f"{len(found)} errors" if len(found) > 1 else "1 error"
        raise Refusal("\n".join([*map(str, found), f"{count}. {outcome}"]), findings=findings)


def explained(error: Exception) -> str:
    """Any fault in words, with no traceback."""
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'The host'}: {error.strerror or error}."
    return f"Lockstep met a fault of its own: {type(error).__name__}: {error}"
