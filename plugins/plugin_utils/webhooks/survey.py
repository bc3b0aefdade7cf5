"""Every webhook with its findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ...module_utils.findings import ERROR, Finding
from ...module_utils.kube.streams import authority
from ...module_utils.observe.observed import Observed, Webhook
from ...module_utils.observe.webhooks import destination
from ..model.config import API_SERVER
from . import health
from .probe import FAILED, NOT_CALLED, Probe


@dataclass(frozen=True)
class Verdict:
    webhook: Webhook
    findings: list[Finding]
    # ok, at-risk, broken or unverified
    state: str

    def as_json(self) -> dict[str, Any]:
        webhook = self.webhook
        off = any(finding.code == "webhook-disabled" for finding in self.findings)
        return {
            "name": webhook.name,
            "kind": webhook.kind,
            "configuration": webhook.configuration,
            "failure_policy": "Ignore" if health.fails_open(webhook) else "Fail",
            "server": authority(*destination(webhook)),
            "state": self.state,
            "consequence": health.consequence(webhook, off) if self.state == "broken" else None,
        }


def _state(findings: list[Finding]) -> str:
    faults = {finding.severity for finding in findings if finding.code != "unverified"}
    if ERROR in faults:
        return "broken"
    if any(finding.code == "unverified" for finding in findings):
        return "unverified"
    return "at-risk" if faults else "ok"


def survey(
    observed: Observed, now: datetime, probes: Sequence[Probe] = ()
) -> tuple[list[Verdict], list[Finding]]:
    servers = [instance for instance in observed.instances if instance.component == API_SERVER]
    common = list(health.unseen(servers)) if observed.webhooks else []
    verdicts = []
    for webhook in observed.webhooks:
        own = health.judge(webhook, servers, now)
        broke = any(
            part.outcome == FAILED or (part.outcome == NOT_CALLED and not probe.refusal)
            for probe in probes
            for part in probe.parts
            if part.webhook is webhook
        )
        verdicts.append(Verdict(webhook, own, "broken" if broke else _state(own + common)))
    found = [finding for verdict in verdicts for finding in verdict.findings]
    return verdicts, [*found, *common, *(f for probe in probes for f in probe.findings())]
