"""Values from Ansible or from a caller become plain data of a bounded size."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any

from ..model.located import Path

MOST_VALUES = 100_000
DEEPEST = 100


def walk(value: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Each value with its path and its key. Aliases can make a small file endless."""
    pending = [(path, None, value)]
    for _ in range(MOST_VALUES):
        if not pending:
            return
        yield (step := pending.pop())
        path, _, value = step
        if len(path) > DEEPEST:
            break
        if isinstance(value, Mapping):
            pending += [((*path, plain(key)), key, child) for key, child in value.items()]
        elif isinstance(value, list | tuple):
            pending += [((*path, index), None, child) for index, child in enumerate(value)]
    raise ValueError(f"it has more than {MOST_VALUES:,} values or {DEEPEST} levels")


def plain(value: Any) -> Any:
    """Built-in types only. Plain text carries no mark that would let Ansible template it again."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(child) for child in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return "".join(str(value))
