"""The node as a job sees it: its files, and its components."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Collection, Sequence

from ..commands import run, wait_for
from ..files import Tree
from ..findings import Refusal
from ..observe import processes
from ..observe.membership import STATIC_PODS, manifest
from ..observe.observed import CONTAINERD, ETCD, KUBELET
from . import containerd, watch

# As long as the kubelet gives a static pod.
_GRACE = 30
# A kubelet that takes longer to start a container again is waiting out its back-off.
_BACK_OFF = 25
_API_SERVER = "kube-apiserver"
# A kubelet that is not held up has etcd running again in less.
_ETCD_RETURNS = 10
# Until the kubelet has found the new containerd, and ended the pods that it will make anew.
_RECONNECTS = 5


def _end(component: str, signals: Sequence[int] = (signal.SIGTERM, signal.SIGKILL)) -> None:
    old = {process.identity for process in processes.find(component)}

    def left() -> list[processes.Process]:
        return [process for process in processes.find(component) if process.identity in old]

    for how in signals:
        for process in left():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, how)
        wait_for(left, _GRACE)


class _StalledApiServer:
    """Ends, once, an API server whose etcd does not return.

    It takes the kubelet's requests and holds each for 30 s, and the kubelet makes several before it
    starts etcd. With no API server they fail at once.
    """

    def __init__(self) -> None:
        self._last_seen = time.monotonic()
        self._ended = False

    def check(self) -> None:
        if processes.find(ETCD):
            self._last_seen = time.monotonic()
        elif not self._ended and time.monotonic() - self._last_seen >= _ETCD_RETURNS:
            # It would spend its whole grace on requests that cannot end.
            _end(_API_SERVER, [signal.SIGKILL])
            self._ended = True


class Machine:
    def __init__(self, root: str = "/") -> None:
        self.root = root

    @property
    def tree(self) -> Tree:
        return Tree(self.root)

    def identities(self, component: str) -> list[str]:
        return [process.identity for process in processes.find(component)]

    def _await_etcd(self) -> None:
        """A new containerd can cost etcd its pod. A kubelet that has been running makes it anew at once."""
        if self.tree.exists(manifest(ETCD)) and processes.find(KUBELET):
            time.sleep(_RECONNECTS)
            wait_for(lambda: not processes.find(ETCD), _ETCD_RETURNS)

    def restart(self, component: str) -> None:
        if component == CONTAINERD:
            if fault := containerd.restart():
                raise Refusal(fault)
            self._await_etcd()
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
        if {ETCD, _API_SERVER} <= {own.component for own in watches}:
            stalled = _StalledApiServer()
            watch.until_settled(self.tree, watches, old, since, timeout, seconds, stalled.check)
        else:
            watch.until_settled(self.tree, watches, old, since, timeout, seconds)
