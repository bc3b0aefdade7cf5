"""What an audit could not read."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.observed import CONFIGURATION, Observed
from ..cluster import health
from ..model.config import KUBE_PROXY, KUBELET

GRANT_ROLE = "grant the role that `lockstep audit --rbac` prints"


def unverified(observed: Observed) -> Iterator[Finding]:
    trouble = {node.name: node.trouble for node in observed.nodes}
    for what, why in observed.unread.items():
        what_it_is = f"The ConfigMap {what}" if " " not in what else what.replace("the ", "The ")
        fix = GRANT_ROLE if "forbidden" in why else "check it with kubectl"
        yield Finding("unverified", ERROR, what, f"{what_it_is} cannot be read: {why}.", fix)
    for instance in observed.instances:
        component = instance.component
        node = instance.node or None
        if instance.error:
            known = " Only its configuration is known." if instance.source == CONFIGURATION else ""
            fix = (
                GRANT_ROLE
                if "forbidden" in instance.error.lower() or instance.status == 403
                else "get the node and its kubelet running"
                if trouble.get(instance.node)
                else f"check that {component} and the node's kubelet run, or raise --timeout"
            )
            message = f"{component} did not show its gates: {instance.error}.{known}"
            yield Finding("unverified", ERROR, component, message, fix, host=node)
        elif component in (KUBELET, KUBE_PROXY) and not instance.settings:
            yield health.unread_configuration(component, node)
    for name, why in trouble.items():
        if why:
            message = f"The node is not Ready: {why.rstrip('.')}."
            fix = "see `kubectl describe node`"
            yield Finding("node-not-ready", WARNING, name, message, fix, host=name)
