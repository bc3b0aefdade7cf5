"""The files through which Lockstep's settings last.

sysctl.d and modules-load.d put them in place early. The late unit runs a script that sets them
again once every rival has had its turn. Nothing is ordered after that unit, since a rival may never
end: the kubelet comes after another, which waits for it a limited time. A timer then keeps them.
Only the script has the minimums, because a line in sysctl.d would also lower a value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..files import File, Link, Tree
from . import script
from .script import HEAD, LATE_UNIT
from .statements import Statement

_UNITS = "/etc/systemd/system"
SYSCTL_FILE = "/etc/sysctl.d/zz-lockstep.conf"
MODULES_FILE = "/etc/modules-load.d/lockstep.conf"
SCRIPT = script.PATH
UNIT = "lockstep-kernel.service"
KEEPER = "lockstep-keeper.service"
TIMER = "lockstep-keeper.timer"
UNIT_FILE = f"{_UNITS}/{UNIT}"
LATE_UNIT_FILE = f"{_UNITS}/{LATE_UNIT}"
KEEPER_FILE = f"{_UNITS}/{KEEPER}"
TIMER_FILE = f"{_UNITS}/{TIMER}"
ENABLING_LINK = f"{_UNITS}/multi-user.target.wants/{UNIT}"
TIMER_LINK = f"{_UNITS}/timers.target.wants/{TIMER}"
EARLY_DROP_IN = f"{_UNITS}/systemd-sysctl.service.d/lockstep.conf"
SWAP_DROP_IN = f"{_UNITS}/swap.d/lockstep.conf"
# Those in which the model of a boot can find a setting.
ALL = (SYSCTL_FILE, MODULES_FILE, SCRIPT)
# The keeper passes over a turn while a run holds this.
LOCK = "/run/lockstep-kernel.lock"
KUBELETS = (
    "kubelet.service",
    "k3s.service",
    "k3s-agent.service",
    "rke2-server.service",
    "rke2-agent.service",
)

# With the script's own wait, the two timeouts keep the kubelet's delay under a minute.
_GATE = f"""{HEAD}[Unit]
Description=Lockstep's kernel settings, before the kubelet
Wants={LATE_UNIT}
Before={" ".join(KUBELETS)}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh {SCRIPT} gate
TimeoutStartSec={script.WAIT_SECONDS + 15}
TimeoutStopSec=3

[Install]
WantedBy=multi-user.target
"""
_KEEPER = f"""{HEAD}[Unit]
Description=Put Lockstep's kernel settings back
After={UNIT}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=/usr/bin/env flock --nonblock --conflict-exit-code 0 {LOCK} /bin/sh {SCRIPT} keep
TimeoutStartSec=1h
UMask=0077
# Corrections reach the journal, and systemd's lines about each start do not.
SyslogIdentifier=lockstep-keeper
SyslogLevel=notice
LogLevelMax=notice
"""
_EARLY = f"{HEAD}[Service]\nExecStartPost=-/bin/sh {SCRIPT} early\n"
_NO_SWAP = f"""{HEAD}# No swap unit starts, whether from fstab, zram, GPT or a file.
[Unit]
ConditionPathExists=!/
"""


class Order(NamedTuple):
    """What the late unit comes after."""

    after: Sequence[str] = ()
    # Of those, the units that count as started before their work is done.
    awaited: Sequence[str] = ()
    network: bool = False


def _late_unit(order: Order) -> str:
    relations = [f"After={name}\n" for name in order.after]
    if order.network:
        relations.append("Wants=network-online.target\n")
    return (
        f"{HEAD}[Unit]\nDescription=Lockstep's kernel settings, after all else that sets them\n"
        f"{''.join(relations)}\n"
        f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh {SCRIPT} late\n"
    )


def _timer(seconds: int) -> str:
    return (
        f"{HEAD}[Unit]\nDescription=Check Lockstep's kernel settings\n\n"
        f"[Timer]\nOnActiveSec={seconds}\nOnUnitActiveSec={seconds}\nAccuracySec=100ms\n\n"
        "[Install]\nWantedBy=timers.target\n"
    )


def _sysctl_file(kept: Statement) -> str:
    return HEAD + "".join(
        f"# {s.key} = {s.value} or more: {SCRIPT} raises it, and never lowers it\n"
        if s.minimum
        else f"{s.key} = {s.value}\n"
        for s in kept.sysctls
    )


def stage(tree: Tree, kept: Statement, keep_seconds: int, order: Order) -> None:
    def put(path: str, needed: object, entry: File | Link) -> None:
        tree.stage(path, entry if needed else None)

    swap_off = kept.swap == "disabled"
    anything = kept.sysctls or kept.modules or swap_off
    put(SYSCTL_FILE, kept.sysctls, File(_sysctl_file(kept)))
    put(MODULES_FILE, kept.modules, File(HEAD + "".join(f"{name}\n" for name in kept.modules)))
    put(SCRIPT, anything, File(script.text(kept.sysctls, kept.modules, swap_off, order.awaited)))
    put(LATE_UNIT_FILE, anything, File(_late_unit(order)))
    put(UNIT_FILE, anything, File(_GATE))
    put(ENABLING_LINK, anything, Link(UNIT_FILE))
    # So that services which start early see the minimums too.
    put(EARLY_DROP_IN, any(sysctl.minimum for sysctl in kept.sysctls), File(_EARLY))
    put(SWAP_DROP_IN, swap_off, File(_NO_SWAP))
    keeper = anything and keep_seconds
    put(KEEPER_FILE, keeper, File(_KEEPER))
    put(TIMER_FILE, keeper, File(_timer(keep_seconds)))
    put(TIMER_LINK, keeper, Link(TIMER_FILE))
