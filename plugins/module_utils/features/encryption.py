"""Having the API server write every Secret anew, with the key that it now writes with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..apply.guards import Leader
from ..findings import Refusal
from ..kube.client import ApiError, path_of
from ..kube.etcd import Etcd
from ..machine import Machine
from ..messages import Command
from ..observe import stored

_BETWEEN_RENEWALS = 100


@dataclass(frozen=True)
class RewriteSecrets(Command[int]):
    """Gives how many it has rewritten. etcd's own data says which are left, before and after."""

    leader: Leader
    # The prefixes that no Secret is to have afterwards.
    former: Sequence[str]

    def _left(self, machine: Machine) -> list[str]:
        found = stored.prefixes(Etcd(machine), f"{stored.SECRETS}/")
        return [path for path, prefix in found if prefix in self.former]

    def serve(self, machine: Machine) -> int:
        waiting = self._left(machine)
        faults = {}
        for number, path in enumerate(waiting):
            if number % _BETWEEN_RENEWALS == 0:
                api = self.leader.locked(machine)
            namespace, _slash, name = path.partition("/")
            try:
                # It changes nothing, and the server stores what it has read with a former key.
                api.write("PATCH", path_of("/api/v1/namespaces", namespace, "secrets", name), {})
            except ApiError as error:
                faults[path] = error.brief
        if left := self._left(machine):
            lines = [f"{path}: {faults.get(path, 'it was not stored anew')}" for path in left[:5]]
            cause = "\n".join([f"{len(left)} of the Secrets could not be rewritten.", *lines])
            raise Refusal(cause, "mend that, and run site again. All Secrets can still be read")
        return len(waiting)
