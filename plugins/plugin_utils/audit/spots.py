"""A finding, with the cells of the matrix that it is about."""

from collections.abc import Iterable
from typing import NamedTuple

from ...module_utils.findings import Finding
from ...module_utils.observe.observed import Instance

# The column of what only a host shows, beside the five components.
HOST = "host"
VERSION = "version"


class PlacedFinding(NamedTuple):
    finding: Finding
    # Node, component and row.
    cells: tuple[tuple[str, str, str], ...] = ()


def at(instances: Iterable[Instance], row: str, finding: Finding) -> PlacedFinding:
    return PlacedFinding(finding, tuple((i.node, i.component, row) for i in instances))
