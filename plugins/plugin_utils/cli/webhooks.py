"""lockstep webhooks"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime

from ...module_utils.findings import NOTE, Refusal, accept
from ..audit import text
from ..files.text import LARGEST
from ..kube.client import connect
from ..output.table import table
from ..webhooks import manifest
from ..webhooks.probe import Probe, probe
from ..webhooks.survey import survey
from . import cluster
from .files import STANDARD_INPUT
from .options import allowed, show


def _subjects(path: str) -> list[manifest.Subject]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            return manifest.read(file.read(LARGEST + 1), STANDARD_INPUT if path == "-" else path)
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.", "check the path") from None


def _lines(done: Probe) -> Iterator[str]:
    changes = [change for change in done.changes if not change.default]
    result = (
        "refused" if done.refusal else "admitted, with changes" if changes else "admitted unchanged"
    )
    where = f" in {done.namespace}" if done.namespace else ""
    yield f"Dry run of {done.subject.place.label}{where}: {result}"
    for path, before, after, _ in changes:
        sign = "+" if before is None else "-" if after is None else "~"
        sides = (
            json.dumps(side, ensure_ascii=False) for side in (before, after) if side is not None
        )
        yield f"  {sign} {path}: {' -> '.join(sides)}"
    if defaults := len(done.changes) - len(changes):
        yield f"  Kubernetes' own defaults are not shown: {defaults}."
    if done.parts:
        rows = [
            [part.webhook.name, part.webhook.kind, part.outcome, part.why] for part in done.parts
        ]
        yield "\n" + table(("WEBHOOK", "KIND", "OUTCOME", "WHY"), rows)
    yield ""


def run(options: Namespace) -> int:
    if options.rbac:
        return cluster.print_rbac(options)
    accepted = allowed(options)
    subjects = _subjects(options.probe) if options.probe else []
    with connect(options.kubeconfig, options.context) as client:
        observed = cluster.read(client, options)
        namespace = options.namespace or client.access.namespace
        probes = [probe(client, subject, namespace, observed.webhooks) for subject in subjects]
    verdicts, findings = survey(observed, datetime.now(UTC), probes)
    # The table has a line for each webhook that is for other objects.
    findings = [f for f in findings if f.severity != NOTE or options.format == "json"]
    lines = [text.webhooks(verdicts), "", *(line for done in probes for line in _lines(done))]
    return show(
        options,
        accept(findings, accepted),
        "\n".join(lines),
        fold=True,
        webhooks=[verdict.as_json() for verdict in verdicts],
        probes=[done.as_json() for done in probes],
    )
