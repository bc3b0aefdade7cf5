"""lockstep gates"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ...module_utils.findings import Finding, Refusal
from .. import api
from ..kubernetes import catalogue
from ..kubernetes.version import Minor, Version, dotted
from ..model.config import API_SERVER, CLUSTER, GATES, KUBEADM, Config
from ..model.located import Place, nearest
from ..output.table import table
from ..rules import gates as rules
from .options import show, version


def _row(name: str, minor: Minor, kubeadm: bool) -> dict[str, Any]:
    return asdict(api.gate(name, minor, kubeadm))


def _table(rows: Sequence[dict[str, Any]]) -> str:
    cells = [
        (
            row["name"] + (" (kubeadm's own)" if row["kubeadm"] else ""),
            row["kubernetes"],
            row["stage"],
            ("on" if row["default"] else "off") + (", locked" if row["locked"] else ""),
            ", ".join(row["requires"] + row["runtime_config"]),
        )
        for row in rows
    ]
    return table(("GATE", "VERSION", "STAGE", "DEFAULT", "NEEDS"), cells) if cells else ""


def _absence(name: str, minor: Minor) -> list[Finding]:
    config = Config(Version(minor), {CLUSTER: {}})
    config.set((GATES, KUBEADM if catalogue.life(name, True) else API_SERVER, name), True, Place())
    return [finding for finding in rules.names(config) if finding.code != "gate-locked"]


def run(options: Namespace) -> int:
    known = catalogue.minors()
    minor = version(options.kubernetes).minor if options.kubernetes else known[-1]
    if minor not in known:
        raise Refusal(
            f"The catalogue has {dotted(known[0])} to {dotted(known[-1])}, not {dotted(minor)}."
        )
    findings: list[Finding] = []
    if name := options.name:
        names = {n for m in known for own in (False, True) for n in catalogue.gates(m, own)}
        guess = nearest(name, names) or name
        name = guess if guess.lower() == name.lower() else name
        rows = [
            _row(name, m, own)
            for own in (False, True)
            for m in catalogue.life(name, own)
            if m == minor or not options.kubernetes
        ]
        findings = [] if rows else _absence(name, minor)
        text = _table(rows)
        if rows and not options.kubernetes and rows[-1]["kubernetes"] != dotted(minor):
            text += f"\nRemoved after {rows[-1]['kubernetes']}."
    else:
        rows = [_row(n, minor, own) for own in (False, True) for n in catalogue.gates(minor, own)]
        text = f"{_table(rows)}\nFrom {catalogue.origin(minor)}."
    return show(options, findings, text, gates=rows)
