"""Judge what the hosts and the cluster showed, report it, and fail on an error."""

import os
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from ..module_utils.findings import NOTE, WARNING, Finding, accept, errors
from ..module_utils.observe.observed import Observed
from ..module_utils.outcome import Result
from ..plugin_utils.audit import page, prometheus, result, text
from ..plugin_utils.audit.hosts import HostReading
from ..plugin_utils.glue.audit import AuditAction, ClusterReading
from ..plugin_utils.inventory.model import CONTROL_PLANE_GROUP, NODE_GROUP
from ..plugin_utils.output import report
from ..plugin_utils.output.terminal import as_text, plain


def _save(audit: result.Audit, path: str) -> None:
    if path.lower().endswith(".json"):
        page.save(path, report.as_json(audit.findings, **audit.as_json()))
    elif path.lower().endswith(".prom"):
        page.save(path, prometheus.text(audit), 0o644)  # A collector runs as a user of its own.
    else:
        page.save(path, page.html(audit))


class ActionModule(AuditAction):
    _requires_connection = False

    def _audit(self) -> result.Audit:
        allowed = self.host.settings.allow
        hosts = list(map(str, self.variables["ansible_play_hosts_all"]))
        seen = [
            self.store.load(HostReading, name)
            or HostReading(self.node(name), error="it did not answer.")
            for name in hosts
        ]
        if not self.reads_cluster:
            why = (
                "Under lockstep_root" if self.has_cluster else "With no lockstep_kubernetes_version"
            )
            message = f"{why}, only the kernel settings were audited."
            nodes_exist = any(one.host.in_cluster and one.host.live for one in seen)
            partial = Finding(
                "not-checked", WARNING if nodes_exist else NOTE, "cluster", message, ""
            )
            audit = result.judge(Observed(""), (), allowed, seen)
            return replace(audit, findings=[*audit.findings, *accept([partial], allowed)])
        groups = (self.variables["groups"].get(g, ()) for g in (CONTROL_PLANE_GROUP, NODE_GROUP))
        nodes = [self.node(name) for name in dict.fromkeys(n for group in groups for n in group)]
        away = {node.name for node in nodes if node.settings.in_maintenance}
        seen = [one for one in seen if one.host.name not in away]
        reading = self.store.load(ClusterReading) or ClusterReading(
            None, "no control-plane host answered"
        )
        observed = reading.observed or Observed("", unread={"the cluster": reading.error})
        return result.judge(observed, nodes, [*allowed, *nodes[0].settings.allow], seen)

    def act(self, **_: Any) -> Result:
        audit = self._audit()
        for path in () if self.checking else self.host.settings.audit_reports:
            _save(audit, os.path.expanduser(path))
        Display().display(
            f"{plain(text.tables(audit))}\n{as_text(audit.findings, None, None, fold=True)}"
        )
        failed = bool(errors(audit.findings))
        # They have just been shown.
        findings = audit.findings if self.result_is_read or not failed else []
        return {
            "changed": False,
            "failed": failed,
            "msg": f"The audit has {report.summary(audit.findings)}. Nothing was changed.",
            "findings": [finding.as_json() for finding in findings],
        }
