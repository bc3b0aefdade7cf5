"""A node's kubeadm file and patch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..files import File
from ..findings import WARNING, Finding
from ..machine import Machine
from ..messages import Convergence
from ..observe.membership import KUBELET_CONF
from ..outcome import Outcome


@dataclass(frozen=True)
class KubeadmFiles(Convergence):
    root: str
    # By path. None stands for no file.
    files: Mapping[str, str | None]
    # The inventory's files for the components.
    shipped: Mapping[str, str] = field(default_factory=dict, repr=False)

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        tree = machine.under(self.root).tree
        for path, text in self.files.items():
            # Lockstep puts no secret here, but a user's extra arguments may.
            tree.stage(path, None if text is None else File(text, 0o600))
        joined = tree.live and tree.exists(KUBELET_CONF)
        for path, text in self.shipped.items():
            if not joined:
                tree.stage(path, File(text, 0o600, secret=True))
            elif tree.read(path) != text:
                message = (
                    "The node has joined, so this file stays as it is: new content takes a restart."
                )
                outcome.findings.append(Finding("drift", WARNING, path, message, "run site", path))
        outcome.write(tree)
