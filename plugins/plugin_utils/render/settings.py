"""Text from settings alone, for the functions, the filters and the module."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.findings import WARNING, Finding, refuse_errors
from .. import rules
from ..inventory import single
from ..kubernetes.version import parse_version
from ..model.config import API_SERVER, COMPONENTS, Config
from ..model.flags import put_gates, read_gates
from ..model.located import Located, describe
from . import kubeadm

_OUTCOME = "Nothing was rendered."


class Text(NamedTuple):
    text: str
    # Warnings and notes. An error is a refusal.
    findings: list[Finding]
    # The files that it names, by their path on the node.
    shipped: Mapping[str, str] = {}


def kubeadm_file(settings: object, join: bool = False, role: str | None = None) -> Text:
    inventory, mode, findings = single.read(settings, join, role)
    refuse_errors(findings, _OUTCOME)
    if not inventory.cluster:
        raise single.refusal("settings", "The settings make no cluster.", "give kubernetes_version")
    host = inventory.hosts[single.NODE]
    return Text(
        kubeadm.render(inventory.cluster, host, host.offline_identity, mode).config,
        findings,
        host.shipped,
    )


def gates_flag(gates: object, kubernetes: object) -> Text:
    """The value of `--feature-gates`, judged as if all five components got it."""
    version = parse_version(kubernetes) if isinstance(kubernetes, str) else None
    if not version:
        message = f"The gates need a version as text, but it is {describe(kubernetes)}."
        raise single.refusal("version", message, 'write it in quotes, as in "1.32" or "1.32.3"')
    config = Config(version)
    findings = list[Finding]()
    read = read_gates(Located(single.bounded(gates, "gates"), ("gates",)), findings)
    for component in COMPONENTS:
        findings += put_gates(config, component, read)
    for finding in rules.check(config):
        if finding.code == "gate-needs-api":  # The caller's own template may turn it on.
            findings.append(replace(finding, severity=WARNING))
        elif finding.code.startswith("gate-") or finding.code == "not-checked":
            findings.append(finding)
    refuse_errors(findings, _OUTCOME)
    return Text("".join(kubeadm.flags(config, API_SERVER).get("feature-gates", ())), findings)
