"""Restarting a node's components, and waiting until they are back."""

from __future__ import annotations

import signal
from collections.abc import Collection, Sequence

from ..apply import containerd
from ..findings import Refusal
from ..machine import Machine
from ..observe.membership import STATIC_PODS, manifest
from ..observe.observed import CONTAINERD, ETCD, KUBELET
from ..processes import Process
from . import watch
from .draining import DrainingApiServer

# As long as the kubelet gives a static pod.
_GRACE = 30
# A kubelet that takes longer to start a container again is waiting out its back-off.
_BACK_OFF = 25
_API_SERVER = "kube-apiserver"
# A kubelet that is not held up has etcd running again in less.
_ETCD_RETURNS = 10
# Until the kubelet has found the new containerd, and ended the pods that it will make anew.
_RECONNECTS = 5


def _end(
    machine: Machine, component: str, signals: Sequence[int] = (signal.SIGTERM, signal.SIGKILL)
) -> None:
    old = {process.identity for process in machine.processes(component)}

    def left() -> list[Process]:
        return [process for process in machine.processes(component) if process.identity in old]

    draining = DrainingApiServer(machine)

    def still_left() -> list[Process]:
        draining.end_if_drained()
        return left()

    for how in signals:
        for process in left():
            machine.signal(process, how)
        machine.wait_for(still_left, _GRACE)


class _StalledApiServer:
    """Ends, once, an API server whose etcd does not return.

    It takes the kubelet's requests and holds each for 30 s, and the kubelet makes several before it
    starts etcd. With no API server they fail at once.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._last_seen = machine.monotonic()
        self._ended = False

    def check(self) -> None:
        machine = self._machine
        if machine.processes(ETCD):
            self._last_seen = machine.monotonic()
        elif not self._ended and machine.monotonic() - self._last_seen >= _ETCD_RETURNS:
            # It would spend its whole grace on requests that cannot end.
            _end(machine, _API_SERVER, [signal.SIGKILL])
            self._ended = True


def _await_etcd(machine: Machine) -> None:
    """A new containerd can cost etcd its pod. A kubelet that has been running makes it anew at once."""
    if machine.tree.exists(manifest(ETCD)) and machine.processes(KUBELET):
        machine.sleep(_RECONNECTS)
        machine.wait_for(lambda: not machine.processes(ETCD), _ETCD_RETURNS)


def restart(machine: Machine, component: str) -> None:
    if component == CONTAINERD:
        if fault := containerd.restart(machine):
            raise Refusal(fault)
        _await_etcd(machine)
        return
    if component in STATIC_PODS:
        _end(machine, component)
    # A new kubelet reads the manifests anew, and has no back-off to wait out.
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "restart", KUBELET)


def replace_process(machine: Machine, component: str) -> None:
    """End a static pod's process, and have the kubelet start the next."""
    _end(machine, component)
    if machine.wait_for(lambda: not machine.processes(component), _BACK_OFF):
        restart(machine, KUBELET)


def settle(
    machine: Machine,
    watches: Sequence[watch.Watch],
    old: Collection[str],
    since: float,
    timeout: int,
    seconds: int,
    draining: DrainingApiServer | None = None,
) -> None:
    """Wait until the components are well, and end an API server that only delays that."""
    stalled = _StalledApiServer(machine)

    def meanwhile() -> None:
        if any(own.component == ETCD for own in watches):
            stalled.check()
        if draining:
            draining.end_if_drained()

    watch.until_settled(machine, watches, old, since, timeout, seconds, meanwhile)
