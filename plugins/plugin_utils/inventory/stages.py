"""The inventory as it applies at an earlier version, on the way to its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ...module_utils.findings import Finding
from ..kubernetes import catalogue
from ..kubernetes.version import Version
from ..model.config import GATES, KUBEADM, Config, plant
from .build import cluster_of
from .model import Host, Inventory

# By component.
Gates = Mapping[str, Mapping[str, bool]]


def _travel(config: Config, version: Version, running: Gates) -> None:
    """A gate comes with the first version that knows it, and one that the inventory drops stays
    while it can: the feature must not go off on the way to a version that has it by default.
    """
    for component in (*config.components, KUBEADM):
        kept = {
            name: value
            for source in (running.get(component, {}), config.gates(component))
            for name, value in source.items()
            if not catalogue.refuses(version.minor, name, value, component == KUBEADM)
        }
        config.split |= kept.keys() - config.gates(component).keys()
        if kept or config.gates(component):
            plant(config.values, (GATES, component), kept)


def at(version: Version, hosts: Mapping[str, Host], running: Gates) -> Inventory:
    """`hosts` are all nodes, the control plane first. `running` are the cluster's gates now."""
    first = next(iter(hosts.values()))
    given = first.located["cluster_configuration"]
    changed = {
        "kubernetes_version": first.located["kubernetes_version"].holding(version),
        "cluster_configuration": given.holding(
            {key: value for key, value in given.value.items() if key != "kubernetesVersion"}
        ),
    }
    earlier = {
        name: replace(host, located={**host.located, **changed}) for name, host in hosts.items()
    }
    found: list[Finding] = []
    cluster = cluster_of(earlier, set(), found, partial(_travel, version=version, running=running))
    return Inventory(earlier, cluster, tuple(dict.fromkeys(found)))
