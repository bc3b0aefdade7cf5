"""What commands take and print."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

# It takes its script on standard input, so that a password in that is in no list of processes.
SHELL = ("sh", "-c", 'script=$(cat); eval "$script" </dev/null')
_CHATTER = re.compile(r"\s*(\[WARNING|[IW]\d{4} |To see the stack|$)")


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self) -> str:
        return (self.err.strip() or self.out.strip())[-3000:]


def kubeadm_errors(printed: str) -> list[str]:
    """The lines that say why it has failed."""
    return [line.rstrip() for line in printed.splitlines() if not _CHATTER.match(line)]


def _is_flag(word: str) -> bool:
    """-999 and -1s are values."""
    return word.startswith("-") and not re.match(r"-\.?\d", word)


def parse_flags(words: Sequence[str]) -> dict[str, list[str]]:
    """`--a=b`, `--a b` and a bare `--a`. The components read _ in a name as -."""
    flags: dict[str, list[str]] = {}
    for word, following in zip(words, [*words[1:], "--"]):
        if _is_flag(word):
            name, equals, value = word.lstrip("-").partition("=")
            if not equals:
                value = "true" if _is_flag(following) else following
            flags.setdefault(name.replace("_", "-"), []).append(value)
    return flags
