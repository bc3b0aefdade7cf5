"""kubeadm-flags.env as a list of flags."""

from __future__ import annotations

import re
from collections.abc import Sequence

_LINE = re.compile(r'(?m)^KUBELET_KUBEADM_ARGS=(["\']?)(.*?)\1[ \t\r]*$')


def read(text: str | None) -> list[str]:
    """Each with its value."""
    match = _LINE.search(text or "")
    return list(filter(None, re.split(r"\s+(?=--)", match[2].strip()))) if match else []


def name(flag: str) -> str:
    return re.split(r"[=\s]", flag)[0].lstrip("-")


def written(text: str | None, flags: Sequence[str]) -> str:
    """The file with these flags, and its other lines."""
    line = f'KUBELET_KUBEADM_ARGS="{" ".join(flags)}"'
    changed, count = _LINE.subn(lambda _match: line, text or "")
    return changed if count else f"{text or ''}{line}\n"
