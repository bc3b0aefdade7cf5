"""Gates that differ between nodes or between components."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.observed import Instance
from ..cluster import process
from ..model.config import COMPONENTS
from ..model.located import listing
from ..rules.gates import word
from .spots import PlacedFinding, at


def of_interest(instances: Sequence[Instance], also: Iterable[str]) -> list[str]:
    """The gates that anyone names, that are not at their default, or that differ between
    instances of one kind. A static pod's description can be older than its process."""
    names = set(also)
    seen = defaultdict[object, dict[int, Mapping[str, bool]]](dict)
    for instance in instances:
        names.update(process.named_gates(instance))
        alike = seen[instance.component, process.minor(instance)]
        if id(instance.gates) not in alike:
            names.update(process.gates_off_default(instance))
        alike[id(instance.gates)] = instance.gates
    for alike in seen.values():
        pairs = {pair for gates in alike.values() for pair in gates.items()}
        names.update(name for name, on in pairs if (name, not on) in pairs)
    return sorted(names)


def _usual(votes: Counter[bool], tie: bool) -> bool:
    return tie if votes[True] == votes[False] else votes[True] > votes[False]


def _between_nodes(name: str, peers: Sequence[Instance], usual: bool) -> Iterator[PlacedFinding]:
    others = [peer.node for peer in peers if peer.gates[name] == usual]
    for odd in (peer for peer in peers if peer.gates[name] != usual):
        message = (
            f"{odd.component} runs with {name} {word(not usual)}, "
            f"but with {word(usual)} on {listing(others, 4)}."
        )
        fix = f"make it {word(usual)} here too, and restart {odd.component}"
        yield at([odd], name, Finding("gate-conflict", ERROR, name, message, fix, host=odd.node))


def _between_components(
    name: str, groups: Mapping[str, Sequence[Instance]]
) -> Iterator[PlacedFinding]:
    """Each group is a component's instances with its usual value."""
    value = {component: peers[0].gates[name] for component, peers in groups.items()}
    if len(set(value.values())) < 2:
        return
    chosen = {value[c] for c, peers in groups.items() if name in process.named_gates(peers[0])}
    usual = _usual(Counter(value.values()), tie=True not in chosen)
    odd = [instance for c, peers in groups.items() if value[c] != usual for instance in peers]
    nodes = list(dict.fromkeys(instance.node for instance in odd))
    where = f" on {listing(nodes, 4)}" if len(nodes) > 1 else ""
    message = (
        f"{name} is {word(not usual)} in {listing(c for c in value if value[c] != usual)}"
        f"{where}, "
        f"but {word(usual)} in {listing(c for c in value if value[c] == usual)}."
    )
    code, severity = ("gate-conflict", ERROR) if len(chosen) > 1 else ("gate-gap", WARNING)
    fix = f"give it one value in all components, or accept {code}:{name} if the split is meant"
    host = nodes[0] if len(nodes) == 1 else None
    yield at(odd, name, Finding(code, severity, name, message, fix, host=host or None))


def check(
    name: str, instances: Sequence[Instance], kept: Mapping[str, Mapping[str, bool]]
) -> Iterator[PlacedFinding]:
    """`kept` has each component's gates in the ConfigMaps, which settle a tie between nodes."""
    groups = {}
    for component in COMPONENTS:
        if peers := [i for i in instances if i.component == component and name in i.gates]:
            tie = process.expected_gates(peers[0], kept.get(component, {})).get(name, False)
            usual = _usual(Counter(peer.gates[name] for peer in peers), tie)
            yield from _between_nodes(name, peers, usual)
            groups[component] = [peer for peer in peers if peer.gates[name] == usual]
    yield from _between_components(name, groups)
