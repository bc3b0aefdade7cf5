"""The node's end of a request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Optional

from .machine import Machine
from .messages import Convergence, Object, Request, pack, unpack
from .outcome import Outcome

# Ansible sends a node the files that it sees imported. A request then imports its own.
if TYPE_CHECKING:
    from .apply import (
        addons,
        backup,
        bootstrap,
        certificates,
        charts,
        endpoint,
        etcd_alarm,
        first_start,
        flannel,
        guards,
        job,
        modes,
        objects,
        probe_pods,
        reboot,
        rebuild,
        restore,
        secrets,
        shipped,
        signing,
        supplies,
        upgrade,
    )
    from .observe import evictions, facts, obstacles, pod_traffic, ports, tokens, usage
    from .observe.named import Sought

    WITH_REQUESTS = (
        addons, backup, bootstrap, certificates, charts, endpoint, etcd_alarm, evictions, facts,
        first_start, flannel, guards, job, modes, objects, obstacles, pod_traffic, ports,
        probe_pods, reboot, rebuild, restore, secrets, shipped, signing, supplies, tokens, upgrade,
        usage,
    )  # fmt: skip

Verdicts = dict[str, Optional[str]]


@dataclass(frozen=True)
class Rehearse(Request[Verdicts]):
    trials: Mapping[str, Object]

    def serve(self, machine: Machine) -> Verdicts:
        from .observe import rehearsal

        return rehearsal.rehearse(machine, self.trials)


@dataclass(frozen=True)
class AuditHost(Convergence):
    options: Object
    # Only for a node.
    sought: Sought | None = None

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        # The model of boot is large, and no other request needs it.
        from .observe import host, inside

        host.report(machine, self.options, outcome)
        if self.sought:
            folders = self.options["certificates_folder"], self.options["etcd_folder"]
            outcome.data["inside"] = pack(inside.observe(machine, self.sought, *folders))


def answer(machine: Machine, options: Mapping[str, str], outcome: Outcome) -> None:
    """In check mode, the controller sends no request that would change anything."""
    request = unpack(options["request"])
    if isinstance(request, Convergence):
        request.converge(machine, outcome)
    else:
        outcome.data["answer"] = pack(request.serve(machine))
