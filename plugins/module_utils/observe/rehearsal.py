"""The node's real binaries judge new settings, each in a way that is harmless beside the running one."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Optional

from ..commands import Done
from ..files import Tree
from ..findings import Refusal
from ..machine import NOT_FOUND, TIMED_OUT, Machine
from ..messages import Object, Question
from ..packages.ensure import version_of
from . import containerd, sandbox

# By component: its complaint, an empty text for none, or None if its binary cannot be run.
Verdicts = dict[str, Optional[str]]

# The kubelet has no dry run. It reports all faults of its configuration together, so with one
# that is sure to be there it checks the rest and exits.
_SURE_FAULT = "--oom-score-adj=5000"
_ITS_MESSAGE = r"(, )?invalid configuration: oomScoreAdj[^,\]\"]*(, inclusive)?"
_FATAL = (
    r"^Error: |^panic: |command failed|^invalid|^flag provided",
    r'^F\d{4} |"level":"(fatal|panic)"|failed to verify flags',
    r"^E\d{4} ",
)
# Faults of the sandbox, or of what the node lacks until the change is made.
_NOT_THE_SETTINGS = re.compile(
    r"no such file|unreachable|cannot assign requested|connection refused|dial (tcp|udp|unix)"
    r"|deadline exceeded|timed out|not permitted|permission denied|default route|no space left"
    r"|cannot allocate|out of memory|too many open|temporarily unavailable"
)


def _fatal_line(output: str) -> str:
    # klog puts a cause of several lines between < and >.
    joined = re.sub(r"(?m)=<\n((?:\t.*\n)+) >", lambda m: f"={' '.join(m[1].split())}", output)
    lines = [line.strip() for line in joined.splitlines()]
    return next((line for sign in _FATAL for line in lines if re.search(sign, line)), "")[:700]


def _complaint(done: Done) -> str:
    output = (done.err or done.out).strip()
    return _fatal_line(output) or output.partition("\n")[0][:700]


def _binary(machine: Machine, program: str) -> str | None:
    """The binary of a static pod is only in its image, and is reached through its process."""
    if program in ("kubelet", "containerd"):
        return machine.which(program)
    running = machine.processes(program)
    return f"/proc/{running[0].pid}/exe" if running else None


def _run(machine: Machine, binary: str | None, *arguments: str) -> Done | None:
    done = machine.attempt(binary, *arguments, timeout=30) if binary else None
    return None if done is None or done.code in (TIMED_OUT, NOT_FOUND) else done


@contextlib.contextmanager
def _staged(
    tree: Tree, files: Mapping[str, str], flags: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """A folder with the files as the pod will see them, and the flags with their paths in there."""
    with tree.temporary_folder("/dev/shm") as scratch:
        folder = tree.real(scratch)
        paths = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, files))})(?![\w./-])")

        def moved(text: str) -> str:
            return paths.sub(lambda match: folder + match[0], text) if files else text

        for path, text in files.items():
            tree.write(scratch + path, moved(text), 0o600)
        yield folder, list(map(moved, flags))


def _on_start(
    machine: Machine, component: str, binary: str, flags: Sequence[str], files: Mapping[str, str]
) -> str:
    """A complaint about another file than these does not count: the pod may see it otherwise."""
    with _staged(machine.tree, files, flags) as (folder, own):
        done = sandbox.start(machine, component, binary, own)
    if done is None or done.code <= 0:
        return ""
    complaint = _fatal_line(done.err.replace(folder, ""))
    paths = {path for flag in flags for path in re.findall(r"[=,](/[^,:]+)", flag)}
    words = "x509|PEM" if files else "file|kubeconfig|configuration|x509|PEM"
    about_another = any(path in complaint for path in paths - files.keys()) or (
        not any(path in complaint for path in files)
        and re.search(rf"(?i)\b({words})\b", re.sub(r"--[\w-]+", "", complaint))
    )
    return "" if about_another or _NOT_THE_SETTINGS.search(complaint) else complaint


def static_pod(
    machine: Machine,
    component: str,
    binary: str | None,
    flags: Sequence[str],
    files: Mapping[str, str] | None = None,
) -> str | None:
    """The flag parser's complaint, or else that of a start in the sandbox."""
    # In front, where a flag that lacks its value cannot swallow it.
    parsed = _run(machine, binary, "--version", *flags)
    if binary is None or parsed is None:
        return None
    if parsed.code:
        return _complaint(parsed)
    if not sandbox.can_confine(component, flags):
        return ""
    return _on_start(machine, component, binary, flags, files or {})


def _kubelet(machine: Machine, binary: str | None, config: str, flags: Sequence[str]) -> str | None:
    done = _run(machine, binary, f"--config={config}", *flags, _SURE_FAULT)
    if not done or "unknown flag: --oom-score-adj" in done.err:
        return None
    complaint = _complaint(done)
    rest, found = re.subn(_ITS_MESSAGE, "", complaint)
    return "" if found and "invalid configuration" not in rest else rest


def _judge(
    machine: Machine, component: str, trial: Mapping[str, Any], path: str, binary: str | None
) -> str | None:
    if component == "containerd":
        try:
            containerd.effective(machine, trial["config"], version_of(machine, "containerd"))
        except Refusal as refusal:
            return refusal.cause
        return ""
    if component == "kubelet":
        return _kubelet(machine, binary, path, trial["flags"])
    if component != "kube-proxy":
        return static_pod(machine, component, binary, trial["flags"], trial.get("files"))
    ending = (f"--config={path}", "--write-config-to=/dev/null")
    done = _run(machine, binary, *ending, *trial["flags"])
    return done and (_complaint(done) if done.code else "")


def verdict(
    machine: Machine, component: str, trial: Mapping[str, Any], binary: str | None
) -> str | None:
    """The component's complaint. It is empty if there is none, and None if it could not be asked."""
    with machine.tree.temporary_file("/run", trial["config"] or "", ".yaml") as path:
        return _judge(machine, component, trial, machine.tree.real(path), binary)


def rehearse(machine: Machine, trials: Mapping[str, Mapping[str, Any]]) -> dict[str, str | None]:
    """Each component's verdict, from the binary that it runs with."""
    return {
        name: verdict(machine, name, trial, _binary(machine, name))
        for name, trial in trials.items()
    }


@dataclass(frozen=True)
class Rehearse(Question[Verdicts]):
    """Start each component's binary with new settings, where it can harm nothing."""

    trials: Mapping[str, Object]

    def serve(self, machine: Machine) -> Verdicts:
        return rehearse(machine, self.trials)
