"""Carrying out a change, as a list of operations that a task runs in a loop, each on its host.

No operation fails the task. The first fault ends the list and gives another, which takes back
what must be; then the report fails the play.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.apply.job import APPLYING, DONE, PREVIOUS, STUCK, UNDONE
from ...module_utils.findings import Refusal
from ...module_utils.kube import configmaps
from ...module_utils.observe.membership import STATIC_PODS
from ..compare.model import CONTAINERD, Change, Member
from ..kubernetes.version import Minor
from ..model.config import KUBE_PROXY, KUBELET
from ..output import plan as wording
from ..preflight.layout import Plan
from . import health_check, holder, jobs

Operation = dict[str, Any]
# Runs an operation on the task's host. A fault is a Refusal.
Call = Callable[[str, Mapping[str, Any]], Mapping[str, Any]]


@dataclass
class Progress:
    jobs: dict[tuple[int, str], str] = field(default_factory=dict)
    # When each host's last job began, by its own clock.
    since: dict[str, float] = field(default_factory=dict)
    # Hosts whose kube-proxy may have been replaced, by step.
    proxies: dict[int, list[str]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    snapshot: str = ""
    ended: bool = False


@dataclass
class Roll:
    change: Change
    plan: Plan
    minor: Minor
    member: Callable[[str], Member]
    progress: Progress

    def _setting(self, name: str) -> Any:
        return self.member(self.plan.leader).host[name]

    def _node(self, host: str) -> str:
        return self.plan.nodes[host].identity.name

    def _having(self, step: int, *components: str) -> list[str]:
        edits = self.change.steps[step]
        return [host for host in edits if any(e.component in components for e in edits[host])]

    def _central(self, step: int) -> bool:
        return any(self.plan.nodes[host].control_plane for host in self.change.steps[step])

    @property
    def needs_snapshot(self) -> bool:
        steps = range(len(self.change.steps))
        return any(self._central(n) and self._having(n, *STATIC_PODS, CONTAINERD) for n in steps)

    def _entry(self, operation: str, step: int, label: str, host: str = "") -> Operation:
        return {
            "operation": operation,
            "step": step,
            "host": host or self.plan.leader,
            "label": label,
        }

    def operations(self) -> list[Operation]:
        steps, checked = self.change.steps, bool(self._setting("health_check"))
        found = [self._entry("check", -1, "run the health check")] * (checked and bool(steps))
        found.append(
            self._entry("begin", -1, "take the lock" + ", save a snapshot" * self.needs_snapshot)
        )
        for n, step in enumerate(steps):
            at = f"{n + 1}/{len(steps)}"
            found.append(self._entry("prepare", n, f"{at} make way for {wording.title(step)}"))
            found += [self._entry("start", n, f"{at} restart on {host}", host) for host in step]
            found += [
                self._entry("finish", n, f"{at} wait until {host} stays ready", host)
                for host in step
            ]
            found.append(self._entry("confirm", n, f"{at} see that the cluster is whole"))
            found += [self._entry("check", n, f"{at} run the health check")] * checked
        return [*found, self._entry("end", len(steps), "update the ConfigMaps, give up the lock")]

    def _drained(self, step: int) -> list[str]:
        hosts = self._having(step, KUBELET, CONTAINERD) if self._setting("drain") else []
        return [self._node(host) for host in hosts if host not in self.change.mending]

    def _guard(self, operation: str, step: int) -> dict[str, Any]:
        change, timeout = self.change, self._setting("timeout")
        jobs_done = {host for (_step, host), state in self.progress.jobs.items() if state == DONE}
        details = {
            "servers": change.servers,
            "leader": self._node(self.plan.leader),
            "excused": [self._node(host) for host in change.mending if host not in jobs_done],
            "lock": self.plan.claim(timeout + self._setting("settle_seconds") + 60),
            "timeout": timeout,
        }
        if operation == "begin":
            return details | {"snapshots": self._setting("etcd_snapshots") * self.needs_snapshot}
        if operation == "end":
            texts = {name: texts.after for name, texts in change.configmaps.items()}
            central = any(map(self._central, range(step)))
            return details | {
                "control_plane": central,
                "configmaps": texts,
                "drain": change.cordoned,
            }
        if operation == "abort":
            return details | self._way_back(step)
        details |= {"control_plane": self._central(step), "drain": self._drained(step)}
        if operation == "prepare":
            proxies = list(map(self._node, self._having(step, KUBE_PROXY)))
            return details | {"proxies": proxies, "proxy_config": self.proxy_config}
        return details | {
            "kubelets": {
                self._node(host): self._kubelet(step, host) for host in self._having(step, KUBELET)
            }
        }

    @property
    def _overview(self) -> Mapping[str, Any]:
        return dict(self.member(self.plan.leader).facts["cluster"])

    @property
    def proxy_config(self) -> str | None:
        texts = self.change.configmaps.get(configmaps.PROXY)
        return texts.after if texts else self._overview["configmaps"][configmaps.PROXY]

    def _kubelet(self, step: int, host: str) -> dict[str, Any]:
        edit = next(e for e in self.change.steps[step][host] if e.component == KUBELET)
        return {
            "since": self.progress.since[host],
            "ready": self._overview["nodes"].get(self._node(host), {}).get("ready", False),
            "gates": jobs.wanted_gates(self.minor, edit),
        }

    def _way_back(self, step: int) -> dict[str, Any]:
        progress, texts = self.progress, self.change.configmaps.get(configmaps.PROXY)
        replaced = {(n, host) for n, hosts in progress.proxies.items() for host in hosts}
        gone = {self._node(host) for _n, host in replaced}
        steps = [n for n in (step - 1, step) if 0 <= n < len(self.change.steps)]
        unwell = {
            self._node(host)
            for (_n, host), state in progress.jobs.items()
            if state not in (DONE, UNDONE)
        }
        return {
            "proxy_config": texts and texts.before,
            "untouched": [
                n
                for n, outdated in self._overview["proxies"].items()
                if not (outdated or n in gone)
            ],
            "proxies": [
                self._node(host) for n, host in replaced if progress.jobs.get((n, host)) != DONE
            ],
            "drain": [name for n in steps for name in self._drained(n) if name not in unwell],
        }

    def _job(self, operation: str, step: int, host: str, call: Call) -> None:
        name, progress = f"{self.plan.run}-{step}", self.progress
        progress.jobs[step, host] = APPLYING
        if operation == "start":
            call(
                operation,
                jobs.step(self.minor, self.member(host), self.change.steps[step][host], name),
            )
            return
        job = call(operation, {"id": name})["job"]
        if job["id"] != name:  # It never began.
            del progress.jobs[step, host]
            if not progress.faults:
                raise Refusal("Another run has changed this node meanwhile.")
            return
        progress.jobs[step, host], progress.since[host] = job["state"], job["since"]
        if job["error"]:
            advice = f"\nThose files are in {PREVIOUS}." * (job["state"] == STUCK)
            raise Refusal(job["error"] + advice)

    def _check(self, step: int) -> None:
        timeout, hosts = self._setting("timeout"), self.change.steps[step] if step >= 0 else ()
        environment = {
            "KUBECONFIG": self.plan.kubeconfig,
            "LOCKSTEP_NODES": " ".join(map(self._node, hosts)),
        }
        patience, settle = (timeout, self._setting("settle_seconds")) if hosts else (0, 0)
        health_check.keeps_passing(
            self._setting("health_check"), environment, patience, settle, timeout
        )

    def _undoing(self, step: int, blamed: set[str]) -> list[Operation]:
        """A node that was well after its step is rolled back only if it alone is at fault now."""
        started = self.progress.jobs
        last = max((n for n, _host in started), default=-1)
        hosts = [host for n, host in started if n == last]
        if not blamed <= set(map(self._node, hosts)):
            blamed = set()
        found = [
            self._entry("finish", last, f"wait for {h}", h)
            for h in hosts
            if started[last, h] == APPLYING
        ]
        found += [
            self._entry("undo", last, f"roll {h} back", h) for h in hosts if self._node(h) in blamed
        ]
        return [*found, self._entry("abort", step, "restore the ConfigMaps, give up the lock")]

    def perform(self, operation: str, step: int, host: str, call: Call) -> dict[str, Any]:
        """The result has `stopped` after the first fault, with the operations that `undo` what must be."""
        progress, changed = self.progress, operation in ("start", "undo")
        try:
            if holder.orphaned():
                return {"changed": False, "stopped": True, "undo": []}
            if operation == "check":
                self._check(step)
            elif operation in ("start", "finish", "undo"):
                self._job(operation, step, host, call)
            else:
                if operation == "prepare":
                    progress.proxies[step] = self._having(step, KUBE_PROXY)
                result = call(operation, self._guard(operation, step))
                changed, progress.ended = result["changed"], operation == "end"
                progress.snapshot = result.get("snapshot", progress.snapshot)
        except Refusal as refusal:
            if refusal.findings and operation == "prepare":  # Its guard comes before any change.
                del progress.proxies[step]
            where = f"On {host}: " * (operation in ("start", "finish", "undo", "abort"))
            progress.faults.append(f"{where}{refusal}")
            if len(progress.faults) == 1:
                undo = self._undoing(step, {finding.subject for finding in refusal.findings})
                return {"changed": False, "stopped": True, "undo": undo, "msg": progress.faults[0]}
        return {"changed": changed, "stopped": False}

    def refuse_unless_ended(self) -> None:
        progress = self.progress
        if progress.ended:
            return
        if not progress.jobs:
            raise Refusal(
                "\n".join([*progress.faults, "The change has not begun: every node is as it was."])
            )
        lines = [
            *progress.faults,
            "The change has stopped. The nodes' settings:",
            *wording.states(self.change, progress.jobs),
        ]
        if self.change.configmaps and len(progress.faults) == 1:
            lines.append("The ConfigMaps have the old settings.")
        if progress.snapshot:
            lines.append(
                f"The snapshot of etcd from before is {progress.snapshot} on {self.plan.leader}."
            )
        raise Refusal(
            "\n".join(lines),
            "mend the cause and run site again to finish, or revert the inventory and run it to undo",
        )
