"""The node's end of a request. Importing a file is what lets its requests be decoded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Optional

from .apply import (
    addons,
    backup,
    bootstrap,
    certificates,
    endpoint,
    flannel,
    guards,
    job,
    objects,
    probe_pods,
    reboot,
    rebuild,
    restore,
    supplies,
    upgrade,
)
from .files import Tree
from .messages import Convergence, Object, Request, pack, unpack
from .observe import facts, obstacles, pod_traffic, ports, running, usage
from .outcome import Outcome

WITH_REQUESTS = (
    addons, backup, bootstrap, certificates, endpoint, facts, flannel, guards, job, objects,
    obstacles, pod_traffic, ports, probe_pods, reboot, rebuild, restore, supplies, upgrade, usage,
)  # fmt: skip
Verdicts = dict[str, Optional[str]]


@dataclass(frozen=True)
class Rehearse(Request[Verdicts]):
    trials: Mapping[str, Object]

    def serve(self, tree: Tree) -> Verdicts:
        from .observe import rehearsal

        return rehearsal.rehearse(self.trials)


@dataclass(frozen=True)
class AuditHost(Convergence):
    options: Object

    def converge(self, outcome: Outcome) -> None:
        # The model of boot is large, and no other request needs it.
        from .observe import host

        host.report(self.options, outcome)
        if self.options["node"]:
            outcome.data["processes"] = pack(running.local(Tree(), ask_them=False))


def answer(options: Mapping[str, str], outcome: Outcome) -> None:
    """In check mode, the controller sends no request that would change anything."""
    request = unpack(options["request"])
    if isinstance(request, Convergence):
        request.converge(outcome)
    else:
        outcome.data["answer"] = pack(request.serve(Tree()))
