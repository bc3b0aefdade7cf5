"""The last check of a run: the plan's own comparison, on what the processes show now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils.apply.watch import disagreement
from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe import tokens
from ...module_utils.observe.facts import Reread
from ...module_utils.observe.inspection import Reinspect
from ...module_utils.observe.overview import Overview
from ..compare import stale
from ..compare.model import Member
from ..model.config import COMPONENTS
from ..model.located import listing
from ..run.plan import Step
from ..run.state import Run, Verification


def _other_versions(member: Member, version: str) -> Iterator[Finding]:
    for component in (name for name in member.components if name in COMPONENTS):
        instance = member.process(component)
        if not instance.error and (fault := disagreement(instance, {}, version)):
            message, fix = f"{component} {fault}.", "look for a patch or a binary that keeps it so"
            yield Finding("drift", ERROR, component, message, fix, host=member.host.name)


def judge(
    members: Sequence[Member], overview: Overview, logs: str = "", version: str = ""
) -> Verification:
    """With `version`, every component must report that."""
    findings: list[Finding] = []
    if overview.error:
        message = f"The cluster's API cannot be read: {overview.error}"
        findings.append(
            Finding("unverified", ERROR, "cluster", message, "get it running, and run again")
        )
    for member in members:
        stale.verify(member, overview.configmaps, findings)
        findings += _other_versions(member, version)
    nodes = {member.host.name: overview.nodes.get(member.identity.name) for member in members}
    ready = {host: bool(node and node.ready) for host, node in nodes.items()}
    return Verification(findings, logs, sum(len(member.components) for member in members), ready)


class TakeToken(Step):
    """Before the first API server restarts."""

    def perform(self, run: Run) -> None:
        run.progress.token = run.ask_leader(tokens.TakeToken())


def _with_token(run: Run, found: Verification) -> Verification:
    statuses = run.ask_leader(tokens.TryToken(run.progress.token, run.leader().servers))
    if refusing := [node for node, status in statuses.items() if status == 401]:
        message = (
            f"The API server on {listing(refusing)} refuses a service account's token from before this run. "
            "Running pods have such tokens."
        )
        found.findings.append(tokens.refusal("token", message))
    accepted = [node for node, status in statuses.items() if status in (200, 403)]
    if untried := [node for node in run.leader().servers if node not in (*accepted, *refusing)]:
        message = f"A token from before this run could not be tried on {listing(untried)}."
        found.findings.append(Finding("unverified", WARNING, "token", message, "run the audit"))
    return replace(found, token_accepted=len(accepted))


@dataclass
class Verify(Step):
    """It does not stop the run: the report fails on what it has found."""

    members: Mapping[str, Member]
    patience: int
    version: str = ""

    def perform(self, run: Run) -> None:
        readings, faults = run.side_by_side(
            lambda host: run.ask(host, Reread(self.members[host].components, self.patience)),
            list(self.members),
        )
        nodes = [self.members[host].identity.name for host in readings]
        seen = run.ask_leader(Reinspect(nodes, self.patience))
        members = []
        for host, reading in readings.items():
            member = self.members[host]
            files = replace(reading.files, survey=member.facts.files.survey)
            facts = replace(member.facts, files=files, processes=reading.processes)
            members.append(
                member._replace(facts=facts, kubelet=seen.kubelets[member.identity.name])
            )
        logs = "\n".join(reading.logs for reading in readings.values() if reading.logs)
        verification = judge(members, seen.cluster, logs, self.version)
        if run.progress.token:
            verification = _with_token(run, verification)
        run.progress.verification = verification
        verification.findings.extend(run.progress.network)
        for host, fault in faults.items():
            message = f"The host cannot be read: {fault.cause}"
            verification.findings.append(
                Finding("unverified", ERROR, "host", message, "run again", host=host)
            )
