"""Give this run's nodes their labels and taints, and wait until they are Ready."""

from typing import Any

from ..plugin_utils.glue.action import Action, Result


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        nodes = [
            {
                "name": self.plan.nodes[host.name].identity.name,
                "labels": host["node_labels"],
                "taints": [taint.as_json() for taint in host.taints],
            }
            for host in map(self.node, self.joined)
        ]
        return self.call(
            "cluster_nodes",
            {"nodes": nodes, "wait": bool(self.plan.manifests), "timeout": self.host["timeout"]},
        )
