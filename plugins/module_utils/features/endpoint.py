"""Pointing kubeconfigs at another address: a node's own, and those in ConfigMaps."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..apply.balancer import VirtualAddress
from ..apply.guards import Leader
from ..findings import Refusal
from ..job.actions import Action, WriteFile
from ..kube import configmaps
from ..kube.client import SYSTEM, Access, ApiError
from ..kube.urls import fetch
from ..machine import Machine
from ..messages import Command, Question
from ..observe.membership import CA, SERVER
from ..outcome import Outcome

_IN_CONFIGMAPS = {
    f"{SYSTEM}/configmaps/{configmaps.PROXY}": "kubeconfig.conf",
    "/api/v1/namespaces/kube-public/configmaps/cluster-info": "kubeconfig",
}


def pointed(kubeconfig: str, former: Sequence[str], server: str) -> str:
    def moved(match: re.Match[str]) -> str:
        return match[1] + server if match[2].lower() in former else match[0]

    return SERVER.sub(moved, kubeconfig)


@dataclass(frozen=True)
class Point(Action):
    """The file has a key, so only its node reads it."""

    path: str
    former: Sequence[str]
    server: str

    def bound(self, machine: Machine) -> Iterator[Action]:
        if text := machine.tree.read(self.path):
            yield WriteFile(self.path, text, pointed(text, self.former, self.server))


@dataclass(frozen=True)
class PointFiles(Command[None]):
    """Those that no component reads."""

    files: Sequence[Point]

    def serve(self, machine: Machine) -> None:
        for action in (bound for file in self.files for bound in file.bound(machine)):
            action.apply(machine)


@dataclass(frozen=True)
class PointConfigMaps(Command[None]):
    leader: Leader
    former: Sequence[str]
    server: str

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        for path, key in _IN_CONFIGMAPS.items():
            text = (api.find(path) or {}).get("data", {}).get(key, "")
            if (moved := pointed(text, self.former, self.server)) != text:
                api.write("PATCH", path, {"data": {key: moved}})


@dataclass(frozen=True)
class NoteEndpoints(Command[None]):
    """All that may be in use until the move has ended. With none, it has."""

    leader: Leader
    servers: Sequence[str]

    def serve(self, machine: Machine) -> None:
        text = " ".join(self.servers) or None
        configmaps.annotate(self.leader.locked(machine), configmaps.ENDPOINTS, text)


@dataclass(frozen=True)
class TryEndpoint(Question[None]):
    """Only an API server of this cluster has a certificate from its CA for that address."""

    server: str
    patience: int

    def _fault(self, machine: Machine, access: Access) -> str:
        try:
            fetch(machine, f"{self.server}/readyz", access, timeout=5)
        except ApiError as error:
            return "" if error.status in (401, 403) else error.cause
        return ""

    def serve(self, machine: Machine) -> None:
        access = Access(self.server, machine.tree.read(CA) or "")
        if fault := machine.wait_for(lambda: self._fault(machine, access), self.patience):
            raise Refusal(f"The new endpoint does not lead to this cluster: {fault}")


@dataclass(frozen=True)
class SetBalancer(Command[None]):
    wanted: VirtualAddress

    def serve(self, machine: Machine) -> None:
        self.wanted.converge(machine, Outcome())
