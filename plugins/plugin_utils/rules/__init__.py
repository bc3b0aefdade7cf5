"""One set of rules for inventories and kubeadm files: each is a function of a `Config`."""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from .. import catalogue
from ..config import CLUSTER, Config
from ..version import dotted
from . import gates, network


def coverage(config: Config) -> Iterator[Finding]:
    """not-checked, for a version that the catalogue does not have."""
    known = catalogue.minors()
    if config.version and config.version.minor not in known:
        version = dotted(config.version.minor)
        message = (
            f"Lockstep knows {dotted(known[0])} to {dotted(known[-1])}, so gates were not fully "
            f"checked for {version}."
        )
        fix = f"compare your gates with the release notes of {version}"
        yield config.place(CLUSTER, "kubernetesVersion").warning(
            "not-checked", version, message, fix
        )


def check(config: Config) -> list[Finding]:
    rules = (coverage, *gates.RULES, *network.RULES)
    return list(dict.fromkeys(finding for rule in rules for finding in rule(config)))
