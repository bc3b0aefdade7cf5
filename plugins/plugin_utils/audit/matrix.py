"""Settings by node and component. Nodes that are alike share a column, so the odd one stands out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.observe.observed import CONFIGURATION, Instance
from ..cluster import process, values
from ..model.config import COMPONENTS, CONTROL_PLANE, dig
from ..rules.gates import word
from .spots import HOST, VERSION

OK = "ok"
ODD = "odd"
UNVERIFIED = "unverified"
ABSENT = "absent"
LabelsAndTaints = Collection[tuple[str, str, str]]


class Cell(NamedTuple):
    text: str
    state: str = OK


NOTHING = Cell("-", ABSENT)
UNKNOWN = Cell("?", UNVERIFIED)


class Column(NamedTuple):
    component: str
    # How its values are known. Empty if they are not.
    source: str
    cells: tuple[Cell, ...]
    nodes: tuple[str, ...]

    @property
    def state(self) -> str:
        states = {cell.state for cell in self.cells}
        return next((state for state in (ODD, UNVERIFIED) if state in states), OK)


@dataclass(frozen=True)
class Matrix:
    rows: Sequence[str]
    columns: Sequence[Column]

    def by_component(self) -> dict[str, list[Column]]:
        groups = {
            c: [col for col in self.columns if col.component == c] for c in (*COMPONENTS, HOST)
        }
        return {component: columns for component, columns in groups.items() if columns}


def fold(rows: Sequence[str], singles: Iterable[Column]) -> Matrix:
    """The largest sound group comes first, and the odd ones right after it."""
    groups: dict[tuple[str, str, tuple[Cell, ...]], list[str]] = {}
    for single in singles:
        groups.setdefault(single[:3], []).extend(single.nodes)
    columns = [Column(*key, tuple(nodes)) for key, nodes in groups.items()]
    columns.sort(key=lambda column: (column.state != OK, -len(column.nodes)))
    leaders = {column.component: column for column in reversed(columns)}
    columns.sort(
        key=lambda c: (c is not leaders[c.component], (ODD, UNVERIFIED, OK).index(c.state))
    )
    return Matrix(rows, columns)


def _text(instance: Instance, row: str, gates: Mapping[str, bool], is_gate: bool) -> str | None:
    if row == VERSION:
        return instance.version.removeprefix("v") or None
    if is_gate:
        return word(gates[row]) if row in gates else None
    if instance.component in CONTROL_PLANE:
        return " ".join((instance.flags or {}).get(row[2:], ())) or None
    found = dig(instance.settings, *row.split(".", 1))
    return None if found is None else values.shown(found)


def of_components(
    instances: Sequence[Instance], gates: Sequence[str], marks: LabelsAndTaints
) -> Matrix:
    others = {row for _, component, row in marks if component != HOST} - {"", VERSION, *gates}
    rows = [VERSION, *gates, *sorted(others)]

    def column(instance: Instance) -> Column:
        known = process.shown_gates(instance)
        cells = []
        for index, row in enumerate(rows):
            text = _text(instance, row, known, index <= len(gates))
            if (instance.node, instance.component, row) in marks:
                cells.append(Cell(text or "unset", ODD))
            elif instance.source in ("", CONFIGURATION):
                cells.append(Cell(f"{text or ''}?", UNVERIFIED))
            else:
                cells.append(Cell(text) if text else NOTHING)
        return Column(instance.component, instance.source, tuple(cells), (instance.node or "?",))

    return fold(rows, map(column, instances))
