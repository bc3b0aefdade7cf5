"""Findings for people and for programs, and the exit code that follows from them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding

FORMAT = 1


def summary(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [
        f"{counts[s]} {s}{'s' if counts[s] > 1 else ''}"
        for s in (ERROR, WARNING, NOTE)
        if counts[s]
    ]
    return ", ".join(parts) or "no findings"


def folded(findings: Sequence[Finding]) -> list[tuple[Finding, list[str]]]:
    """Findings that say the same of several hosts, once, with those hosts."""
    groups: dict[Finding, list[str]] = {}
    for finding in findings:
        hosts = groups.setdefault(replace(finding, host=None, subject=""), [])
        hosts += [finding.host] if finding.host else []
    return list(groups.items())


def as_json(findings: Sequence[Finding], **more: Any) -> str:
    return json.dumps(
        {"format": FORMAT, "findings": [f.as_json() for f in findings], **more}, indent=2
    )


def exit_code(findings: Sequence[Finding], strict: bool = False) -> int:
    return int(any(f.severity == ERROR or (strict and f.severity == WARNING) for f in findings))
