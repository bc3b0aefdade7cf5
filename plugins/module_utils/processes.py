"""The node's own components among its processes. A workload may run an etcd or an API server too."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

# A process's start is known to a hundredth of a second, and by another clock than a file's.
SLACK = 0.05


class Process(NamedTuple):
    pid: int
    # Never the same for two processes, even across a reboot.
    identity: str
    argv: list[str]
    # By the host's clock.
    started: float

    def is_older_than(self, at: float, now: float) -> bool:
        """No restart would get ahead of a time in the future, so that does not count."""
        return self.started + SLACK < at <= now


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()


def find(program: str) -> list[Process]:
    network = os.readlink("/proc/self/ns/net")
    boot = _read("/proc/sys/kernel/random/boot_id").strip()
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            name, _sep, fields = _read(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
            if name != program[:15] or os.readlink(f"/proc/{pid}/ns/net") != network:
                continue
            argv = _read(f"/proc/{pid}/cmdline").split("\0")[:-1]
        except OSError:
            continue
        if argv and os.path.basename(argv[0]) == program:
            ticks = int(fields.split()[19])
            started = booted + ticks / os.sysconf("SC_CLK_TCK")
            found.append(Process(int(pid), f"{boot}/{pid}/{ticks}", argv, started))
    # The oldest first: a child that has not yet started its own program looks like its parent.
    return sorted(found, key=lambda process: process.started)
