"""Whether nodes reach each other's ports, tried before anything listens on them for real.

A firewall that rejects looks like a closed port, so a short-lived listener stands in.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..machine import Machine
from ..messages import Message, Question


@dataclass(frozen=True)
class Target(Message):
    host: str
    address: str
    port: int
    # The component that listens there.
    owner: str
    error: str = ""


def tried(machine: Machine, target: Target) -> Target:
    try:
        machine.connect(target.address, target.port, 5)
    except OSError as error:
        return replace(target, error=error.strerror or str(error))
    return target


@dataclass(frozen=True)
class Listen(Question[list[int]]):
    """Gives the ports that another program holds."""

    ports: Sequence[int]
    ipv6: bool
    seconds: float

    def serve(self, machine: Machine) -> list[int]:
        return machine.listen(self.ports, self.ipv6, self.seconds)


@dataclass(frozen=True)
class Connect(Question[list[Target]]):
    """Gives the targets that cannot be reached."""

    targets: Sequence[Target]

    def serve(self, machine: Machine) -> list[Target]:
        results = machine.side_by_side(lambda target: tried(machine, target), self.targets, 64)
        return [target for target in results if target.error]


class StopListening(Question[None]):
    def serve(self, machine: Machine) -> None:
        machine.stop_listening()
