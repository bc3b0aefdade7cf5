"""The shell script that sets a host's kernel settings at boot, and keeps them afterwards."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence

from ..files import MARK, Tree
from .boot.events import LOAD, SET, Event
from .keys import normalise, to_path
from .wanted import Wanted

PATH = "/etc/lockstep/kernel.sh"
LOG = "/var/log/lockstep-kernel.log"
LATE_UNIT = "lockstep-kernel-late.service"
WAIT_SECONDS = 30
HEAD = f"# {MARK}: change the inventory or the task that states it.\n"

_CONSTANTS = f"log={LOG} late_unit={LATE_UNIT} patience={WAIT_SECONDS}\n"
_FUNCTIONS = r"""# Format 2. The lines after the functions are also read as data. The argument is the stage:
#   early  with systemd-sysctl: only the keys that exist
#   gate   before the kubelet: runs `first`, waits a limited time for `late`, and sets all again
#   first  all but the keys that do not exist yet
#   late   after every rival
#   keep   from the timer: like `first`, and it records each correction
set -f
stage=${1:-late} status=0 deadline= values=
tab='	' newline='
'

clock() { read -r seconds _ </proc/uptime; seconds=${seconds%.*}; }
# All waits of one run share one limit.
wait_while() {
  clock
  deadline=${deadline:-$((seconds + patience))}
  while [ "$seconds" -lt "$deadline" ] && "$@"; do sleep 1; clock; done
}
running() { [ "$(systemctl show --property=MainPID --value -- "$1")" != 0 ]; }
queued() { [ -n "$(systemctl list-jobs --no-legend -- "$1")" ]; }
# For a unit whose end systemd does not wait for.
await() { [ "$stage" != late ] || wait_while running "$1"; }

# Kind, name, what was found, and the outcome. The last 20 lines of each name stay, and 1000 in all.
record() {
  [ "$stage" = keep ] || return 0
  printf '%s %s was %.200s: %s\n' "$@"
  {
    grep -asvF "$tab$1$tab$2$tab" "$log"
    grep -asF "$tab$1$tab$2$tab" "$log" | tail -n 19
    printf '%s\t%s\t%s\t%.200s\t%s\n' "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$@"
  } | sort -s -k 1,1 | tail -n 1000 >"$log.new" && mv "$log.new" "$log"
}

load() {
  [ "$stage" != early ] && [ ! -d "/sys/module/$1" ] || return 0
  if ! modprobe -q -- "$1"; then
    # A container cannot load modules, and does not see those that are built in.
    [ ! -e /proc/modules ] || record module "$1" unloaded failed
  elif [ -d "/sys/module/$1" ]; then
    values=
    record module "$1" unloaded restored
  fi
}

# Whether a tenth of the memory stays available once so many kB of swap are taken in.
has_room() {
  total=0 available=0
  while read -r name size _; do
    case $name in MemTotal:) total=$size ;; MemAvailable:) available=$size ;; esac
  done </proc/meminfo
  [ "$1" = 0 ] || [ $((available - $1)) -ge $((total / 10)) ]
}
swap_off() {
  [ "$stage" != early ] && [ -e /proc/swaps ] || return 0
  devices= used=0
  while read -r device _ _ size _; do
    [ "$device" = Filename ] || devices="$devices $device" used=$((used + size))
  done </proc/swaps
  [ -n "$devices" ] || return 0
  if ! has_room "$used"; then outcome=no-memory
  elif swapoff --all; then outcome=restored
  else outcome=failed
  fi
  [ "$outcome" = restored ] || status=1
  record swap swap "${devices# }" "$outcome"
}

# Reads all keys with two processes. The shell's own `read` gets only the first byte of a sysctl.
snapshot() { values=$newline$(cd /proc/sys && grep -asH '' "$@" | tr '\t' ' ')$newline; }
reachable() { [ "$stage" = late ] || [ "$stage" = gate ] || [ -e "/proc/sys/$1" ]; }
# Of a key with several numbers, those that are not stated are free.
holds() {
  case $2 in *[!0-9\ -]* | '') [ "$1" = "$2" ] ;; *) case "$1 " in "$2 "*) ;; *) false ;; esac ;; esac
}
exactly() {
  case $values in *"$newline$1:$2$newline"*) return ;; esac
  reachable "$1" || return 0
  found=$(tr '\t' ' ' <"/proc/sys/$1")
  ! holds "$found" "$2" || return 0
  # Writing one key can reset others.
  values=
  if printf '%s\n' "$2" >"/proc/sys/$1"; then outcome=restored; else outcome=failed status=1; fi
  record sysctl "$1" "$found" "$outcome"
}
# As text, because some values do not fit the shell's numbers.
below() {
  case $1$2 in *-*) [ "$1" -lt "$2" ]; return ;; esac
  [ ${#1} -lt ${#2} ] || { [ ${#1} = ${#2} ] && [ "$1" \< "$2" ]; }
}
at_least() {
  case $values in *"$newline$1:$2$newline"*) return ;; esac
  reachable "$1" || return 0
  key=$1 new= raised=
  now=$(cat "/proc/sys/$key") || { status=1; return; }
  set -- $2
  for field in $now; do
    if [ $# != 0 ]; then below "$field" "$1" && field=$1 raised=yes; shift; fi
    new="$new $field"
  done
  [ -z "$raised" ] || exactly "$key" "${new# }"
}

if [ "$stage" = gate ]; then
  /bin/sh "$0" first
  wait_while queued "$late_unit"
fi
"""
# What the keeper cannot mend is in its log. A failed unit would only repeat that in the journal.
_END = '[ "$stage" = keep ] || exit $status\n'


def text(
    sysctls: Sequence[Wanted], modules: Sequence[str], swap_off: bool, awaited: Sequence[str]
) -> str:
    calls: list[Sequence[str]] = [("await", unit) for unit in awaited]
    calls += [("load", module) for module in modules]
    if sysctls:
        calls.append(("snapshot", *(to_path(sysctl.key) for sysctl in sysctls)))
    calls += [("at_least" if s.minimum else "exactly", to_path(s.key), s.value) for s in sysctls]
    # Last, because it can be slow.
    if swap_off:
        calls.append(("swap_off",))
    data = "".join(f"{shlex.join(call)}\n" for call in calls)
    return f"#!/bin/sh\n{HEAD}{_CONSTANTS}{_FUNCTIONS}\n{data}{_END}"


def steps(tree: Tree) -> Iterator[tuple[int, list[str]]]:
    """The data lines of a host's script, which are alike in formats 1 and 2."""
    for number, line in enumerate((tree.read(PATH) or "").split("\n"), start=1):
        if re.match(r"(await|load|swap_off|exactly|at_least)( |$)", line):
            with contextlib.suppress(ValueError):
                yield number, shlex.split(line)


def events(tree: Tree) -> Iterator[Event]:
    for number, (verb, *arguments) in steps(tree):
        if verb == "load" and arguments:
            yield Event(LOAD, arguments[0], "", PATH, number)
        elif len(arguments) == 2:
            bound = ">" if verb == "at_least" else ""
            yield Event(SET, normalise(f"/{arguments[0]}"), arguments[1], PATH, number, bound=bound)


def turns_swap_off(tree: Tree) -> bool:
    return any(words == ["swap_off"] for _, words in steps(tree))
