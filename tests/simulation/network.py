"""The controller's connections to the hosts, and the faults that strike a request on its way."""

import contextlib
import zlib
from typing import NamedTuple

from ansible.errors import AnsibleConnectionFailure
from ansible_collections.lockstep.kubeadm.plugins.module_utils import outcome, serving
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import configuration
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import containerd
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Unreachable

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
_MODULES = {
    "node_request": serving.answer,
    "kubeadm_config": configuration.write,
    "containerd_info": containerd.report,
}


class Fault(NamedTuple):
    kind: str
    # Of the request, from 0.
    number: int

    def kind_at(self, number):
        return self.kind if number == self.number else None


class Killed(BaseException):
    """The controller has been killed."""


class _Ended(BaseException):
    """A module has given its result."""


class _Module:
    """As much of AnsibleModule as the product uses."""

    _diff = False
    no_log = True

    def __init__(self, arguments, checking):
        self.params = dict(arguments)
        self.check_mode = checking

    def exit_json(self, **result):
        raise _Ended(result)

    def fail_json(self, **result):
        raise _Ended(result | {"failed": True})


def _serve(host, module, arguments, checking):
    machine = SimulatedMachine(host)
    try:
        outcome.serve(
            _Module(arguments, checking), lambda _real, *rest: _MODULES[module](machine, *rest)
        )
    except _Ended as end:
        return end.args[0]
    except Died:
        raise AnsibleConnectionFailure("The connection was closed.") from None


def name_of(module, arguments):
    return type(unpack(arguments["request"])).__name__ if module == "node_request" else module


class Network:
    """For one run."""

    def __init__(self, world, fault=None):
        self.world = world
        self.controller = VirtualTime(world)
        # Each request, as (host, module, arguments).
        self.requests = []
        self._fault = fault
        self._killed = False
        self._frozen = None

    def execute(self, name, module, arguments, checking, seconds):
        if self._killed:
            raise Killed
        host = self.world.hosts[name]
        kind = self._fault.kind_at(len(self.requests)) if self._fault else None
        self.requests.append((name, module, arguments))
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
            self.world.clock.spawn(lambda: _serve(host, module, arguments, checking))
            raise Killed
        if kind == ANOTHER_DIES:
            self.world.hosts["cp3"].power_off()
        if kind == FULL:
            host.files.full = True
        if kind == DIES:
            return self._die_in(host, module, arguments, checking)
        result = _serve(host, module, arguments, checking)
        if kind == LOST:
            raise AnsibleConnectionFailure("The connection was closed.")
        return result

    def _die_in(self, host, module, arguments, checking):
        """The power goes after some of the request's changes, or at the latest before its answer."""
        host.fuse = zlib.crc32(repr(Fault(DIES, len(self.requests) - 1)).encode()) % 40
        with contextlib.suppress(AnsibleConnectionFailure):
            _serve(host, module, arguments, checking)
        host.power_off()
        raise AnsibleConnectionFailure("The connection was closed.")
