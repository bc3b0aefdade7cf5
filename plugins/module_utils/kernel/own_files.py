"""The files through which Lockstep's settings last.

sysctl.d and modules-load.d put them in place early. A script sets them again once every rival
has had its turn, just before the kubelet starts. Only the script has the minimums, because a
line in sysctl.d would also lower a value.
"""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..files import MARK, File, Link, Tree
from .boot.events import LOAD, SET, Event
from .keys import normalise, to_path

SYSCTL_FILE = "/etc/sysctl.d/zz-lockstep.conf"
MODULES_FILE = "/etc/modules-load.d/lockstep.conf"
SCRIPT = "/etc/lockstep/kernel.sh"
UNIT = "lockstep-kernel.service"
UNIT_FILE = f"/etc/systemd/system/{UNIT}"
ENABLING_LINK = f"/etc/systemd/system/multi-user.target.wants/{UNIT}"
EARLY_DROP_IN = "/etc/systemd/system/systemd-sysctl.service.d/lockstep.conf"
SWAP_DROP_IN = "/etc/systemd/system/swap.d/lockstep.conf"
ALL = (SYSCTL_FILE, MODULES_FILE, SCRIPT, UNIT_FILE, ENABLING_LINK, EARLY_DROP_IN, SWAP_DROP_IN)

_HEAD = f"# {MARK} from the inventory: change it there.\n"
_FUNCTIONS = r"""# Format 1. The lines after the functions are also read as data.
set -f
stage=${1:-late} status=0

# Gives a unit that systemd does not wait for up to 30 s to end.
await() {
  [ "$stage" = late ] || return 0
  tries=30
  while [ "$(systemctl show --property=MainPID --value -- "$1")" != 0 ] && [ $((tries -= 1)) -ge 0 ]; do sleep 1; done
}
load() { [ "$stage" != late ] || [ -d "/sys/module/$1" ] || modprobe -- "$1"; }
swap_off() { [ "$stage" != late ] || swapoff --all || status=1; }
exactly() {
  [ "$stage" = late ] || [ -e "/proc/sys/$1" ] || return 0
  [ "$(tr '\t' ' ' <"/proc/sys/$1")" = "$2" ] || printf '%s\n' "$2" >"/proc/sys/$1" || status=1
}
# As text, because some values do not fit the shell's numbers.
below() {
  case $1$2 in *-*) [ "$1" -lt "$2" ]; return ;; esac
  [ ${#1} -lt ${#2} ] || { [ ${#1} = ${#2} ] && [ "$1" \< "$2" ]; }
}
at_least() {
  [ "$stage" = late ] || [ -e "/proc/sys/$1" ] || return 0
  key=$1 new=
  now=$(cat "/proc/sys/$key") || { status=1; return; }
  set -- $2
  for field in $now; do
    if [ $# != 0 ]; then below "$field" "$1" && field=$1; shift; fi
    new="$new $field"
  done
  exactly "$key" "${new# }"
}
"""


class Wanted(NamedTuple):
    key: str
    value: str
    minimum: bool = False

    def __str__(self) -> str:
        return f"at least {self.value}" if self.minimum else self.value


class Order(NamedTuple):
    """Where the late unit goes in the boot."""

    after: Sequence[str] = ()
    before: Sequence[str] = ()
    awaited: Sequence[str] = ()
    network: bool = False


def _unit(order: Order) -> str:
    return (
        f"{_HEAD}[Unit]\nDescription=Lockstep's kernel settings, after all else that sets them\n"
        + "Wants=network-online.target\n" * order.network
        + "".join(f"After={name}\n" for name in order.after)
        + f"Before={' '.join(order.before)}\n\n"
        f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh {SCRIPT}\n\n"
        "[Install]\nWantedBy=multi-user.target\n"
    )


def stage(
    tree: Tree, sysctls: Sequence[Wanted], modules: Sequence[str], swap_off: bool, order: Order
) -> None:
    steps = [
        *(("await", unit) for unit in order.awaited),
        *(("load", module) for module in modules),
        *[("swap_off",)] * swap_off,
        *(("at_least" if s.minimum else "exactly", to_path(s.key), s.value) for s in sysctls),
    ]
    script = (
        f"#!/bin/sh\n{_HEAD}{_FUNCTIONS}\n"
        + "".join(f"{shlex.join(step)}\n" for step in steps)
        + "exit $status\n"
    )
    assignments = [
        f"# {s.key} = {s.value} or more: {SCRIPT} raises it, and never lowers it\n"
        if s.minimum
        else f"{s.key} = {s.value}\n"
        for s in sysctls
    ]
    texts = {
        SYSCTL_FILE: sysctls and _HEAD + "".join(assignments),
        MODULES_FILE: modules and _HEAD + "".join(f"{module}\n" for module in modules),
        SCRIPT: steps and script,
        UNIT_FILE: steps and _unit(order),
        # So that services which start early see the minimums too.
        EARLY_DROP_IN: any(s.minimum for s in sysctls)
        and f"{_HEAD}[Service]\nExecStartPost=-/bin/sh {SCRIPT} early\n",
        SWAP_DROP_IN: swap_off
        and f"{_HEAD}# No swap unit starts, whether from fstab, zram, GPT or a file.\n[Unit]\nConditionPathExists=!/\n",
    }
    for path, text in texts.items():
        tree.stage(path, File(text) if isinstance(text, str) else None)
    tree.stage(ENABLING_LINK, Link(UNIT_FILE) if steps else None)


def steps(tree: Tree) -> Iterator[tuple[int, list[str]]]:
    """The script's data lines."""
    for number, line in enumerate((tree.read(SCRIPT) or "").split("\n"), start=1):
        if re.match(r"(await|load|swap_off|exactly|at_least)( |$)", line):
            with contextlib.suppress(ValueError):
                yield number, shlex.split(line)


def events(tree: Tree) -> Iterator[Event]:
    for number, (verb, *arguments) in steps(tree):
        if verb == "load" and arguments:
            yield Event(LOAD, arguments[0], "", SCRIPT, number)
        elif len(arguments) == 2:
            bound = ">" * (verb == "at_least")
            yield Event(
                SET, normalise(f"/{arguments[0]}"), arguments[1], SCRIPT, number, bound=bound
            )
