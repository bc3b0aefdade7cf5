"""The user's own check: a shell command on the controller."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.commands import SHELL
from ...module_utils.files import hide_secrets
from ...module_utils.findings import Refusal

_WAY_OUT = "to revert a change that makes it fail, run once with -e lockstep_health_check=true"


def _fault(command: str, environment: Mapping[str, str], timeout: float) -> str:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            SHELL, stdin=subprocess.PIPE, stdout=output, stderr=output,
            env={**os.environ, **environment}, start_new_session=True,
        )  # fmt: skip
        try:
            process.communicate(command.encode(), timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"it did not end within {timeout:.0f} s"
        output.seek(0)
        text = hide_secrets(output.read().strip())[-1000:]
    return (
        f"exit code {process.returncode}: {text}".removesuffix(": ") if process.returncode else ""
    )


def keeps_passing(
    command: str, environment: Mapping[str, str], patience: float, settle: float, timeout: float
) -> None:
    """It has `patience` seconds to pass, and must then pass every time for `settle` seconds."""
    deadline = time.monotonic() + patience
    while fault := _fault(command, environment, timeout):
        if time.monotonic() >= deadline:
            raise Refusal(f"lockstep_health_check does not pass: {fault}", _WAY_OUT)
        time.sleep(1)
    end = time.monotonic() + settle
    while time.monotonic() < end:
        time.sleep(1)
        if fault := _fault(command, environment, timeout):
            raise Refusal(f"lockstep_health_check passed, and then failed: {fault}", _WAY_OUT)


@dataclass(frozen=True)
class HealthCheck:
    command: str
    kubeconfig: str
    settle: int
    timeout: int

    def before(self) -> None:
        environment = {"KUBECONFIG": self.kubeconfig, "LOCKSTEP_NODES": ""}
        keeps_passing(self.command, environment, 0, 0, self.timeout)

    def after(self, nodes: Sequence[str]) -> None:
        environment = {"KUBECONFIG": self.kubeconfig, "LOCKSTEP_NODES": " ".join(nodes)}
        keeps_passing(self.command, environment, self.timeout, self.settle, self.timeout)
