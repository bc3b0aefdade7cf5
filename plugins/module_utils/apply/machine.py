"""The node as a job sees it: its files, and its components."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Collection, Sequence

from ..commands import run, wait_for
from ..files import Tree
from ..findings import Refusal
from ..observe import processes
from ..observe.membership import STATIC_PODS
from ..observe.observed import CONTAINERD, KUBELET
from . import containerd, watch

# As long as the kubelet gives a static pod.
_GRACE = 30
# A kubelet that takes longer to start a container again is waiting out its back-off.
_BACK_OFF = 25


def _end(component: str) -> None:
    old = {process.identity for process in processes.find(component)}

    def left() -> list[processes.Process]:
        return [process for process in processes.find(component) if process.identity in old]

    for how in (signal.SIGTERM, signal.SIGKILL):
        for process in left():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, how)
        wait_for(left, _GRACE)


class Machine:
    def __init__(self, root: str = "/") -> None:
        self.root = root

    @property
    def tree(self) -> Tree:
        return Tree(self.root)

    def identities(self, component: str) -> list[str]:
        return [process.identity for process in processes.find(component)]

    def restart(self, component: str) -> None:
        if component == CONTAINERD:
            if fault := containerd.restart():
                raise Refusal(fault)
            return
        if component in STATIC_PODS:
            _end(component)
        # A new kubelet reads the manifests anew, and has no back-off to wait out.
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", KUBELET)

    def replace_process(self, component: str) -> None:
        _end(component)
        if wait_for(lambda: not processes.find(component), _BACK_OFF):
            self.restart(KUBELET)

    def settle(
        self,
        watches: Sequence[watch.Watch],
        old: Collection[str],
        since: float,
        timeout: int,
        seconds: int,
    ) -> None:
        watch.until_settled(self.tree, watches, old, since, timeout, seconds)
