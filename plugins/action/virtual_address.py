"""Give a control-plane host the files of haproxy and keepalived, or take them away."""

from typing import Any

from ..module_utils.apply.balancer import Balancer, VirtualAddress
from ..plugin_utils.compare import endpoint
from ..plugin_utils.glue.action import Result
from ..plugin_utils.glue.site import SiteAction
from ..plugin_utils.preflight import virtual_address
from ..plugin_utils.render import containerd


class ActionModule(SiteAction):
    def _files(self) -> dict[str, str] | None:
        """None while the cluster cannot say which servers there are."""
        layout, host = self.layout, self.host
        facts, leader = self.facts(host.name), self.facts(layout.leader)
        if layout.offline or not (facts and leader):
            return None
        move = endpoint.move(self.cluster, layout, leader.cluster)
        nodes, former = leader.cluster.nodes, move.former if move else ()
        return virtual_address.files(self.cluster, host, layout, facts, nodes, former)

    def act(self, **_: Any) -> Result:
        host = self.host
        if not host.live:
            return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}
        facts = self.facts(host.name)
        files = {} if facts and not host.control_plane else self._files()
        if files is None or (facts and facts.balancer == Balancer(files, running=bool(files))):
            return {"changed": False}
        proxy = containerd.proxy_environment(self.cluster, host)
        return self.converge_to(
            VirtualAddress(files, host["packages"] == "install", proxy, host["timeout"])
        )
