"""All rules for a `Config`, in the order in which they run."""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import catalogue, schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import API_SERVER, ARGS, CLUSTER, KUBELET, Config
from . import (
    admission,
    arguments,
    etcd,
    flag_relations,
    flag_values,
    flags,
    gates,
    joining,
    kubeadm,
    kubelet,
    kubelet_relations,
    kubelet_resources,
    kubelet_values,
    network,
    pods,
    ports,
    proxy,
    registration,
    risks,
)
from .kubelet_settings import Kubelet

_MODULES = (
    gates,
    arguments,
    pods,
    admission,
    network,
    kubelet,
    kubeadm,
    joining,
    etcd,
    registration,
    proxy,
)


def _span(minors: tuple[Minor, ...]) -> str:
    return f"{dotted(minors[0])} to {dotted(minors[-1])}"


def coverage(config: Config) -> Iterator[Finding]:
    """not-checked: what there is no data for."""
    place = config.place(CLUSTER, "kubernetesVersion")
    if not place.file and config.from_file:
        place = next(iter(config.places.values()), place)
    if not config.version:
        if config.from_file:
            message = "No version is fixed, so gates, flags and fields were checked only in part."
            yield place.warning(
                "not-checked", "kubernetesVersion", message, "give --kubernetes VERSION"
            )
        return
    version = dotted(minor := config.version.minor)
    fix = f"compare them with the release notes of {version}"
    if minor not in catalogue.minors():
        message = (
            f"Lockstep knows {_span(catalogue.minors())}, so gates, flags and fields were checked "
            f"only in part for {version}."
        )
        yield place.warning("not-checked", version, message, fix)
    elif minor not in schemas.minors() and (config.from_file or config.get(ARGS) or config.apis):
        message = (
            f"Flags and fields are known for {_span(schemas.minors())}, so those of {version} "
            "were checked only in part."
        )
        yield place.warning("not-checked", version, message, fix)


def values(config: Config) -> Iterator[Finding]:
    """The rules that share one reading of the flags."""
    read = flags.read(config)
    node = Kubelet(read[KUBELET])
    yield from flag_values.check(read)
    yield from flag_relations.check(read)
    yield from etcd.values(read[flags.ETCD])
    yield from registration.flags(read[KUBELET])
    yield from kubelet_values.check(node)
    yield from kubelet_relations.check(node)
    yield from kubelet_resources.check(node)
    yield from risks.check(read, node)
    yield from ports.check(read[API_SERVER])
    if config.files:
        # Only an inventory has files, and a kubeadm file is linted sooner without their rules.
        from . import contents

        yield from contents.of_inventory(config, read)


def _inventory_refuses(config: Config, finding: Finding) -> bool:
    """An inventory has stricter rules of its own for the certificate key and two flags."""
    own = finding.subject in ("certificateKey", "secure-port") or (
        finding.subject == "port" and "port" in config.args(KUBELET)
    )
    return own and finding.code == "value-invalid"


def check(config: Config) -> list[Finding]:
    rules = [coverage, *(rule for module in _MODULES for rule in module.RULES), values]
    names = [*arguments.names(config), *etcd.names(config)]
    spelt = arguments.without_misspelt(config)
    found = dict.fromkeys([*(finding for rule in rules for finding in rule(spelt)), *names])
    return [f for f in found if config.from_file or not _inventory_refuses(config, f)]
