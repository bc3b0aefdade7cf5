"""What the actions that plan and run share.

The runner needs many hosts, and Ansible gives an action one connection. So a task loops over the
plan's hosts, delegating to each. Each item only keeps its connection, and the last one runs the
whole plan. All items of a loop run in one process.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...module_utils.findings import Refusal
from ...module_utils.messages import Request
from ...module_utils.observe.inspection import Inspection
from ..compare.site import Site
from ..inventory.model import NODE_GROUP
from ..output import plan as views
from ..preflight.backups import Opened
from ..procedures import prepare
from ..procedures.drafting import Draft
from ..procedures.prepare import Preparation
from ..run import runner
from ..run.plan import Plan, Summary
from ..run.state import Progress, Run
from . import saved_plan
from .action import Action, Result
from .site import SiteAction

_CONNECTED: dict[str, Action] = {}


def _send(host: str, request: Request[Any]) -> Any:
    if host not in _CONNECTED:
        raise Refusal(
            f"This task has no connection to {host}.", "use the role, in place of its steps"
        )
    return _CONNECTED[host].ask_delegate(request)


def _hang_up(host: str) -> None:
    _CONNECTED[host].hang_up()


@dataclass(frozen=True)
class Asked:
    """A draft's questions for one host."""

    requests: Sequence[Request[Any]]


@dataclass(frozen=True)
class Answers:
    by_kind: Mapping[type, Any]


@dataclass(frozen=True)
class Outside:
    """Workers that the run leaves out. Before a cluster is made, they must be seen to be in none."""

    hosts: list[str]


class RunAction(SiteAction):
    @cached_property
    def selected(self) -> list[str]:
        return list(map(str, self.variables["ansible_play_hosts"]))

    def insist_on_one_batch(self) -> None:
        if len(self.variables["ansible_play_batch"]) < len(self.selected):
            cause = (
                "This play has `serial`, and Lockstep plans for all of a cluster's hosts at once."
            )
            raise Refusal(
                cause,
                "take `serial` out; lockstep_batch_size sets how many workers restart together",
            )
        if self.strategy in ("free", "host_pinned"):
            raise Refusal(f"This play has the strategy {self.strategy}.", "set `strategy: linear`")

    def site(self) -> Site:
        hosts = {
            name: self.node(name) for name in (*self.cluster.control_plane, *self.layout.selected)
        }
        facts = {name: found for name in hosts if (found := self.facts(name))}
        listed = {*hosts, *map(str, self.variables["groups"].get(NODE_GROUP, ()))}
        others = sorted(listed - hosts.keys()) if self.playbook == "upgrade" else ()
        return Site(
            self.cluster,
            hosts,
            facts,
            self.layout,
            listed == set(self.layout.selected),
            self.store.load(Inspection) or Inspection(),
            {name: own.by_kind for name in hosts if (own := self.store.load(Answers, name))},
            {name: self.node(name) for name in others},
            self.store.load(Opened),
            list(map(str, self.variables["ansible_play_hosts_all"])),
            has_vault_password=self.vault is not None,
        )

    def preparations(self, done: bool) -> list[Summary]:
        noted = {
            name: self.store.load(Preparation, name) or Preparation() for name in self.selected
        }
        changes = {name: own.done if done else own.planned for name, own in noted.items()}
        return list(prepare.summaries(changes, merged=done))

    def publish(self, plan: Plan, unwell: bool = False) -> Result:
        """Compare it with the one that is expected, save it, and show it."""
        document = views.as_json(plan, self.hidden, unwell)
        saved_plan.check_and_save(self, document)
        self.store.save(plan)
        if self.checking or any(step["major"] for step in document["steps"]):
            self.say("\n".join(views.as_text(document, brief=not self.checking)))
        pending = self.checking and any(step.describe() for step in plan.steps)
        return {
            "changed": pending,
            "diff": views.as_diff(plan, self.hidden) if self.wants_diff else [],
        }

    @property
    def plan(self) -> Plan:
        return self.store.load(Plan) or self.from_preflight(Draft).plan

    @property
    def progress(self) -> Progress:
        return self.store.load(Progress) or Progress()

    def operations(self, plan: Plan) -> list[Result]:
        """The items of the loop that carries a plan out."""
        if self.checking or not plan.steps:
            return []
        items = [{"operation": "begin", "host": host, "label": host} for host in plan.hosts]
        return [
            *items,
            {"operation": "end", "host": items[0]["host"], "label": "the plan"},
        ]

    def current_run(self) -> Run:
        forks = self.variables.get("ansible_forks", 5)
        return Run(
            self.plan,
            _send,
            self.say,
            self.progress,
            forks,
            _hang_up,
            self.vault,
            self.controller,
        )

    def operate(self, last: bool) -> Result:
        _CONNECTED[self.target.name] = self
        if not last or self.checking:
            return {"changed": False}
        run = self.current_run()
        done = len(run.progress.done)
        runner.carry_out(run)
        self.store.save(run.progress)
        self.store.save(replace(run.plan, procedures=()))
        return {"changed": len(run.progress.done) > done}
