"""An audit in Prometheus' text format, for a textfile collector."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, NOTE, WARNING
from .result import Audit
from .vitals import Sample

HELP = {
    "audit_timestamp_seconds": "When the audit ran.",
    "audit_findings": "Findings, by severity.",
    "audit_findings_by_code": "Findings, by code and severity.",
    "apiserver_ready": "1 if the API server was seen to be ready.",
    "etcd_member_healthy": "1 if the member of etcd was seen to be healthy.",
    "etcd_size_bytes": "The size of the member's database.",
    "etcd_quota_bytes": "The size at which the member takes no more writes.",
    "etcd_alarm": "1 if the member reports an alarm.",
    "components_missing": "Instances of the component that are missing or did not answer.",
    "virtual_address_ready": "1 if the host's haproxy and keepalived run, and start at boot.",
    "virtual_address_held": "1 if the host has the virtual address.",
    "certificate_expiry_timestamp_seconds": "When the certificate that the component serves expires.",
    "backup_timestamp_seconds": "When the last backup was taken; 0 if none is known.",
    "cis_checks": "Automated checks of the CIS benchmark, by result.",
}


def _samples(audit: Audit) -> Iterator[Sample]:
    yield Sample("audit_timestamp_seconds", audit.at.timestamp())
    kinds = [(finding.code, finding.severity) for finding in audit.findings]
    for severity in (ERROR, WARNING, NOTE):
        yield Sample(
            "audit_findings", sum(kind[1] == severity for kind in kinds), {"severity": severity}
        )
    for code, severity in sorted(set(kinds)):
        labels = {"code": code, "severity": severity}
        yield Sample("audit_findings_by_code", kinds.count((code, severity)), labels)
    yield from (sample for vital in audit.vitals for sample in vital.samples)


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def text(audit: Audit) -> str:
    """Each series has the cluster's address, so that one collector can have several clusters' files."""
    families: dict[str, dict[str, int]] = {}
    for name, value, own in _samples(audit):
        labels = {"server": audit.observed.server, **own}
        series = ",".join(f"{label}={_quoted(given)}" for label, given in labels.items())
        families.setdefault(name, {})[series] = int(value)
    lines = []
    for name, family in families.items():
        lines += [f"# HELP lockstep_{name} {HELP[name]}", f"# TYPE lockstep_{name} gauge"]
        lines += [f"lockstep_{name}{{{series}}} {value}" for series, value in family.items()]
    return "".join(f"{line}\n" for line in lines)
