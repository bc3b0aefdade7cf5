"""Requests for a cluster whose etcd is full. They take no lock, since that would be a write."""

from __future__ import annotations

from dataclasses import dataclass

from ..apply.guards import RequireHealthyControlPlane
from ..findings import Refusal
from ..kube.etcd import Etcd
from ..machine import Machine
from ..messages import Command


class RequireHealthyWithoutLock(RequireHealthyControlPlane):
    """Wait until every API server and every member of etcd is healthy, but for the alarm."""

    def serve(self, machine: Machine) -> None:
        if faults := machine.wait_for(lambda: self._faults(machine), self.patience):
            raise Refusal("\n".join(text for _node, text in faults))


@dataclass(frozen=True)
class ClearNoSpace(Command[None]):
    """Disarm the NOSPACE alarm, unless the next write would raise it again."""

    quota: int

    def serve(self, machine: Machine) -> None:
        etcd = Etcd(machine)
        size = etcd.largest_database()
        if size >= self.quota:
            raise Refusal(
                f"etcd holds {size:,} bytes, which the new quota of {self.quota:,} does not exceed.",
                "raise quota-backend-bytes further, and run site again",
            )
        etcd.clear_nospace()
