"""Approving kubelets' requests that the controller has checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..kube import signing
from ..kube.client import NODES, ApiError, path_of
from ..kube.signing import SigningRequest
from ..machine import Machine
from ..messages import Command, Message
from .guards import Leader


@dataclass(frozen=True)
class Serving(Message):
    pending: Sequence[SigningRequest]
    # The kubelets that the API server cannot call, with the reason.
    silent: Mapping[str, str]


@dataclass(frozen=True)
class ApproveRequests(Command[Serving]):
    """Gives what is left to do for these nodes."""

    leader: Leader
    checked: Sequence[SigningRequest]
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> Serving:
        api = self.leader.api(machine)
        silent = {}
        for request in self.checked:
            signing.approve(api, request)
        for name in self.nodes:
            try:
                api.raw(path_of(NODES, name, "proxy", "healthz"), 5)
            except ApiError as error:
                silent[name] = error.brief
        return Serving(signing.pending(api), silent)
