"""Decide what `site` will do. Its findings wait for check_hosts, so that all come together."""

from typing import Any

from ..module_utils.kube import configmaps
from ..plugin_utils.compare import planning
from ..plugin_utils.compare.model import Change, Member
from ..plugin_utils.glue.action import Action, Result
from ..plugin_utils.inventory.model import NODE_GROUP
from ..plugin_utils.model.config import dig
from ..plugin_utils.preflight import layout as plan
from ..plugin_utils.run import holder, jobs, safety


class ActionModule(Action):
    _requires_connection = False

    def _keep_trials(self, change: Change, members: dict[str, Member], leader: str) -> list[str]:
        edits = change.edits_by_host()
        live = (
            dig(members[leader].facts, "cluster", "configmaps", configmaps.PROXY) if edits else None
        )
        proxy = change.configmaps.get(configmaps.PROXY, (None, live))[1]
        for host, own in edits.items():
            self.store.put(
                "request", "rehearse", host, value=jobs.trials(members[host], own, proxy)
            )
        self.store.put("rehearsing", value=list(edits))
        return list(edits)

    def act(self, **_: Any) -> Result:
        selected = list(map(str, self.variables["ansible_play_hosts"]))
        hosts = {name: self.node(name) for name in (*self.cluster.control_plane, *selected)}
        facts = {name: found for name in hosts if (found := self.store.get("facts", name))}
        made = plan.make(self.cluster, hosts, facts, set(selected))
        made.holder = holder.name()
        overview = dig(facts, made.leader, "cluster", default={})
        made.findings += safety.locked(overview, holder.is_gone(dig(overview, "lock", "holder")))
        workers = map(str, self.variables["groups"].get(NODE_GROUP, ()))
        outside = [name for name in workers if name not in hosts]
        everyone = not outside and len(made.selected) == len(hosts)
        change, requests = planning.make(self.cluster, made, hosts, facts, everyone)
        for name, request in requests.items():
            self.store.put("request", "survey", name, value=request)
        witnesses = [name for name in outside if self.node(name).live] if made.creating else []
        for key, value in (("plan", made), ("change", change), ("witnesses", witnesses)):
            self.store.put(key, value=value)
        return {
            "changed": False,
            "leader": made.leader,
            "creating": made.creating,
            "new": made.new,
            "joining": made.joining,
            "unselected": [name for name in made.nodes if name not in made.selected],
            "witnesses": witnesses,
            "adopted": made.adopted,
            "surveys": list(requests),
            "restarting": self._keep_trials(
                change, planning.members_of(made, hosts, facts), made.leader
            ),
            "changing": bool(change),
        }
