"""Who wants which kernel settings on a host. Each owner's are stored apart, and all are added up."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from ..files import MARK, File, Tree
from ..findings import ERROR, Finding, Refusal
from . import keys, knowledge, script
from .boot.events import LOAD, SET
from .wanted import Wanted, combine, in_order, read_wanted

PATH = "/etc/lockstep/kernel.json"
FORMAT = 1
KEEP_SECONDS = 30
INVENTORY = "inventory"
KERNEL = "kernel"
SYSCTL = "sysctl"
# Settings that were found in the script, with no record of who stated them.
UNKNOWN = "unknown"
_NODE_RECORD = "/var/lib/lockstep/node.json"
_SWAP = ("disabled", "keep", "unmanaged")
# Each owner in a sentence, and how a setting is taken from it.
_OWNERS = {
    INVENTORY: ("the inventory", "drop it from the inventory and run the kernel playbook"),
    KERNEL: ("a `kernel` task", "run the `kernel` task without it"),
    SYSCTL: ("a `sysctl` task", "run the `sysctl` task with `state: absent`"),
    UNKNOWN: ("an earlier run", "run the kernel playbook"),
}


class Statement(NamedTuple):
    sysctls: Sequence[Wanted] = ()
    modules: Sequence[str] = ()
    swap: str = "unmanaged"

    @property
    def empty(self) -> bool:
        return not (self.sysctls or self.modules) and self.swap == "unmanaged"

    @property
    def subjects(self) -> list[str]:
        """The names that findings about these settings have."""
        names = [*(sysctl.key for sysctl in self.sysctls), *self.modules]
        return [*names, "swap"] if self.swap == "disabled" else names

    def without(self, other: Statement) -> Statement:
        """What is left once all that `other` names is taken out."""
        named = {sysctl.key for sysctl in other.sysctls}
        return Statement(
            [sysctl for sysctl in self.sysctls if sysctl.key not in named],
            [module for module in self.modules if module not in other.modules],
            self.swap if other.swap == "unmanaged" else "unmanaged",
        )

    def as_json(self) -> dict[str, object]:
        sysctls = {s.key: {"min": s.value} if s.minimum else s.value for s in self.sysctls}
        return {"sysctls": sysctls, "modules": list(self.modules), "swap": self.swap}


def read_statement(given: Mapping[str, Any]) -> Statement:
    """From a module's options, or from the record."""
    modules = list(dict.fromkeys(map(keys.module_name, given["modules"])))
    if not all(map(keys.is_module, modules)) or given["swap"] not in _SWAP:
        raise Refusal("A module's name or the state of swap is not valid.", "correct it")
    return Statement(read_wanted(given["sysctls"]), modules, given["swap"])


def describe(owner: str) -> tuple[str, str]:
    task = f"`kernel` task with `owner: {owner}`"
    return _OWNERS.get(owner, (f"a {task}", f"run the {task} without it"))


def _excludes(one: Wanted, other: Wanted) -> bool:
    if knowledge.canonical(one.key) == knowledge.canonical(other.key):
        return combine(one, other._replace(key=one.key)) is None
    return knowledge.partner(one.key) == other.key and "0" not in (one.value, other.value)


def _disagreements(one: Statement, other: Statement) -> Iterator[tuple[str, str, str]]:
    """The subject, and what each side says."""
    for ours in one.sysctls:
        for theirs in other.sysctls:
            if _excludes(ours, theirs):
                yield ours.key, f"{ours.key} must be {ours}", f"{theirs.key} must be {theirs}"
    if {one.swap, other.swap} == {"disabled", "keep"}:
        yield "swap", f"Swap is `{one.swap}`", f"it is `{other.swap}`"


class Record(NamedTuple):
    owners: Mapping[str, Statement]
    keep_seconds: int = KEEP_SECONDS

    def of(self, owner: str) -> Statement:
        return self.owners.get(owner, Statement())

    def stating(self, owner: str, statement: Statement) -> Record:
        """With one owner's settings replaced. It takes over those of no known owner that it names."""
        rest = Statement() if owner == INVENTORY else self.of(UNKNOWN).without(statement)
        return self._replace(owners={**self.owners, UNKNOWN: rest, owner: statement})

    def dropping(self, key: str, *owners: str) -> Record:
        gone = Statement([Wanted(key, "")])
        left = {owner: self.of(owner).without(gone) for owner in owners}
        return self._replace(owners={**self.owners, **left})

    def clashes(self) -> Iterator[Finding]:
        for one, other in combinations(sorted(self.owners), 2):
            (first, way) = describe(one)
            (second, other_way) = describe(other)
            for subject, ours, theirs in _disagreements(self.of(one), self.of(other)):
                message = f"{ours} by {first}, but {theirs} by {second}."
                fix = f"keep one of the two: {way}, or {other_way}"
                yield Finding("variable-conflict", ERROR, subject, message, fix, PATH)

    def total(self) -> Statement:
        """What the host keeps. It does not depend on the order of the calls."""
        statements = [self.of(owner) for owner in sorted(self.owners)]
        merged: dict[str, Wanted] = {}
        for sysctl in (sysctl for statement in statements for sysctl in statement.sysctls):
            earlier = merged.setdefault(sysctl.key, sysctl)
            merged[sysctl.key] = combine(earlier, sysctl) or earlier
        modules = dict.fromkeys(name for statement in statements for name in statement.modules)
        swap = min((s.swap for s in statements), key=_SWAP.index, default="unmanaged")
        return Statement(in_order(merged.values()), list(modules), swap)

    def stage(self, tree: Tree) -> None:
        owners = {name: s.as_json() for name, s in sorted(self.owners.items()) if not s.empty}
        data = {
            "about": MARK,
            "format": FORMAT,
            "keep_seconds": self.keep_seconds,
            "owners": owners,
        }
        tree.stage(PATH, File(json.dumps(data, indent=1) + "\n") if owners else None)


def in_script(tree: Tree) -> Statement:
    """What the host's script really sets."""
    events = list(script.events(tree))
    return Statement(
        [Wanted(e.name, e.value or "", bool(e.bound)) for e in events if e.kind == SET],
        [event.name for event in events if event.kind == LOAD],
        "disabled" if script.turns_swap_off(tree) else "unmanaged",
    )


def load(tree: Tree) -> Record:
    if (text := tree.read(PATH)) is None:
        return Record({INVENTORY if tree.exists(_NODE_RECORD) else UNKNOWN: in_script(tree)})
    try:
        data = json.loads(text)
        if data["format"] == FORMAT:
            owners = {name: read_statement(given) for name, given in data["owners"].items()}
            return Record(owners, int(data["keep_seconds"]))
    except (ValueError, LookupError, TypeError, AttributeError, Refusal):
        raise Refusal(
            f"{PATH} is damaged, so it is not known who stated which kernel setting.",
            f"restore it, or delete it: the settings are then taken from {script.PATH}",
        ) from None
    raise Refusal(f"{PATH} has format {data['format']}.", "use the newer Lockstep that wrote it")
