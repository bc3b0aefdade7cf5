"""Options that several commands share."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ...module_utils.findings import Finding, Refusal
from ..codes import CODES
from ..kubernetes.version import Version, parse_version
from ..model.located import nearest
from ..output import report
from ..output.terminal import as_text, plain


def version(text: str, option: str = "--kubernetes") -> Version:
    if not (parsed := parse_version(text)):
        raise Refusal(f"{option} {text} is not a version.", "write it as in 1.32 or 1.32.3")
    return parsed


def allowed(options: Namespace) -> list[str]:
    entries = [entry for given in options.allow for entry in given.split(",")]
    for code in (entry.partition(":")[0] for entry in entries):
        if code not in CODES:
            guess = nearest(code, CODES)
            raise Refusal(
                f"--allow {code} names no code.",
                f"did you mean {guess}?" if guess else "`lockstep explain` lists them",
            )
        if not CODES[code].allowable:
            raise Refusal(f"{code} cannot be accepted.", "mend what it reports")
    return entries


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
