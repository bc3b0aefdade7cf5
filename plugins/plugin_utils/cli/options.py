"""Options that several commands share."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ...module_utils.findings import Finding, Refusal
from ..api import allowances
from ..kubernetes.version import Version, parse_version
from ..output import report
from ..output.terminal import as_text, plain


def version(text: str, option: str = "--kubernetes") -> Version:
    if not (parsed := parse_version(text)):
        raise Refusal(f"{option} {text} is not a version.", "write it as in 1.32 or 1.32.3")
    return parsed


def allowed(options: Namespace) -> list[str]:
    return allowances(options.allow, "--allow")


def show(
    options: Namespace, findings: Sequence[Finding], text: str = "", fold: bool = False, **more: Any
) -> int:
    """Print a command's result in the chosen format, and return its exit code."""
    if options.format == "json":
        print(report.as_json(findings, **more))
    else:
        listed = (
            as_text(findings, sys.stdout, options.sources, fold)
            if findings or fold or not text
            else ""
        )
        print("\n".join(filter(None, [plain(text), listed])))
    return report.exit_code(findings, getattr(options, "strict", False))
