"""The packages that dnf.conf keeps dnf away from. All else in that file stays as it is."""

from __future__ import annotations

import re
from collections.abc import Sequence

_MAIN = re.compile(r"(?m)^\ufeff?\[main\].*\n((?:(?!\[).*\n)*)")
# A value goes on in indented lines.
_OPTION = re.compile(r"(?m)^(?:exclude|excludepkgs)[ \t]*=([^\r\n]*(?:\r?\n[ \t]+\S[^\r\n]*)*)")


def _last(text: str) -> re.Match[str] | None:
    """The two names are one option. Its last value counts, whether or not it adds to the others."""
    main = _MAIN.search(text)
    options = list(_OPTION.finditer(text, *main.span(1))) if main else []
    return options[-1] if options else None


def read(text: str) -> list[str]:
    option = _last(f"{text}\n")
    return re.findall(r"""[^\s,"']+""", option[1]) if option else []


def added(text: str, names: Sequence[str]) -> str:
    there = read(text)
    if not (missing := ",".join(name for name in names if name not in there)):
        return text
    text += "\n" if text and not text.endswith("\n") else ""
    if option := _last(text):
        # dnf drops quotes only if they are around the whole value.
        kept = option[1].strip().strip("\"'").rstrip(" \t,")
        value = f"{kept},{missing}" if there else missing
        return text[: option.start(1)] + value + text[option.end(1) :]
    if not (main := _MAIN.search(text)):
        return f"{text}[main]\nexcludepkgs={missing}\n"
    return f"{text[: main.start(1)]}excludepkgs={missing}\n{text[main.start(1) :]}"
