"""Installing a chart with the real helm, on a node or on the controller."""

from __future__ import annotations

import base64
from dataclasses import dataclass

from ...findings import Refusal
from ...machine import Machine
from ...messages import Command
from ...observe.charts import Chart
from ...observe.membership import ADMIN_CONF

_FIXES = {
    "in progress": "if no helm is at work, take that revision back with `helm rollback` or `helm uninstall`",
    "unreachable": "let the controller reach the API, or install helm on the control-plane hosts",
}


@dataclass(frozen=True)
class InstallChart(Command[bool]):
    """False where there is no helm."""

    chart: Chart
    timeout: int
    kubeconfig: str = ADMIN_CONF

    def serve(self, machine: Machine) -> bool:
        tree = machine.tree
        if not machine.which("helm"):
            return False
        chart = self.chart
        with tree.temporary_folder() as folder:
            archive = f"{folder}/chart.tgz"
            tree.write(archive, base64.b64decode(chart.archive), 0o600)
            done = machine.attempt(
                "helm", "upgrade", "--install", chart.name, tree.real(archive),
                f"--kubeconfig={self.kubeconfig}", f"--namespace={chart.namespace}",
                "--create-namespace", "--reset-values", "--values=-",
                f"--description={chart.description}", f"--timeout={self.timeout}s",
                stdin=chart.values, timeout=3 * self.timeout + 60,
            )  # fmt: skip
        if done.code:
            fixes = (fix for sign, fix in _FIXES.items() if sign in done.text)
            cause = f"helm could not install {chart.name}: {done.text}"
            raise Refusal(cause, next(fixes, "correct the chart's values, and run again"))
        return True
