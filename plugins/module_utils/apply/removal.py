"""Taking a node out of a cluster, and the cluster off a host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..files import digest
from ..findings import Refusal
from ..kube.admin import Admin
from ..kube.client import NODES
from ..kube.etcd import Etcd, has_quorum
from ..machine import Machine
from ..messages import Command
from ..observe import membership
from ..outcome import Outcome
from . import balancer, snapshot_timer
from .record import write_record

# In etcd's folder, which may be a disk of its own: the data that a restore is about to put in place.
STAGED = ".lockstep-restore"


def reset(machine: Machine, cri_socket: str, etcd_folder: str | None, alone: bool) -> None:
    """kubeadm reset. If it is not to act `alone`, it first takes this node's member out of etcd."""
    if alone:  # Or it waits for an API server.
        machine.tree.remove(membership.ADMIN_CONF)
    skipped = ["--skip-phases=remove-etcd-member"] if alone else []
    done = machine.attempt("kubeadm", "reset", "--force", "--cri-socket", cri_socket, *skipped)
    if done.code:
        raise Refusal(f"kubeadm reset failed: {done.text}", "run `kubeadm reset` on the host")
    if etcd_folder:
        for name in ("member", STAGED):
            machine.tree.remove_all(f"{etcd_folder}/{name}")


@dataclass(frozen=True)
class Wipe(Command[None]):
    # The digest of the CA that the host had when it was checked.
    ca: str | None
    cri_socket: str
    etcd_folder: str | None

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        if digest(tree.read(membership.CA)) not in (self.ca, None):
            raise Refusal("The host has joined another cluster since it was checked.", "run again")
        # From here on, the next run finishes this if it is cut off.
        record = membership.read_record(tree) or membership.Record()
        write_record(tree, replace(record, mode="join", joined=False, ca=self.ca))
        reset(machine, self.cri_socket, self.etcd_folder, alone=True)
        for folder in membership.PASSING_FOLDERS:
            machine.tree.remove_all(folder)
        balancer.VirtualAddress().converge(machine, Outcome())
        snapshot_timer.SnapshotTimer().serve(machine)
        tree.remove(membership.RECORD)


@dataclass(frozen=True)
class RemoveMember(Command[None]):
    name: str
    id: str

    def serve(self, machine: Machine) -> None:
        etcd = Etcd(machine)
        if not has_quorum([member for member in etcd.members() if member.id != self.id]):
            cause = f"Without {self.name}, etcd would have no quorum."
            raise Refusal(cause, "get its other members running")
        etcd.remove(self.id)


@dataclass(frozen=True)
class DeleteNodes(Command[None]):
    names: Sequence[str]

    def serve(self, machine: Machine) -> None:
        api = Admin(machine)
        for name in self.names:
            api.delete(f"{NODES}/{name}")
