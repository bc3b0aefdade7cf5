"""Versions, by Kubernetes' version skew policy."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding
from ...module_utils.observe.observed import Instance, Node
from ..kubernetes.version import KUBELET_SKEW, Version, parse_version
from ..model.config import API_SERVER, CONTROL_PLANE, KUBELET
from ..rules.gates import RESIZE
from .spots import VERSION, PlacedFinding, at


def _unsupported(component: str, version: Version, oldest: Version, newest: Version) -> str:
    most = 1 if component in CONTROL_PLANE else KUBELET_SKEW if version.minor >= (1, 25) else 2
    if component != API_SERVER and version.minor > oldest.minor:
        return f"newer than an API server with {oldest}"
    if newest.minor[1] - version.minor[1] > most:
        return f"more than {most} minor{'s' if most > 1 else ''} behind an API server with {newest}"
    return ""


def check(instances: Sequence[Instance]) -> Iterator[PlacedFinding]:
    known = [
        (instance, version._replace(patch=version.patch or 0, suffix=""))
        for instance in instances
        if (version := parse_version(instance.version))
    ]
    if not (servers := Counter(v for instance, v in known if instance.component == API_SERVER)):
        return
    usual = max(servers, key=lambda version: (servers[version], version))
    for instance, version in known:
        if why := _unsupported(instance.component, version, min(servers), max(servers)):
            severity = ERROR
            words = f"{why}. Kubernetes does not support that"
        elif version != usual:
            severity = WARNING if version.minor != usual.minor else NOTE
            words = f"and the API server is {usual}"
        else:
            continue
        message = f"{instance.component} is {version}, {words}."
        fix = "finish the upgrade, with the playbook lockstep.kubeadm.upgrade"
        finding = Finding(
            "version-skew", severity, instance.component, message, fix, host=instance.node or None
        )
        yield at([instance], VERSION, finding)


def with_upgrade_first(
    findings: Sequence[Finding], instances: Sequence[Instance], wanted: Version | None
) -> list[Finding]:
    """Return the findings with a first step before each `site`, which refuses a node of another version."""
    running = {parse_version(instance.version.partition("+")[0]) for instance in instances}
    ranks = {version.rank for version in running if version}
    if not wanted or ranks <= {wanted.rank}:
        return list(findings)
    first = f"finish the upgrade to {wanted}, with the playbook lockstep.kubeadm.upgrade"
    if max(ranks) > wanted.rank:
        first = "state the cluster's version in lockstep_kubernetes_version"
    return [
        replace(finding, fix=f"first {first}. If this remains, {finding.fix}")
        if "run site" in finding.fix
        else finding
        for finding in findings
    ]


def runtimes(instances: Sequence[Instance], nodes: Sequence[Node]) -> Iterator[PlacedFinding]:
    """gate-needs-runtime, where the gate was asked for or is on by default."""
    runtime_of = {node.name: node.runtime for node in nodes}
    for kubelet in (i for i in instances if i.component == KUBELET and i.gates.get(RESIZE)):
        name, _, text = runtime_of.get(kubelet.node, "").partition("://")
        version = parse_version(text.partition("~")[0])
        too_old = (
            name == "containerd" and version and (version.minor, version.patch or 0) < ((1, 6), 9)
        )
        if name == "docker" or too_old:
            message = f"{RESIZE} is on, but {name} {text} does not resize a running pod."
            fix = "use containerd 1.6.9 or later, or CRI-O"
            finding = Finding(
                "gate-needs-runtime", WARNING, RESIZE, message, fix, host=kubelet.node
            )
            yield at([kubelet], RESIZE, finding)
