"""The node's own components among its processes. A workload may run an etcd or an API server too."""

from __future__ import annotations

import os
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    # Never the same for two processes, even across a reboot.
    identity: str
    argv: list[str]


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def find(program: str) -> list[Process]:
    network, boot = (
        os.readlink("/proc/self/ns/net"),
        _read("/proc/sys/kernel/random/boot_id").strip(),
    )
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
            found.append(
                (
                    int(fields.split()[19]),
                    Process(int(pid), f"{boot}/{pid}/{fields.split()[19]}", argv),
                )
            )
    # The oldest first: a child that has not yet started its own program looks like its parent.
    return [process for _started, process in sorted(found)]
