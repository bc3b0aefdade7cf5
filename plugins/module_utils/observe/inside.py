"""What only a node knows of its components, for the audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..machine import Machine
from ..messages import Message
from . import modes, running, tokens
from .modes import FileMode
from .named import FileSearch, NamedFiles
from .observed import Instance


@dataclass(frozen=True)
class HostProcesses(Message):
    # By component: their real arguments, and their age.
    processes: Mapping[str, Instance] = field(default_factory=dict)
    named: NamedFiles = field(default_factory=NamedFiles)
    modes: Mapping[str, Sequence[FileMode]] = field(default_factory=dict)
    # The API turns its kube-proxy's token away.
    token_refused: bool = False


def observe(
    machine: Machine, file_search: FileSearch, pki: str, etcd_folder: str | None
) -> HostProcesses:
    named = file_search.audit(machine)
    return HostProcesses(
        named.with_moved(running.local(machine, ask_them=False)),
        named,
        modes.observe(machine.tree, pki, etcd_folder),
        tokens.proxy_is_refused(machine),
    )
