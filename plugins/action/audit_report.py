"""Judge what the hosts and the cluster showed, report it, and fail on an error."""

import os
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from ..module_utils.findings import NOTE, WARNING, Finding, accept, errors
from ..module_utils.observe.observed import Observed
from ..plugin_utils.audit import page, result, text
from ..plugin_utils.audit.action import AuditAction
from ..plugin_utils.audit.hosts import Seen
from ..plugin_utils.glue.action import Result
from ..plugin_utils.inventory.model import CONTROL_PLANE_GROUP, NODE_GROUP
from ..plugin_utils.output import report
from ..plugin_utils.output.terminal import as_text, plain


class ActionModule(AuditAction):
    _requires_connection = False

    def _audit(self) -> result.Audit:
        allowed, unasked = self.host["allow"], {"error": "it did not answer."}
        seen = [
            Seen(self.store.get(self.scope, name), **self.store.get("audit", name) or unasked)
            for name in self.variables["ansible_play_hosts_all"]
        ]
        if not (self.has_cluster and self.host.live):
            why = (
                "Under lockstep_root" if self.has_cluster else "With no lockstep_kubernetes_version"
            )
            message = f"{why}, only the kernel settings were audited."
            nodes_exist = self.host.live and any(one.host.in_cluster for one in seen)
            partial = Finding(
                "not-checked", WARNING if nodes_exist else NOTE, "cluster", message, ""
            )
            audit = result.judge(Observed(""), (), allowed, seen)
            return replace(audit, findings=[*audit.findings, *accept([partial], allowed)])
        groups = (self.variables["groups"].get(g, ()) for g in (CONTROL_PLANE_GROUP, NODE_GROUP))
        nodes = [self.node(name) for name in dict.fromkeys(n for group in groups for n in group)]
        why = self.store.get("cluster unread") or "no control-plane host answered"
        packed = self.store.get("observed")
        observed = Observed.unpack(packed) if packed else Observed("", unread={"the cluster": why})
        return result.judge(observed, nodes, allowed, seen)

    def act(self, **_: Any) -> Result:
        audit = self._audit()
        for path in () if self._task.check_mode else self.host["audit_reports"]:
            as_json = path.lower().endswith(".json")
            content = (
                report.as_json(audit.findings, **audit.as_json()) if as_json else page.html(audit)
            )
            page.save(os.path.expanduser(path), content)
        Display().display(
            f"{plain(text.tables(audit))}\n{as_text(audit.findings, None, None, fold=True)}"
        )
        return {
            "changed": False,
            "failed": bool(errors(audit.findings)),
            "msg": f"The audit has {report.summary(audit.findings)}. Nothing was changed.",
            "findings": [finding.as_json() for finding in audit.findings],
        }
