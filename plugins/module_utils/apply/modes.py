"""Giving files the owners and modes that the CIS benchmark wants, where kubeadm does not."""

from __future__ import annotations

import grp
import os
import pwd
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from ..commands import run
from ..files import Tree
from ..messages import Request
from ..observe import modes
from ..observe.certificates import PKI


def _add_etcd_user() -> None:
    """Nobody can log in as it. etcd itself goes on running as root."""
    if "etcd" not in (group.gr_name for group in grp.getgrall()):
        run("groupadd", "--system", "etcd")
    if "etcd" not in (user.pw_name for user in pwd.getpwall()):
        run(
            "useradd", "--system", "--no-create-home", "--gid=etcd", "--shell=/sbin/nologin", "etcd"
        )


@dataclass(frozen=True)
class Restrict(Request[None]):
    # Of `modes.observe`.
    kinds: Sequence[str]
    etcd_folder: str | None

    def serve(self, tree: Tree) -> None:
        found = modes.observe(tree, PKI, self.etcd_folder)
        for kind in self.kinds:
            for file in found[kind]:
                if kind != modes.ETCD_DATA:
                    os.chmod(tree.real(file.path), file.mode & 0o600)
                elif file.owner != modes.ETCD_OWNER:
                    _add_etcd_user()
                    shutil.chown(tree.real(file.path), "etcd", "etcd")
