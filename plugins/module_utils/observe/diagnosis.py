"""Why a node does not come up, from the logs of its kubelet and its containers."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from datetime import datetime

from ..files import Tree
from ..machine import Machine
from .membership import STATIC_PODS

_PODS = (*STATIC_PODS, "kube-proxy")
EVERY = (*_PODS, "kubelet")
_FATAL = re.compile(
    r'^Error: |command failed|^F\d{4} |^panic: |"level":"(fatal|panic)"|flag provided but not|^invalid value'
)
_ERROR = re.compile(r'^E\d{4} |^\{.*"err":')
_EXIT = re.compile(r"^kubelet\.service: Main process exited, code=(exited|dumped)")
# Until kubeadm has written its files, the kubelet exits for lack of them.
_WAITS_FOR_KUBEADM = re.compile(r"(config\.yaml|kubelet\.conf|ca\.crt).*no such file")
_KUBELET_TROUBLE = re.compile(
    r"ErrImage|CreatePodSandbox|RunPodSandbox|StartContainer|Unable to register|Failed to start"
    r"|Could not process manifest"
)
_TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")
# A bad setting ends a component at once. On a slow host, one that waits for etcd or the API server
# also exits several times, but only after ten seconds or more.
_AT_ONCE = 5
PODS = "/var/log/pods"
_LOG = "[0-9]*.log"


def redact(text: str) -> str:
    return _TOKEN.sub("(token)", text)


def _folders(component: str) -> str:
    """A pattern for the logs' folders of its pods."""
    return f"{PODS}/kube-system_{component}-*/{component}"


def _number(log: str) -> int:
    """Of the restarts before it."""
    return int(re.split(r"\D", os.path.basename(log))[0])


def _logs(tree: Tree, component: str, since: float) -> dict[int, str]:
    """The log files of a component's newest pod, by the number of restarts before each."""

    def changed(path: str) -> float:
        return tree.status(path).st_mtime

    try:
        newest = max(tree.glob(_folders(component)), key=changed)
        return {_number(log): log for log in tree.glob(f"{newest}/{_LOG}") if changed(log) >= since}
    except (OSError, ValueError):  # There is none, or the kubelet is just removing one.
        return {}


def _kubelet_log(machine: Machine, since: float) -> list[str]:
    return machine.attempt(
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
    """Return the last error before each exit that systemd has noted. Many causes have no fatal line."""
    causes = []
    fatal = error = ""
    for line in log:
        if _EXIT.search(line):
            causes.append(fatal or error)
            fatal = error = ""
        elif _FATAL.search(line):
            fatal = line
        elif _ERROR.search(line):
            error = line
    # The journal can have an exit before its error, which may only say that the kubelet waits.
    return [cause for cause in causes if cause and not _WAITS_FOR_KUBEADM.search(cause)]


def _entries(tree: Tree, path: str) -> list[list[str]]:
    """The end of a container's log: time, stream, flag and text."""
    try:
        with tree.open(path) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - (1 << 17), 0))
            rows = file.read().decode("utf-8", "replace").splitlines()
    except OSError:
        return []
    return [row.split(" ", 3) for row in rows if re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", row)]


def _failed_at_once(tree: Tree, path: str) -> bool:
    entries = _entries(tree, path)
    times = [datetime.fromisoformat(entry[0][:19]) for entry in entries]
    fatal = any(_FATAL.search(entry[-1]) for entry in entries)
    return fatal and (times[-1] - times[0]).total_seconds() < _AT_ONCE


class Exits:
    """Counts a pod's restarts from now on. One that keeps its manifest may have had many before."""

    def __init__(self, machine: Machine, since: float, among: Collection[str] = EVERY) -> None:
        self._machine = machine
        self._since = since
        self._among = among
        # By a container's folder of logs. A rollback can return to the folder of a former pod.
        self._before: dict[str, int] = {}
        for component in _PODS:
            for log in machine.tree.glob(f"{_folders(component)}/{_LOG}"):
                folder = os.path.dirname(log)
                self._before[folder] = max(_number(log), self._before.get(folder, 0))

    def looping(self, exits: int = 3) -> str | None:
        """The component that keeps exiting, which kubeadm would wait four minutes for."""
        tree = self._machine.tree
        for component in (name for name in _PODS if name in self._among):
            # Only the last log is sure to be there: the kubelet soon removes the others.
            for number, log in sorted(_logs(tree, component, self._since).items())[-1:]:
                restarts = number - self._before.get(os.path.dirname(log), 0)
                if restarts >= exits and _failed_at_once(tree, log):
                    return component
        if (
            "kubelet" in self._among
            and len(_kubelet_exits(_kubelet_log(self._machine, self._since))) >= exits
        ):
            return "kubelet"
        return None


def explain(machine: Machine, since: float, among: Collection[str] = EVERY) -> str:
    """The lines that matter, each with the component that wrote it."""
    found = []
    for component in (name for name in _PODS if name in among):
        logs = _logs(machine.tree, component, since)
        tails = [
            [entry[-1] for entry in _entries(machine.tree, logs[restarts])]
            for restarts in sorted(logs)
        ]
        fatal = [line for tail in tails for line in tail if _FATAL.search(line)]
        if fatal or any(logs):
            found += [f"{component}: {line}" for line in fatal[-1:] or tails[0][-3:]]
    log = _kubelet_log(machine, since)
    trouble = (
        []
        if found
        else [line for line in log if line.startswith("E") and _KUBELET_TROUBLE.search(line)]
    )
    found += [f"kubelet: {line}" for line in _kubelet_exits(log)[-1:] or trouble[-2:]]
    return redact("\n".join(line[:700] for line in found))
