"""Running a kubeadm command that starts components."""

from __future__ import annotations

from collections.abc import Sequence

from ..commands import kubeadm_errors
from ..findings import Refusal
from ..job.draining import DrainingApiServer
from ..machine import Machine
from ..observe import diagnosis

# kubeadm itself gives each of four manifests five minutes.
LONGEST = 1500


def run(
    machine: Machine,
    words: Sequence[str],
    exits: diagnosis.Exits,
    lock: int,
    seconds: int = LONGEST,
) -> None:
    """It is ended early if a component keeps exiting. It holds `lock` too, in case it outlives us."""
    deadline = machine.monotonic() + seconds
    draining = DrainingApiServer(machine)
    with machine.start("kubeadm", *words, locks=[lock]) as child:
        while (code := child.wait(3)) is None:
            draining.end_if_drained()
            if component := exits.looping():
                raise Refusal(f"{component} keeps exiting.")
            if machine.monotonic() >= deadline:
                raise Refusal(f"It did not end within {seconds} s, and was killed.")
        if code:
            lines = kubeadm_errors(child.errors())
            raise Refusal("\n".join(lines[-12:]) or f"It ended with status {code}.")
