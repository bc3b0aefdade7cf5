"""A node's kubeadm file and patch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..files import File
from ..findings import WARNING, Finding
from ..machine import Machine
from ..observe.membership import KUBELET_CONF
from ..outcome import Outcome


def write(machine: Machine, wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree = machine.under(wanted["root"]).tree
    for path, text in wanted["files"].items():
        # Lockstep puts no secret here, but a user's extra arguments may.
        tree.stage(path, None if text is None else File(text, 0o600))
    joined = tree.live and tree.exists(KUBELET_CONF)
    for path, text in (wanted["shipped"] or {}).items():
        if not joined:
            tree.stage(path, File(text, 0o600, secret=True))
        elif tree.read(path) != text:
            message = (
                "The node has joined, so this file stays as it is: new content takes a restart."
            )
            outcome.findings.append(Finding("drift", WARNING, path, message, "run site", path))
    outcome.write(tree)
