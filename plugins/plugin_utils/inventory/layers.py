"""`NAME` and each `NAME__anything` become one value. Lists are joined, and mappings deep-merged."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.findings import Finding
from ..model.config import same
from ..model.located import Located

# Of the items of these lists, those with the same key must be the same.
_KEYS: Mapping[str, Callable[[Any], object]] = {
    "node_taints": lambda taint: (taint.key, taint.effect),
    "node_address": lambda address: ":" in address,
    "encryption_keys": lambda key: key.name,
    "network_charts": lambda chart: chart.name,
}


@dataclass(frozen=True)
class Layered(Located):
    """A merged value, in which each entry keeps the name, file and line of its own layer."""

    layers: tuple[Located, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, value: Any, layers: Sequence[Located]) -> "Layered":
        return cls(value, layers[0].path, layers[0].positions, tuple(layers))

    def holding(self, value: Any) -> Located:
        return Layered.of(value, self.layers)

    def child(self, key: Any) -> Located:
        if layers := _children(self.layers, key):
            return Layered.of(self.value[key], layers)
        return super().child(key)


def _children(layers: Sequence[Located], key: Any) -> list[Located]:
    """What the layers that set `key` have there. Parsed gates and flags carry their own place."""
    found = (
        layer.child(key)
        for layer in layers
        if isinstance(layer.value, dict) and layer.value.get(key) is not None
    )
    return [child.value if isinstance(child.value, Located) else child for child in found]


def _conflict(one: Located, other: Located, subject: object) -> Finding:
    ours, theirs = (json.dumps(side.value, default=repr) for side in (other, one))
    message = f"{other.place} is {ours}, but {one.place} is {theirs}."
    fix = "keep one of the two: a layer adds to the others, and cannot override them"
    return other.place.error("variable-conflict", str(subject), message, fix)


def _merge_mappings(layers: Sequence[Located], out: list[Finding]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for layer in layers:
        merged |= {key: value for key, value in layer.value.items() if merged.get(key) is None}
    for key in merged:
        children = _children(layers, key)
        if len(children) < 2:
            continue
        if all(isinstance(child.value, dict) for child in children):
            merged[key] = _merge_mappings(children, out)
        else:
            first, *others = children
            out += (_conflict(first, o, key) for o in others if not same(first.value, o.value))
    return merged


def _clashing_items(layers: Sequence[Located], key: Callable[[Any], object]) -> Iterator[Finding]:
    earlier: dict[object, Located] = {}
    for layer in layers:
        for item in layer.value:
            if (other := earlier.get(key(item))) and item not in other.value:
                yield _conflict(other, layer, layer.label)
        earlier = {key(item): layer for item in layer.value} | earlier


def merge(name: str, layers: Sequence[Located], out: list[Finding]) -> Located:
    """`layers` have the parsed values of one variable, in the order of their names."""
    if len(layers) == 1:
        return layers[0]
    if isinstance(layers[0].value, dict):
        return Layered.of(_merge_mappings(layers, out), layers)
    if name in _KEYS:
        out += _clashing_items(layers, _KEYS[name])
    return Layered.of(tuple(dict.fromkeys(item for one in layers for item in one.value)), layers)


def origin(source: Located) -> str:
    """Where a value comes from, in words."""
    places = [layer.place for layer in (source.layers if isinstance(source, Layered) else [source])]
    files = (f"{place.file}:{place.line}" if place.line else place.file for place in places)
    return " with ".join(file or "its default or the command line" for file in files)
