"""A node's kubeadm file and patch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..files import File, Tree
from ..outcome import Outcome


def write(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree = Tree(wanted["root"])
    for path, text in wanted["files"].items():
        # Lockstep puts no secret here, but a user's extra arguments may.
        tree.stage(path, None if text is None else File(text, 0o600))
    outcome.write(tree)
