"""Bring a control plane back that is down, with no API: its nodes get the inventory's files."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.findings import Finding
from ....module_utils.observe.observed import CONTAINERD, ETCD
from ...cluster.needs import Needs
from ...cluster.site import Site
from ...engine.plan import Guard, Step
from ...model.config import API_SERVER, KUBELET
from ...rolling import plans, safety
from ...rolling.restarts import Restarts

# What an API server rests on. The rest waits for the ordinary roll that follows.
_VITAL = (ETCD, API_SERVER, KUBELET, CONTAINERD)


def steps(site: Site, needs: Needs, out: list[Finding]) -> Iterator[Step]:
    down = [
        name for name in site.control_plane if name in needs.edits and site.facts[name].api_fault
    ]
    vital = {name: [e for e in needs.edits[name] if e.component in _VITAL] for name in down}
    edited = {name: edits for name, edits in vital.items() if edits}
    batch = {
        name: [edit for edit in edits if edit.component in _VITAL]
        for name, edits in (edited | safety.mending(site, vital)).items()
    }
    if batch:
        # Side by side, since no member of etcd is ready without the others.
        step = Restarts(site, list(batch)).of(batch)
        step.notes.append("The API is down. Once it is back, the rest is planned and carried out.")
        yield replace(step, guard=Guard.OFFLINE, checked=False)
        return
    fix = "get the control plane running, and run again. If a setting has stopped it, revert that in the inventory"
    out.append(plans.no_api(site, fix))
