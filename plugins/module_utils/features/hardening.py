"""Giving files the owners and modes that the CIS benchmark wants, where kubeadm does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..machine import Machine
from ..messages import Command
from ..observe import modes
from ..observe.certificates import PKI


def _add_etcd_user(machine: Machine) -> None:
    """Nobody can log in as it. etcd itself goes on running as root."""
    if machine.attempt("getent", "group", "etcd").code:
        machine.run("groupadd", "--system", "etcd")
    if machine.attempt("getent", "passwd", "etcd").code:
        machine.run(
            "useradd", "--system", "--no-create-home", "--gid=etcd", "--shell=/sbin/nologin", "etcd"
        )


@dataclass(frozen=True)
class Restrict(Command[None]):
    # Of `modes.observe`.
    kinds: Sequence[str]
    etcd_folder: str | None

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        found = modes.observe(tree, PKI, self.etcd_folder)
        for kind in self.kinds:
            for file in found[kind]:
                if kind != modes.ETCD_DATA:
                    tree.change_mode(file.path, file.mode & 0o600)
                elif file.owner != modes.ETCD_OWNER:
                    _add_etcd_user(machine)
                    machine.run("chown", modes.ETCD_OWNER, tree.real(file.path))
