"""Decide how nodes leave the cluster, or how the whole cluster is taken down."""

from typing import Any

from ..module_utils.findings import Refusal
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.model.config import dig
from ..plugin_utils.preflight import kubeconfig
from ..plugin_utils.preflight.hosts import identify
from ..plugin_utils.procedures import remove as departure
from ..plugin_utils.run import holder, safety


class ActionModule(Action):
    _VALID_ARGS = frozenset({"whole", "step"})
    _requires_connection = False

    def _concerned(self, whole: bool) -> list[str]:
        """The control plane, and the workers that are to go. A node's name may not be its host's."""
        names = self.host["remove"]
        if not (whole or names):
            raise Refusal("No node is named.", "add -e lockstep_remove=NAME[,NAME]")
        in_play, groups = self.variables["ansible_play_hosts_all"], self.variables["groups"]
        workers = [str(name) for name in groups.get(NODE_GROUP, ()) if name in in_play]
        if not whole and set(names) <= {*workers, *self.cluster.control_plane}:
            workers = [name for name in workers if name in names]
        return list(dict.fromkeys([*self.cluster.control_plane, *workers]))

    def act(self, whole: bool = False, step: str = "plan", **_: Any) -> Result:
        concerned, cluster = self._concerned(whole), self.cluster
        if step == "hosts":
            return {"changed": False, "hosts": concerned}
        facts = {name: found for name in concerned if (found := self.store.get("facts", name))}
        selected = set(map(str, self.variables["ansible_play_hosts_all"]))
        if whole:
            everyone = dict.fromkeys(
                [*concerned, *map(str, self.variables["groups"].get(NODE_GROUP, ()))]
            )
            hosts = {name: self.node(name) for name in everyone}
            plan = departure.reset(cluster, hosts, facts, selected, self.host["confirm"])
        else:
            hosts = {name: self.node(name) for name in concerned}
            plan = departure.removal(
                cluster, self.host["remove"], hosts, facts, selected, holder.name()
            )
        views = [found["cluster"] for found in facts.values() if dig(found, "cluster", "lock")]
        for view in views[:1]:
            plan.findings.extend(safety.locked(view, holder.is_gone(view["lock"]["holder"])))
        result = self.report(plan.findings)
        if plan.last:
            ca = plan.operations[-1]["details"]["ca"]
            addresses = (identify(cluster, hosts[name], facts[name]).address for name in facts)
            paths = {
                kubeconfig.path_for(cluster, self.host, address or "") for address in addresses
            }
            plan.operations[-1]["kubeconfigs"] = [p for p in paths if kubeconfig.is_of(p, ca)]
        self.store.put("departure", value=plan.operations)
        steps = [
            {"step": n, "host": o["host"], "label": o["label"]}
            for n, o in enumerate(plan.operations)
        ]
        return {**result, "operations": steps}
