"""The node's real binaries judge new settings, each in a way that ends before it would serve."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from .. import containerd
from ..commands import Done, attempt, which
from ..findings import Refusal
from . import processes

# The kubelet has no dry run. It reports all faults of its configuration together, so with one
# that is sure to be there it checks the rest and exits.
_SURE_FAULT, _ITS_MESSAGE = (
    "--oom-score-adj=5000",
    r"(, )?invalid configuration: oomScoreAdj[^,\]\"]*(, inclusive)?",
)


def _complaint(done: Done) -> str:
    lines = [line.strip() for line in (done.err or done.out).splitlines() if line.strip()]
    fatal = re.compile(r"^Error: |command failed|^[EF]\d{4} |^invalid|^flag provided")
    return next((line for line in lines if fatal.search(line)), "".join(lines[:1]))[:700]


def _run(program: str, *arguments: str) -> Done | None:
    """The binary of a static pod is only in its image, and is reached through its process."""
    running = processes.find(program)
    binary = which(program) if program == "kubelet" else running and f"/proc/{running[0].pid}/exe"
    done = attempt(binary, *arguments, timeout=30) if binary else None
    return None if done is None or done.code in (124, 127) else done


def _kubelet(config: str, flags: Sequence[str]) -> str | None:
    done = _run("kubelet", f"--config={config}", *flags, _SURE_FAULT)
    if not done or "unknown flag: --oom-score-adj" in done.err:
        return None
    complaint = _complaint(done)
    rest, found = re.subn(_ITS_MESSAGE, "", complaint)
    return "" if found and "invalid configuration" not in rest else rest


def _judge(component: str, trial: Mapping[str, Any], path: str) -> str | None:
    if component == "containerd":
        try:
            containerd.effective(trial["config"])
        except Refusal as refusal:
            return refusal.cause
        return ""
    if component == "kubelet":
        return _kubelet(path, trial["flags"])
    ending = (
        (f"--config={path}", "--write-config-to=/dev/null")
        if component == "kube-proxy"
        else ("--version",)
    )
    # In front, where a flag that lacks its value cannot swallow it.
    done = _run(component, *ending, *trial["flags"])
    return done and (_complaint(done) if done.code else "")


def rehearse(trials: Mapping[str, Mapping[str, Any]]) -> dict[str, str | None]:
    """Each component's complaint. It is empty if there is none, and None if it could not be asked."""
    verdicts = {}
    for component, trial in trials.items():
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir="/run", suffix=".yaml") as file:
            file.write(trial["config"] or "")
            file.flush()
            verdicts[component] = _judge(component, trial, file.name)
    return verdicts
