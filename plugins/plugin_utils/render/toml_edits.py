"""Editing a user's TOML, with a note in it of what was set, so that a dropped setting can be taken back."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from ...module_utils.findings import Refusal
from ..model.config import dig, plant
from ..model.located import Path

# A value of None takes the key out, with the tables that this leaves empty.
Edits = Mapping[Path, Any]
_NOTE = "# Lockstep has set these, and puts the values back when they leave the inventory: "
_NOTED = re.compile(rf"(?m)^{re.escape(_NOTE)}(.*)\n?")


def _drop(table: Any, path: Path) -> None:
    if len(path) > 1 and isinstance(table.get(path[0]), Mapping):
        _drop(table[path[0]], path[1:])
    if path[0] in table and (len(path) == 1 or not table[path[0]]):
        del table[path[0]]


def apply(config: dict[str, Any], edits: Edits) -> dict[str, Any]:
    for path, value in edits.items():
        if value is None:
            _drop(config, path)
        else:
            plant(config, path, value)
    return config


def rewrite(text: str, edits: Edits) -> str:
    """Keeps the file's comments and order where it can, and always all of its other values."""
    try:
        import tomlkit
    except ImportError:
        raise Refusal(
            "Editing containerd's file needs tomlkit on the controller.", "pip install tomlkit"
        ) from None

    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    expected = apply(tomllib.loads(text), edits)
    try:
        document: Any = tomlkit.parse(text)
        for path, value in edits.items():
            if value is None:
                _drop(document, path)
                continue
            table = document
            for depth, key in enumerate(path[:-1], start=2):
                if key not in table:
                    table[key] = tomlkit.table(is_super_table=depth < len(path))
                table = table[key]
            table[path[-1]] = value
        if tomllib.loads(edited := str(tomlkit.dumps(document))) == expected:
            return edited
    except (ValueError, TypeError, KeyError, tomlkit.exceptions.TOMLKitError):
        pass
    return str(tomlkit.dumps(expected))


def noted(text: str) -> dict[Path, Any]:
    """What each setting of Lockstep's was before. A note that somebody has damaged counts as none."""
    match = _NOTED.search(text.removeprefix("\ufeff"))
    try:
        return {tuple(path): value for path, value in json.loads(match[1])} if match else {}
    except (ValueError, TypeError):
        return {}


def earlier(config: Mapping[str, Any], known: Edits, paths: list[Path]) -> dict[Path, Any]:
    """A former login is not kept."""
    return {p: None if "auth" in p else known.get(p, dig(config, *p)) for p in sorted(paths)}


def with_note(text: str, values: Edits) -> str:
    if noted(text) == values:
        return text
    note = f"{_NOTE}{json.dumps(list(values.items()), default=str)}\n" if values else ""
    return note + _NOTED.sub("", text.removeprefix("\ufeff"))
