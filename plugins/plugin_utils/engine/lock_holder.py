"""This run's name in the cluster's lock, from which a later run on the same controller can tell that it is dead."""

import contextlib
import hashlib
import multiprocessing
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from ...module_utils.findings import Finding
from ...module_utils.kube.lock import Lock
from ..model.located import Place


def _machine() -> str:
    """Process numbers mean something only within one boot and one container."""
    marks = ""
    with contextlib.suppress(OSError):
        marks = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink(
            "/proc/self/ns/pid"
        )
    return f"{socket.gethostname()} ({hashlib.sha256(marks.encode()).hexdigest()[:8]})"


def _playbook() -> int:
    """Ansible runs each task in a child of the playbook's process."""
    parent = multiprocessing.parent_process()
    return (parent and parent.pid) or os.getpid()


def name() -> str:
    return f"process {_playbook()} on {_machine()}"


def orphaned() -> bool:
    """A task's process outlives a killed playbook, and must not go on with the change."""
    return _playbook() not in (os.getppid(), os.getpid())


def is_gone(holder: str | None) -> bool:
    process, _on, machine = (holder or "").removeprefix("process ").partition(" on ")
    if holder == name():
        return True
    if machine == _machine() and process.isdigit():
        try:
            os.kill(int(process), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def refusals(lock: Lock) -> Iterator[Finding]:
    if lock.holder and not is_gone(lock.holder):
        message = f"Another run is changing the cluster: {lock.holder}."
        fix = f"wait for it. If it was killed, its lock expires in {lock.seconds_left} s"
        yield Place().error("cluster-locked", "lock", message, fix)
