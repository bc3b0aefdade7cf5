"""The controller's connections to the hosts, and the faults that strike a request on its way."""

import contextlib
import zlib
from typing import NamedTuple

from ansible.errors import AnsibleConnectionFailure
from ansible_collections.lockstep.kubeadm.plugins.module_utils import serving
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import unpack
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.hosts import Unreachable

from .machine import Died, SimulatedMachine, VirtualTime

FAILS = "fails"
LOST = "lost"
HANGS = "hangs"
FULL = "full"
KILLED = "killed"
DIES = "dies"
KINDS = (FAILS, LOST, HANGS, FULL, KILLED, DIES)
# The last control-plane node dies, and the request goes to another.
ANOTHER_DIES = "another dies"


class Fault(NamedTuple):
    kind: str
    # Of the request, from 0.
    number: int

    def kind_at(self, number):
        return self.kind if number == self.number else None


class Killed(BaseException):
    """The controller has been killed."""


def _serve(host, packed, checking):
    try:
        return serving.reply(SimulatedMachine(host), packed, checking)
    except Died:
        raise AnsibleConnectionFailure("The connection was closed.") from None


def name_of(packed):
    return type(unpack(packed)).__name__


class Network:
    """For one run."""

    def __init__(self, world, fault=None):
        self.world = world
        self.controller = VirtualTime(world)
        # Each request, as its host and its packed message.
        self.requests = []
        self._fault = fault
        self._killed = False
        self._frozen = None

    def execute(self, name, arguments, seconds):
        """Return the result of the module node_request, on a host that has the code."""
        reply = self._send(name, arguments["request"], arguments["check"], seconds)
        return {"has_code": True, "reply": reply}

    def _send(self, name, packed, checking, seconds):
        if self._killed:
            raise Killed
        host = self.world.hosts[name]
        kind = self._fault.kind_at(len(self.requests)) if self._fault else None
        self.requests.append((name, packed))
        if kind == HANGS:
            self._frozen = host
        if host is self._frozen:
            self.world.clock.sleep(seconds)
            raise Unreachable(f"The host has not answered in {seconds:.0f} s.")
        if kind == FAILS or not host.up:
            raise AnsibleConnectionFailure("No route to host")
        if kind == KILLED:
            # What has been sent goes on by itself.
            self._killed = True
            self.world.clock.spawn(lambda: _serve(host, packed, checking))
            raise Killed
        if kind == ANOTHER_DIES:
            self.world.hosts["cp3"].power_off()
        if kind == FULL:
            host.files.full = True
        if kind == DIES:
            return self._die_in(host, packed, checking)
        result = _serve(host, packed, checking)
        if kind == LOST:
            raise AnsibleConnectionFailure("The connection was closed.")
        return result

    def _die_in(self, host, packed, checking):
        """The power goes after some of the request's changes, or at the latest before its answer."""
        host.fuse = zlib.crc32(repr(Fault(DIES, len(self.requests) - 1)).encode()) % 40
        with contextlib.suppress(AnsibleConnectionFailure):
            _serve(host, packed, checking)
        host.power_off()
        raise AnsibleConnectionFailure("The connection was closed.")
