"""What a run changes, setting by setting, for programs to read."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from ..files import Tree
from . import keeper, live, statements, swap
from .boot.prediction import live_value
from .modules import Modules
from .statements import Statement


class Difference(NamedTuple):
    setting: str
    before: str | None
    after: str | None


def _stored(tree: Tree) -> dict[str, str]:
    kept = statements.in_script(tree)
    found = {sysctl.key: str(sysctl) for sysctl in kept.sysctls}
    found.update({f"module {name}": "loaded" for name in kept.modules})
    if kept.swap == "disabled":
        found["swap"] = "off"
    if seconds := keeper.seconds(tree):
        found["keeper"] = f"every {seconds} s"
    return found


def _live(tree: Tree, applied: Statement) -> Iterator[Difference]:
    modules = Modules(tree)
    for name in applied.modules:
        if not modules.present(name):
            yield Difference(f"module {name}", None, "loaded")
    for sysctl in applied.sysctls:
        if (value := live.target(tree, sysctl)) is not None:
            yield Difference(sysctl.key, live_value(tree, sysctl.key), value)
    if applied.swap == "disabled" and (devices := swap.active_swap(tree)):
        yield Difference("swap", ", ".join(devices), "off")


def _fingerprint(tree: Tree, path: str) -> str | None:
    """Never the text, which may be another owner's and hold a secret."""
    if target := tree.link(path):
        return f"link to {target}"
    if (text := tree.read(path)) is None:
        return None
    return f"sha256:{hashlib.sha256(text.encode('utf-8', 'surrogateescape')).hexdigest()[:12]}"


def find(staged: Tree, applied: Statement) -> list[Difference]:
    """Where a running value changes, `before` is that; else it is what Lockstep had stored."""
    current = Tree(staged.root)
    old = _stored(current)
    new = _stored(staged)
    found = {
        setting: Difference(setting, old.get(setting), new.get(setting))
        for setting in {**old, **new}
        if old.get(setting) != new.get(setting)
    }
    if staged.live:
        found.update({change.setting: change for change in _live(staged, applied)})
    files = [
        Difference(path, _fingerprint(current, path), _fingerprint(staged, path))
        for path in staged.changed
    ]
    return [*found.values(), *files]
