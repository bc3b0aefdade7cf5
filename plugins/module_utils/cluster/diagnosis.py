"""Why a node does not come up, from the logs of its kubelet and its containers."""

from __future__ import annotations

import glob
import os
import re

from ..commands import attempt
from .membership import STATIC_PODS

_FATAL = re.compile(
    r'^Error: |command failed|^F\d{4} |^panic: |"level":"(fatal|panic)"|flag provided but not|^invalid value'
)
_KUBELET_TROUBLE = re.compile(
    r"ErrImage|CreatePodSandbox|RunPodSandbox|StartContainer|Unable to register|Failed to start"
)
_TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")
# The kubelet waits 0, 10 and 20 s before these restarts. Fewer happen in healthy slow starts.
_CRASH_LOOP = 3


def redact(text: str) -> str:
    return _TOKEN.sub("(token)", text)


def _logs(component: str, since: float) -> dict[int, str]:
    """The log files of a component's containers, by the number of restarts before each."""
    found = {}
    for path in glob.glob(f"/var/log/pods/kube-system_{component}-*/{component}/*.log"):
        try:
            if os.stat(path).st_mtime >= since:
                found[int(os.path.basename(path)[:-4])] = path
        except (OSError, ValueError):
            continue
    return found


def _kubelet_log(since: float) -> list[str]:
    return attempt(
        "journalctl",
        "-u",
        "kubelet",
        f"--since=@{since:.0f}",
        "-n",
        "2000",
        "-o",
        "cat",
        "--no-pager",
    ).out.splitlines()


def _kubelet_exits(log: list[str]) -> list[str]:
    # Until kubeadm has written its files, the kubelet exits for lack of them.
    waiting = re.compile(r"(config\.yaml|kubelet\.conf|ca\.crt).*no such file")
    return [line for line in log if _FATAL.search(line) and not waiting.search(line)]


def crash_looping(since: float) -> str | None:
    """The component that keeps exiting, which kubeadm would wait four minutes for."""
    for component in (*STATIC_PODS, "kube-proxy"):
        if max(_logs(component, since), default=0) >= _CRASH_LOOP:
            return component
    return "kubelet" if len(_kubelet_exits(_kubelet_log(since))) >= _CRASH_LOOP else None


def _last_words(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - (1 << 17), 0))
            # Each line begins with the time, the stream and a flag.
            return [
                line.split(" ", 3)[-1]
                for line in file.read().decode("utf-8", "replace").splitlines()
            ]
    except OSError:
        return []


def explain(since: float) -> str:
    """The lines that matter, each with the component that wrote it."""
    found = []
    for component in (*STATIC_PODS, "kube-proxy"):
        logs = _logs(component, since)
        tails = [_last_words(logs[restarts]) for restarts in sorted(logs)]
        fatal = [line for tail in tails for line in tail if _FATAL.search(line)]
        if fatal or any(logs):
            found += [f"{component}: {line}" for line in fatal[-1:] or tails[0][-3:]]
    log = _kubelet_log(since)
    trouble = (
        []
        if found
        else [line for line in log if line.startswith("E") and _KUBELET_TROUBLE.search(line)]
    )
    found += [f"kubelet: {line}" for line in _kubelet_exits(log)[-1:] or trouble[-2:]]
    return redact("\n".join(line[:700] for line in found))
