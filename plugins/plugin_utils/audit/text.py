"""An audit as tables for a terminal."""

from collections import Counter
from collections.abc import Sequence

from ..model.located import listing
from ..output.table import table
from ..webhooks.survey import Verdict
from .matrix import ABSENT, ODD, UNVERIFIED, Column, Matrix
from .result import Audit


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def _cell(columns: Sequence[Column], row: int) -> str:
    """A component's values, the commonest first. A star marks those with a finding."""
    nodes: dict[str, list[str]] = {}
    for column in columns:
        text, state = column.cells[row]
        shown = text[:40] + ("*" if state == ODD else "")
        shown = "?" if state == UNVERIFIED and not column.source else shown
        if state != ABSENT:
            nodes.setdefault(shown, []).extend(column.nodes)
    ordered = sorted(nodes, key=lambda text: (text.endswith(("*", "?")), -len(nodes[text])))
    others = (
        f"{text} on {nodes[text][0] if len(nodes[text]) == 1 else len(nodes[text])}"
        for text in ordered[1:4]
    )
    return "; ".join([*ordered[:1], *others, *(["..."] if len(ordered) > 4 else [])]) or "-"


def _sources(columns: Sequence[Column]) -> str:
    counts = Counter[str]()
    for column in columns:
        counts[column.source or "unread"] += len(column.nodes)
    return ", ".join(f"{count} {source}" for source, count in counts.most_common())


def _matrix(matrix: Matrix) -> str:
    groups = matrix.by_component()
    rows = [
        [name, *(_cell(c, index) for c in groups.values())]
        for index, name in enumerate(matrix.rows)
    ]
    return table(["", *groups], [*rows, ["read from", *map(_sources, groups.values())]])


def webhooks(verdicts: Sequence[Verdict]) -> str:
    if not verdicts:
        return "The cluster has no admission webhooks."
    rows = [
        [
            row["name"],
            row["kind"],
            row["failure_policy"],
            row["server"],
            ": ".join(filter(None, [row["state"], row["consequence"]])),
        ]
        for row in (verdict.as_json() for verdict in verdicts)
    ]
    return table(("WEBHOOK", "KIND", "ON FAILURE", "SERVER", "STATE"), rows)


def _vitals(audit: Audit) -> str:
    marks = {ODD: " *", UNVERIFIED: " ?"}
    width = max((len(vital.name) for vital in audit.vitals), default=0)
    return "\n".join(f"{v.name:<{width}}  {v.text}{marks.get(v.state, '')}" for v in audit.vitals)


def _checks(audit: Audit) -> str:
    rows = [
        [
            check.number,
            check.state + (f" on {listing(check.nodes, 3)}" if check.nodes else ""),
            check.title,
        ]
        for check in audit.checks
    ]
    return table(("CIS", "RESULT", "CHECK"), rows) if rows else ""


def tables(audit: Audit) -> str:
    matrices = [m for m in (audit.components, audit.hosts) if m and m.columns]
    states = {cell.state for m in matrices for column in m.columns for cell in column.cells}
    states |= {vital.state for vital in audit.vitals}
    legend = {ODD: "* has a finding", UNVERIFIED: "? is not verified"}
    marks = [text for state, text in legend.items() if state in states]
    observed = audit.observed
    parts = [
        (f"{observed.server}: {_count(len(observed.nodes), 'node')}" if observed.server else ""),
        _vitals(audit),
        *map(_matrix, matrices),
        listing(marks),
        _checks(audit),
        (webhooks(audit.webhooks) if audit.webhooks else ""),
    ]
    return "".join(f"{part}\n\n" for part in parts if part).removesuffix("\n")
