"""Copies of the cluster's data that a host deletes by itself, if the run that made them is killed."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Sequence

from ..commands import attempt
from ..files import Tree

HOURS = 6


def delete(paths: Sequence[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)


def delete_now(tree: Tree, unit: str, paths: Sequence[str]) -> None:
    if tree.live:
        # It fails if there is no such unit.
        attempt("systemctl", "stop", unit)
    delete([tree.real(path) for path in paths])


def delete_later(tree: Tree, unit: str, paths: Sequence[str]) -> None:
    """Start a unit that deletes the paths when it ends: after some hours, or when the host shuts down."""
    if tree.live:
        quoted = " ".join(f'"{path}"' for path in paths)
        # A backup is still wanted from a host whose systemd is unwell. The next run deletes them then.
        attempt(
            *("systemd-run", f"--unit={unit}", "--collect"),
            f"--property=ExecStopPost=/bin/rm -rf -- {quoted}",
            f"--property=RequiresMountsFor={quoted}",
            *("sleep", f"{HOURS}h"),
        )
