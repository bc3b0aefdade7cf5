"""etcd's space. These requests take no lock, since a full etcd would refuse that write."""

from __future__ import annotations

from dataclasses import dataclass

from ..apply.guards import RequireHealthyControlPlane
from ..findings import Refusal
from ..kube.etcd import Etcd, Space, mebibytes
from ..machine import Machine
from ..messages import Command, Message, Question
from ..observe.overview import EtcdState, etcd_state

# Above this share of a quota, the alarm would soon be back.
_FULLEST_WITHOUT_ALARM = 0.9
# For the new file, which etcd writes beside the old one, and for its log.
_SPARE_BYTES = 128 << 20
# etcd counts what a compaction has freed only after later writes. A running cluster has some each second.
_SECONDS_TO_COUNT = 10


class RequireHealthyWithoutLock(RequireHealthyControlPlane):
    """Wait until every API server and every member of etcd is healthy, but for the alarm."""

    def serve(self, machine: Machine) -> None:
        if faults := machine.wait_for(lambda: self._faults(machine), self.patience):
            raise Refusal("\n".join(text for _node, text in faults))


@dataclass(frozen=True)
class EtcdSpace(Message):
    state: EtcdState
    # By a member's name. Empty if any member is not well, or etcd is external.
    spaces: dict[str, Space]


@dataclass(frozen=True)
class ReadEtcdSpace(Question[EtcdSpace]):
    """It needs no API server."""

    def serve(self, machine: Machine) -> EtcdSpace:
        state = etcd_state(machine)
        is_readable = state.stacked and not any(member.fault for member in state.members)
        return EtcdSpace(state, Etcd(machine).spaces() if is_readable else {})


@dataclass(frozen=True)
class DefragmentMember(Command[str]):
    """Compact up to a revision, and defragment this node's member. Gives a sentence on the result."""

    revision: int
    # It is left as it is unless that many bytes of its file are unused.
    least_gain: int
    patience: int

    def _await_whole(self, machine: Machine, etcd: Etcd) -> None:
        def faults() -> list[str]:
            unwell = (member for member in etcd.members() if member.fault)
            return [f"etcd's member {own.name} is not well: {own.fault}" for own in unwell]

        if found := machine.wait_for(faults, self.patience):
            raise Refusal("\n".join(found))

    def _insist_on_room(self, machine: Machine, folder: str, space: Space) -> None:
        """etcd can crash if its disk runs full while it defragments."""
        free = machine.tree.free_bytes(folder)
        needed = space.in_use + _SPARE_BYTES
        if free < needed:
            cause = (
                f"{folder} has {mebibytes(free)} free, and defragmenting needs {mebibytes(needed)}."
            )
            raise Refusal(cause, "make room there")

    def serve(self, machine: Machine) -> str:
        etcd = Etcd(machine)
        self._await_whole(machine, etcd)
        etcd.compact(self.revision)
        machine.wait_for(lambda: etcd.own_space().unused < self.least_gain, _SECONDS_TO_COUNT)
        before = etcd.own_space()
        if before.unused < self.least_gain:
            return f"left as it is, since only {mebibytes(before.unused)} of its {mebibytes(before.size)} are unused"
        self._insist_on_room(machine, etcd.data_folder, before)
        etcd.step_down()
        etcd.defragment()
        self._await_whole(machine, etcd)
        return f"shrunk from {mebibytes(before.size)} to {mebibytes(etcd.own_space().size)}"


@dataclass(frozen=True)
class ClearNoSpace(Command[None]):
    """Disarm the NOSPACE alarm, unless it would soon be raised again."""

    def serve(self, machine: Machine) -> None:
        etcd = Etcd(machine)
        for name, space in etcd.spaces().items():
            if space.size > _FULLEST_WITHOUT_ALARM * space.quota:
                raise Refusal(
                    f"etcd's member {name} still holds {mebibytes(space.size)}, and its quota is "
                    f"{mebibytes(space.quota)}. The alarm stays, since it would soon be back.",
                    "delete what has filled it, and run defragment on all control-plane nodes; or "
                    "raise etcd's quota-backend-bytes in lockstep_extra_args, and run site",
                )
        etcd.clear_nospace()
