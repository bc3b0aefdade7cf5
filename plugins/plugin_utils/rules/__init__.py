"""One set of rules for inventories and kubeadm files: each is a function of a `Config`.

RULES judge a value by itself. WHOLE_RULES also conclude from what is absent, so they cannot run on a template.
"""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import catalogue, schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import ARGS, CLUSTER, Config
from . import admission, arguments, gates, kubelet, network

_MODULES = (gates, arguments, admission, network, kubelet)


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


def check(config: Config, whole: bool = True) -> list[Finding]:
    rules = [
        coverage,
        *(rule for module in _MODULES for rule in (*module.RULES, *module.WHOLE_RULES * whole)),
    ]
    return list(dict.fromkeys(finding for rule in rules for finding in rule(config)))
