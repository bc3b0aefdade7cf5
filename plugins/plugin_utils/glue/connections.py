"""One task's connections to many hosts.

Ansible gives an action one connection. So a task loops over the hosts, and delegates to each. Each
item only keeps its connection, and the last one does the work. All items of a loop run in one process.
"""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.findings import Refusal
from ...module_utils.messages import Convergence, Request
from ...module_utils.outcome import Result
from ..engine.hosts import Unreachable
from ..inventory.model import Host
from .action import Action

_CONNECTED: dict[str, Action] = {}


class ManyHostsAction(Action):
    """Subclasses write a method `step_NAME` for each value of the option `step`."""

    _VALID_ARGS = frozenset({"step"})

    def act(self, step: str = "", **_: Any) -> Result:
        if not hasattr(self, f"step_{step}"):
            raise Refusal(f"There is no step {step!r}.", "use the role, in place of its tasks")
        result: Result = getattr(self, f"step_{step}")()
        return result

    def step_connect(self) -> Result:
        _CONNECTED[self.delegate or self.variables["inventory_hostname"]] = self
        return {"changed": False}

    def loop_items(self, names: Iterable[str], step: str) -> list[Result]:
        """Return the items of a loop that connects to these hosts, and then takes a step."""
        hosts = [self.node(name) for name in names]
        self.refuse_one_machine(hosts)
        items = [
            {
                "step": "connect",
                "host": host.name,
                "become": host.live,
                "label": f"connection to {host.name}",
            }
            for host in hosts
        ]
        return [*items, items[0] | {"step": step, "label": step}] if items else []

    @property
    def forks(self) -> int:
        return int(self.variables.get("ansible_forks", 5))

    @cached_property
    def _nodes(self) -> dict[str, Host]:
        return {}

    def node(self, name: str) -> Host:
        if name not in self._nodes:
            self._nodes[name] = super().node(name)
        return self._nodes[name]

    @contextlib.contextmanager
    def _connection_to(self, host: str) -> Iterator[Action]:
        if host not in _CONNECTED:
            fix = "use the role, in place of its tasks"
            raise Refusal(f"This task has no connection to {host}.", fix)
        _CONNECTED[host].keeps_code = self.node(host).live and not self.checking
        try:
            yield _CONNECTED[host]
        except AnsibleError as error:
            # In a run_once task, Ansible's own error would end the play with no failure.
            raise Unreachable(f"{host} does not answer: {error}") from None

    def send(self, host: str, request: Request[Any]) -> Any:
        with self._connection_to(host) as connection:
            return connection.ask(request, self.node(host).settings.timeout)

    def dry_run(self, host: str, wanted: Convergence) -> Result:
        with self._connection_to(host) as connection:
            return connection.converge_to(wanted, check=True)

    def hang_up_on(self, host: str) -> None:
        _CONNECTED[host].hang_up()
