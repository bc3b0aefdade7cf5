"""Swap, now and at boot."""

from __future__ import annotations

import re

from ..files import Tree


def active_swap(tree: Tree) -> list[str]:
    names = [line.split()[0] for line in (tree.read("/proc/swaps") or "").splitlines()[1:]]
    return [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), name) for name in names]


def disable_at_boot(tree: Tree) -> None:
    if text := tree.read("/etc/fstab"):
        entry = r"(?m)^[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?!\S)"
        tree.edit("/etc/fstab", re.sub(entry, r"# Swap turned off by Lockstep: \g<0>", text))
