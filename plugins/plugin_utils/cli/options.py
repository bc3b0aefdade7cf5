"""Options that several commands share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ...module_utils.findings import Finding, Refusal
from .. import report
from ..version import Version, parse_version


def version(text: str, option: str = "--kubernetes") -> Version:
    if not (parsed := parse_version(text)):
        raise Refusal(f"{option} {text} is not a version.", "write it as in 1.32 or 1.32.3")
    return parsed


def show(options: Namespace, findings: Sequence[Finding], text: str = "", **more: Any) -> int:
    """Print a command's result in the chosen format, and return its exit code."""
    if options.format == "json":
        print(report.as_json(findings, **more))
    else:
        print(
            "\n".join(filter(None, [text, report.as_text(findings) * (bool(findings) or not text)]))
        )
    return report.exit_code(findings, getattr(options, "strict", False))
