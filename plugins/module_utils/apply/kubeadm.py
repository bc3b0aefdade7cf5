"""Running a kubeadm command that starts components."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Sequence

from ..commands import environment, kubeadm_errors
from ..findings import Refusal
from ..observe import diagnosis

# kubeadm itself gives each of four manifests five minutes.
LONGEST = 1500


def run(words: Sequence[str], exits: diagnosis.Exits, lock: int, seconds: int = LONGEST) -> None:
    """It is ended early if a component keeps exiting. It holds `lock` too, in case it outlives us."""
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            ["kubeadm", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=environment(),
            pass_fds=[lock],
        )
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)
                break
            component = exits.looping()
            if component or time.monotonic() >= deadline:
                process.kill()
                process.wait()
                late = f"It did not end within {seconds} s, and was killed."
                raise Refusal(f"{component} keeps exiting." if component else late)
        if process.returncode:
            log.seek(0)
            lines = kubeadm_errors(log.read())
            raise Refusal("\n".join(lines[-12:]) or f"It ended with status {process.returncode}.")
