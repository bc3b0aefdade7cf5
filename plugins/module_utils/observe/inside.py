"""What only a node knows of its components, for the audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..machine import Machine
from ..messages import Message
from . import modes, running, tokens
from .modes import FileMode
from .named import Named, Sought
from .observed import Instance


@dataclass(frozen=True)
class Inside(Message):
    # By component: their real arguments, and their age.
    processes: Mapping[str, Instance] = field(default_factory=dict)
    named: Named = field(default_factory=Named)
    modes: Mapping[str, Sequence[FileMode]] = field(default_factory=dict)
    # The API turns its kube-proxy's token away.
    token_refused: bool = False


def observe(machine: Machine, sought: Sought, pki: str, etcd_folder: str | None) -> Inside:
    named = sought.audit(machine)
    return Inside(
        named.with_moved(running.local(machine, ask_them=False)),
        named,
        modes.observe(machine.tree, pki, etcd_folder),
        tokens.proxy_is_refused(machine),
    )
