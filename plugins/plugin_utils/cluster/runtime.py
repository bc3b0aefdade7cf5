"""Checks of a host's containerd."""

from collections.abc import Iterator

from ...module_utils.findings import Finding, Refusal
from ...module_utils.observe.containerd import CONFIG, release
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import MEMBER
from ..inventory.model import Cluster, Host
from ..kubernetes import catalogue
from ..kubernetes.version import Minor, dotted
from ..model.config import JOIN, KUBELET
from ..model.located import Place
from ..render import containerd
from ..rules.gates import RESIZE

# From containerd's RELEASES.md: for a Kubernetes minor, the oldest recommended release of each line.
_RECOMMENDED = {
    (1, 32): ("1.6.36", "1.7.24", "2.0.1", "2.1.0"),
    (1, 33): ("1.6.36", "1.7.24", "2.0.4", "2.1.0"),
    (1, 34): ("1.6.39", "1.7.28", "2.0.6", "2.1.3"),
    (1, 35): ("1.7.28", "2.1.5", "2.2.0"),
    (1, 36): ("2.2.0",),
}


def _recommended(minor: Minor) -> tuple[str, ...]:
    """A minor after the table needs no less than its last row."""
    return _RECOMMENDED.get(min(minor, max(_RECOMMENDED)), ())


def _is_among(found: tuple[int, ...], oldest: tuple[str, ...]) -> bool:
    floors = [release(version) for version in oldest]
    in_a_line = any(found[:2] == floor[:2] and found >= floor for floor in floors)
    return in_a_line or found >= max(floors)


def _version(cluster: Cluster, host: Host, version: str) -> Iterator[Finding]:
    found = release(version)
    minor = cluster.version.minor
    gates = catalogue.in_effect(minor, KUBELET, host.configs[JOIN].gates(KUBELET))
    if found < (1, 6):
        message = f"containerd {version} lacks the CRI version that the kubelet needs."
        fix = "install containerd 1.6 or later"
        yield Place().error("host-runtime", "containerd", message, fix)
    elif found < (2,) and minor >= (1, 38):
        message = f"The kubelet of {dotted(minor)} needs containerd 2, and the host has {version}."
        yield Place().error("host-runtime", "containerd", message, "upgrade containerd")
    elif found < (1, 6, 9) and gates.get(RESIZE):
        message = f"{RESIZE} needs containerd 1.6.9 or later, and the host has {version}."
        yield Place().error("gate-needs-runtime", RESIZE, message, "upgrade containerd")
    elif (oldest := _recommended(minor)) and not _is_among(found, oldest):
        message = f"containerd's makers do not recommend {version} for Kubernetes {dotted(minor)}."
        fix = f"install {' or '.join(f'{floor}+' for floor in oldest)}"
        yield Place().warning("runtime-version", "containerd", message, fix)


def check(cluster: Cluster, host: Host, facts: NodeFacts) -> Iterator[Finding]:
    if not containerd.is_managed(host):
        return
    observed = facts.containerd
    if observed["version"]:
        yield from _version(cluster, host, observed["version"])
    record = facts.membership.record if facts.membership.state == MEMBER else None
    try:
        wanted = containerd.wanted(cluster, host, observed, record)
        yield from containerd.files(wanted, observed).hand_edits
    except Refusal as refusal:
        yield Place(file=CONFIG).error("host-runtime", "containerd", refusal.cause, refusal.fix)
