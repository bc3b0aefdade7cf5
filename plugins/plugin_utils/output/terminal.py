"""Findings for a person: with the source line, and in colour on a terminal."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TextIO

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding, Refusal
from ..files.text import LARGEST, decode
from ..model.located import listing
from ..model.secrets import source_line
from .report import folded, summary

_COLOURS = {ERROR: "1;31", WARNING: "1;33", NOTE: "1;36"}
_SECRET = re.compile(
    r"(?i)((?:token|certificateKey|password|secret)\w*[\"']?\s*[:=]\s*[\"']?)\w\S{7,}|(//)[^/\s]+(?=@)|\b[a-z0-9]{6}\.[a-z0-9]{16}\b"
)


def plain(text: str) -> str:
    """Text from a file or a cluster cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def as_text(
    findings: Sequence[Finding],
    stream: TextIO | None,
    sources: Mapping[str, bytes] | None,
    fold: bool = False,
) -> str:
    """`sources` is None where the findings' files are on other hosts."""
    coloured = (
        stream is not None
        and (stream.isatty() or "FORCE_COLOR" in os.environ)
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )

    def paint(colour: str, text: str) -> str:
        return f"\x1b[{colour}m{plain(text)}\x1b[0m" if coloured else plain(text)

    @cache
    def rows(file: str) -> list[str]:
        if sources is None:
            return []
        with contextlib.suppress(OSError, Refusal):
            if (data := sources.get(file)) is None:
                with open(file, "rb") as opened:
                    data = opened.read(LARGEST + 1)
            return [] if data.startswith(b"$ANSIBLE_VAULT") else decode(data, file, []).split("\n")
        return []

    lines = []
    together = (replace(f, host=listing(hosts, 12)) for f, hosts in folded(findings))
    for finding in together if fold else findings:
        lines.append(paint(_COLOURS[finding.severity], finding.heading()))
        if finding.file and (row := source_line(rows(finding.file), finding)) is not None:
            shown = _SECRET.sub(lambda m: f"{m[1] or m[2] or ''}(hidden)", row[:400])[:160]
            lines.append(paint("2", f"  {finding.line} | ") + plain(shown))
        lines += [f"  {plain(line)}" for line in finding.message.split("\n")]
        lines += [
            paint("32", f"  {line}") for line in f"fix: {finding.fix}".split("\n") if finding.fix
        ]
        if finding.severity != NOTE:
            lines.append(paint("2", f"  more: lockstep explain {finding.code}"))
    return "\n".join([*lines, summary(findings)])
