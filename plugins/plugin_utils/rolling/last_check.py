"""The last check of a run: the plan's own comparison, on what the processes show now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.job.watch import disagreement
from ...module_utils.kube.configmaps import PROXY
from ...module_utils.observe import tokens
from ...module_utils.observe.facts import Reread
from ...module_utils.observe.inspection import Reinspect
from ...module_utils.observe.overview import Overview
from ..cluster import edits, health, stale
from ..cluster.model import Member
from ..engine.plan import Guard, Step, Verification
from ..engine.run import Run
from ..model.config import API_SERVER, COMPONENTS, KUBE_PROXY, KUBELET
from ..model.located import listing


def _other_versions(member: Member, version: str) -> Iterator[Finding]:
    for component in (name for name in member.components if name in COMPONENTS):
        instance = member.process(component)
        if not instance.error and (fault := disagreement(instance, {}, version)):
            message = f"{component} {fault}."
            fix = "look for a patch or a binary that keeps it so"
            yield Finding("drift", ERROR, component, message, fix, host=member.host.name)


def _unread(member: Member, overview: Overview) -> Iterator[Finding]:
    """Report each component that answers, but that there is nothing to compare with or about."""
    host = member.host.name
    answering = [name for name in member.components if not member.process(name).error]
    for component in answering:
        if component in (KUBELET, KUBE_PROXY) and not member.process(component).settings:
            yield health.unread_configuration(component, host)
        text = member.facts.files.texts.get(component)
        if component in member.with_files and not edits.read(component, text):
            message = f"{component} runs, but its file is missing or cannot be read."
            yield Finding("unverified", ERROR, component, message, "put the file back", host=host)
    if KUBE_PROXY in answering and not (overview.error or overview.configmaps.texts.get(PROXY)):
        message = "kube-proxy runs, but its ConfigMap or its DaemonSet is missing."
        fix = "make them again with `kubeadm init phase addon kube-proxy`"
        yield Finding("unverified", ERROR, KUBE_PROXY, message, fix, host=host)


def _unwell(member: Member, overview: Overview) -> Iterator[Finding]:
    host = member.host.name
    if member.facts.api_fault and not member.process(API_SERVER).error:
        message = f"The API server is not ready: {member.facts.api_fault}"
        yield Finding(health.UNHEALTHY, ERROR, API_SERVER, message, "see its log", host=host)
    node = overview.nodes.get(member.identity.name)
    if node and node.held:
        yield health.still_held(host)
    elif node and node.unschedulable:
        yield health.cordoned(member.identity.name, host)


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
        findings += _unread(member, overview)
        findings += _unwell(member, overview)
    findings += health.etcd(overview.etcd, {member.identity.name for member in members})
    nodes = {member.host.name: overview.nodes.get(member.identity.name) for member in members}
    ready = {host: bool(node and node.ready) for host, node in nodes.items()}
    return Verification(findings, logs, sum(len(member.components) for member in members), ready)


class TakeToken(Step):
    """Before the first API server restarts."""

    # Nothing is stored.
    guard = Guard.OFFLINE

    def perform(self, run: Run) -> None:
        run.progress.token = run.ask_leader(tokens.TakeToken())
        if not run.progress.token:
            run.say(
                "The cluster gives no token, so none from before this run can be tried after it."
            )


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
        fix = "run the audit playbook, which tries kube-proxy's token on each node"
        # No status at all means that the token has expired during a very long run.
        severity = ERROR if statuses else WARNING
        found.findings.append(Finding("unverified", severity, "token", message, fix))
    return replace(found, token_accepted=len(accepted))


@dataclass
class Verify(Step):
    """It does not stop the run: the report fails on what it has found."""

    guard = Guard.OFFLINE
    members: Mapping[str, Member]
    patience: int
    version: str = ""

    def perform(self, run: Run) -> None:
        readings, faults = run.side_by_side(
            lambda host: run.ask(host, Reread(self.members[host].components, self.patience)),
            list(self.members),
        )
        nodes = [self.members[host].identity.name for host in readings]
        servers = {node: url for node, url in run.leader().servers.items() if node in nodes}
        seen = run.ask_leader(Reinspect(nodes, self.patience, servers))
        members = []
        for host, reading in readings.items():
            member = self.members[host]
            files = replace(reading.files, survey=member.facts.files.survey)
            api_fault = seen.api_faults.get(member.identity.name, "")
            facts = replace(
                member.facts, files=files, processes=reading.processes, api_fault=api_fault
            )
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
