"""What an instance was told and what it runs with, and whether it could be read."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.observed import CONFIGURATION, Instance, Observed
from ..kubernetes import catalogue
from ..kubernetes.version import Minor, parse_version
from ..model.config import CONTROL_PLANE, KUBELET
from ..model.flags import read_gates
from ..model.located import Located

_RBAC = "grant the role that `lockstep audit --rbac` prints"


def minor(instance: Instance) -> Minor | None:
    version = parse_version(instance.version)
    return version and version.minor


def gates_in(value: Any) -> dict[str, bool]:
    """From a flag's values or a configuration's mapping. As in Go, the last entry wins."""
    entries = ",".join(map(str, value)).split(",") if isinstance(value, list) else [value]
    found = (read_gates(Located(entry), []) for entry in entries)
    return {name: gate.value for gates in found for name, gate in gates.items()}


def stated(instance: Instance) -> dict[str, bool] | None:
    """The gates that it was given by name. None if that could not be read."""
    if instance.component in CONTROL_PLANE:
        return None if instance.flags is None else gates_in(instance.flags.get("feature-gates"))
    if instance.settings is None:
        return None
    return gates_in(instance.settings.get("featureGates") or instance.settings.get("FeatureGates"))


def expected(instance: Instance, given: Mapping[str, bool]) -> dict[str, bool]:
    """Every gate's value, were the instance given these, as far as the catalogue knows."""
    return catalogue.in_effect(minor(instance), instance.component, given)


def off_default(instance: Instance) -> dict[str, bool]:
    defaults = expected(instance, {})
    return {name: on for name, on in instance.gates.items() if defaults.get(name, on) != on}


def named(instance: Instance) -> dict[str, bool]:
    """Its stated gates; where those are not known, the ones that are not at their default."""
    return off_default(instance) if (given := stated(instance)) is None else given


def values(instance: Instance) -> Mapping[str, bool]:
    """For showing. Only `instance.gates` is proof."""
    return (
        expected(instance, named(instance)) if instance.source == CONFIGURATION else instance.gates
    )


def unverified(observed: Observed) -> Iterator[Finding]:
    trouble = {node.name: node.trouble for node in observed.nodes}
    for what, why in observed.unread.items():
        what_it_is = f"The ConfigMap {what}" if " " not in what else what.replace("the ", "The ")
        fix = _RBAC if "forbidden" in why else "check it with kubectl"
        yield Finding("unverified", ERROR, what, f"{what_it_is} cannot be read: {why}.", fix)
    for instance in observed.instances:
        component, node = instance.component, instance.node or None
        if instance.error:
            known = " Only its configuration is known." * (instance.source == CONFIGURATION)
            fix = (
                _RBAC
                if "forbidden" in instance.error.lower() or instance.status == 403
                else "get the node and its kubelet running"
                if trouble.get(instance.node)
                else f"check that {component} and the node's kubelet run, or raise --timeout"
            )
            message = f"{component} did not show its gates: {instance.error}.{known}"
            yield Finding("unverified", ERROR, component, message, fix, host=node)
        elif component == KUBELET and instance.settings is None:
            message = "The kubelet showed its gates, but not its configuration."
            fix = "leave enableDebuggingHandlers on, or raise --timeout"
            yield Finding("unverified", WARNING, "kubelet-configuration", message, fix, host=node)
    for name, why in trouble.items():
        if why:
            message, fix = (
                f"The node is not Ready: {why.rstrip('.')}.",
                "see `kubectl describe node`",
            )
            yield Finding("node-not-ready", WARNING, name, message, fix, host=name)
