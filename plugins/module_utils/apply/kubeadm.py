"""Running a kubeadm command that starts components."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Sequence

from ..commands import environment, kubeadm_errors
from ..findings import Refusal
from ..observe import diagnosis


def run(words: Sequence[str], exits: diagnosis.Exits, lock: int) -> None:
    """It is ended early if a component keeps exiting. It holds `lock` too, in case it outlives us."""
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
            if component := exits.looping():
                process.kill()
                process.wait()
                raise Refusal(f"{component} keeps exiting.")
        if process.returncode:
            log.seek(0)
            lines = kubeadm_errors(log.read())
            raise Refusal("\n".join(lines[-12:]) or f"It ended with status {process.returncode}.")
