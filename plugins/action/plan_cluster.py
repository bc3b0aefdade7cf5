"""Look at the hosts and make the plan, in one task. The steps around it only serve Ansible."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils.findings import ERROR, WARNING, Finding, Refusal, accept, errors
from ..module_utils.job.execution import FinishJob, JobResult
from ..module_utils.outcome import Result
from ..plugin_utils.cluster import endpoint
from ..plugin_utils.cluster.play import Play
from ..plugin_utils.cluster.site import Site
from ..plugin_utils.engine.hosts import Asker, Unreachable
from ..plugin_utils.engine.plan import Plan
from ..plugin_utils.engine.run import Progress
from ..plugin_utils.features import planning
from ..plugin_utils.features.preparation import planner as preparation
from ..plugin_utils.features.table import FEATURES, Feature
from ..plugin_utils.glue import planned, saved_plan
from ..plugin_utils.glue.action import Secrets
from ..plugin_utils.glue.connections import ManyHostsAction
from ..plugin_utils.glue.planned import Part, Planned, Refused
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.output import plan as views


class ActionModule(ManyHostsAction):
    @property
    def _playbook(self) -> str:
        return str(self.variables.get("__lockstep_playbook", "site"))

    @property
    def _feature(self) -> Feature:
        return FEATURES[self._playbook]

    @cached_property
    def _run(self) -> Play:
        play = Play(
            self.cluster,
            self.host,
            self.node,
            self.play_hosts,
            list(map(str, self.variables["groups"].get(NODE_GROUP, ()))),
            set(self.play_hosts) - set(self.variables["ansible_play_hosts"]),
            skipped_tags=set(self.variables.get("ansible_skip_tags", ())),
            vault=self.vault,
            path_in=self.path_in,
            show=self.show,
        )
        return planning.passing_over(self._feature, play)

    def _insist_on_one_batch(self) -> None:
        if len(self.variables["ansible_play_batch"]) < len(self.variables["ansible_play_hosts"]):
            raise Refusal(
                "This play has `serial`, and Lockstep plans for all of a cluster's hosts at once.",
                "take `serial` out; lockstep_batch_size sets how many workers restart together",
            )
        if self.strategy in ("free", "host_pinned"):
            raise Refusal(f"This play has the strategy {self.strategy}.", "set `strategy: linear`")

    def step_hosts(self) -> Result:
        """Check the inventory, and list the hosts that the plan needs."""
        result = self.report(self.inventory_findings)
        self._insist_on_one_batch()
        self.store.forget(Planned)
        self.store.forget(Refused)
        names = planning.hosts_to_observe(self._feature, self._run)
        # A connection is opened at its first use, which for a host in maintenance is its drain.
        return result | {"connections": self.loop_items([*names, *self._run.away], "plan")}

    def _finish_job(self, host: str) -> JobResult:
        result: JobResult = self.send(host, FinishJob())
        return result

    def _keep_parts(
        self, seen: planning.Observation, new: Iterable[str], busy: Iterable[str]
    ) -> None:
        # Without a layout, no task looks at each host's part, and a host may well be dead.
        has_part = set(self.play_hosts if self._feature.lay_out else ())
        for name in seen.faults.keys() - has_part:
            Display().warning(seen.faults[name].cause)
        new = set(new)
        busy = set(busy)
        for name in has_part:
            result: Result = {"changed": False, "new": name in new, "busy": name in busy}
            if job := seen.finished.get(name):
                message = f"An earlier run's change is {job.state}. {job.error}"
                result |= {"changed": True, "msg": message}
            self.store.save(Part(result, seen.faults.get(name)), name)

    def _is_idle(self, site: Site, plan: Plan) -> bool:
        """The processes were read a moment ago. They are read again only if anything may have moved."""
        checked = plan.verification
        if (
            plan.summaries
            or not checked
            or errors(accept(checked.findings, self.host.settings.allow))
        ):
            return False
        return all(checked.ready.values()) or not site.layout.manifests

    def _keep(self, site: Site, plan: Plan, seen: planning.Observation) -> None:
        layout = site.layout
        idle = self._is_idle(site, plan)
        url = endpoint.url(layout, self.cluster.endpoint) if layout.leader else ""
        key = saved_plan.key_of(site)
        self.store.save(Planned(plan, idle, layout.offline, url, layout.kubeconfig, key))
        progress = self.store.load(Progress) or Progress()
        self.store.save(replace(progress, verification=plan.verification))
        for name in site.selected:
            self.store.save(preparation.known(site, name, self._feature.prepares), name)
        # One host stays in the play for the tasks that run once.
        busy = [
            *(site.selected or self.play_hosts)[:1],
            *(host for own in plan.preparations for host in own.hosts),
        ]
        if idle or (plan.is_preliminary and self.checking):
            busy = []
        elif layout.offline or plan.is_preliminary:
            # The next plan says which have work.
            busy = list(site.selected)
        self._keep_parts(seen, layout.new, busy)

    def step_plan(self, with_other_workers: bool = False) -> Result:
        feature = self._feature
        play = self._run
        hosts = Asker(
            self.send, self.dry_run, not self.checking, forks=self.forks, controller=self.controller
        )
        names = planning.hosts_to_observe(feature, play)
        finish_job = None if self.checking else self._finish_job
        seen = planning.observe(feature, play, names, hosts, finish_job)
        try:
            site = planning.site_of(feature, play, seen)
            self.store.save(Secrets(site.secrets()))
            if outside := [
                name for name in planning.workers_left_out(site) if name not in play.hosts
            ]:
                if not with_other_workers:
                    items = self.loop_items([*names, *outside], "plan_with_other_workers")
                    return {"changed": False, "connections": items}
                others = planning.observe(feature, play, outside, hosts, None)
                seen.facts |= others.facts
                seen.faults |= others.faults
            self._keep(site, planning.plan(feature, site, seen, hosts), seen)
        except Refusal as refusal:
            self.store.save(Refused(refusal.cause, refusal.fix, refusal.findings))
            self._keep_parts(seen, (), ())
        return {"changed": False}

    def step_plan_with_other_workers(self) -> Result:
        return self.step_plan(with_other_workers=True)

    def step_part(self) -> Result:
        """Return this host's part. A host that could not be read drops out here."""
        part = self.store.load(Part, self.variables["inventory_hostname"]) or Part()
        if isinstance(part.fault, Unreachable):
            raise AnsibleConnectionFailure(part.fault.cause)
        if part.fault:
            raise part.fault
        return dict(part.result)

    def publish(self, plan: Plan, made: Planned, unwell: bool) -> Result:
        """Compare the plan with the one that is expected, save it, and show it."""
        document = views.as_json(plan, self.hidden, unwell)
        saved_plan.check_and_save(self, document, made.key)
        if self.checking or any(step["major"] for step in document["steps"]):
            self.say("\n".join(views.as_text(document, brief=not self.checking)))
        return {
            "changed": self.checking and any(step.describe() for step in plan.steps),
            "diff": views.as_diff(plan, self.hidden) if self.wants_diff else [],
        }

    def step_show(self) -> Result:
        findings = list(self.inventory_findings)
        if refused := self.store.load(Refused):
            raise Refusal(refused.cause, refused.fix, refused.findings)
        made = planned.load(self.store)
        plan = made.plan
        findings += plan.findings
        result = self.report(plan.findings)
        self.show(findings)
        # Only the end of the run fails on these, since a component may be just starting.
        unwell = errors(
            accept(
                plan.verification.findings if plan.verification else (), self.host.settings.allow
            )
        )
        findings += [replace(finding, severity=WARNING) for finding in unwell]
        result |= self.publish(replace(plan, findings=findings), made, bool(unwell))
        items = self.loop_items(plan.hosts, "run") if plan.steps and not self.checking else []
        return result | {
            "idle": made.idle,
            "offline": made.offline,
            "preliminary": plan.is_preliminary,
            "connections": items,
        }

    def failure(self, refusal: Refusal) -> Result:
        """Also saves the refusal as the plan, so that no earlier run's plan is taken for this one's."""
        if self.for_all_hosts and not self.store.has(Planned):
            cause = Finding("change-refused", ERROR, "plan", refusal.cause, refusal.fix)
            plan = Plan(self._playbook, findings=refusal.findings or [cause])
            with contextlib.suppress(OSError, AnsibleError):
                saved_plan.save(self, views.as_json(plan, self.hidden))
        return super().failure(refusal)
