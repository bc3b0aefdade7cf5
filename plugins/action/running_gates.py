"""Read the gates from the running components, and fail where they are not the inventory's."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory import probes


class ActionModule(Action):
    _VALID_ARGS = frozenset({"kubelets"})

    def act(self, kubelets: bool = False, **_: Any) -> Result:
        nodes, host = self.plan.nodes, self.host
        if self._task.check_mode and self.store.get("change"):
            return {"skipped": True, "msg": "The plan has not been carried out."}
        leads = kubelets or host.name == self.plan.leader
        every_kubelet = [
            probes.kubelet(name, nodes[name].identity) for name in self.joined if leads
        ]
        if kubelets:
            asked = every_kubelet
        else:
            node = nodes.get(host.name)
            asked = (
                probes.local(host, node.identity, node.mode)
                if node and host.name in self.joined
                else []
            )
            asked += every_kubelet if asked else []
        if not asked:
            return {"skipped": True, "msg": "No component runs here."}
        result = self.call(
            "running_gates", {"probes": asked, "timeout": host["timeout"] if self.plan.new else 20}
        )
        configs = {
            probe["host"]: self.node(probe["host"]).configs[nodes[probe["host"]].mode]
            for probe in asked
        }
        return self.report(probes.judge(result["readings"], configs), result.get("logs", ""))
