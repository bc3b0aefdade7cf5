"""Copies of the cluster's data that a host deletes by itself, if the run that made them is killed."""

from __future__ import annotations

from collections.abc import Sequence

from ..machine import Machine

HOURS = 6


def delete_now(machine: Machine, unit: str, paths: Sequence[str]) -> None:
    if machine.tree.live:
        # It fails if there is no such unit.
        machine.attempt("systemctl", "stop", unit)
    for path in paths:
        machine.tree.remove_all(path)


def delete_later(machine: Machine, unit: str, paths: Sequence[str]) -> None:
    """Start a unit that deletes the paths when it ends: after some hours, or when the host shuts down."""
    if machine.tree.live:
        quoted = " ".join(f'"{path}"' for path in paths)
        # A backup is still wanted from a host whose systemd is unwell. The next run deletes them then.
        machine.attempt(
            *("systemd-run", f"--unit={unit}", "--collect"),
            f"--property=ExecStopPost=/bin/rm -rf -- {quoted}",
            f"--property=RequiresMountsFor={quoted}",
            *("sleep", f"{HOURS}h"),
        )
