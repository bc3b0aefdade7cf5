"""Comparing a setting as it is written with the form in which a component reports it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..model.config import dig, leaves
from ..model.located import Path

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?)(ns|us|µs|ms|s|m|h)"


def _seconds(value: Any) -> float | None:
    if not (isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", value)):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, value)), 9)


def is_zero(value: Any) -> bool:
    return not value or _seconds(value) == 0 or value == "0"


def holds(written: Any, reported: Any) -> bool:
    """Go leaves out zero values, adds defaults to a list's items, and writes 60s as 1m0s."""
    if reported is None:
        return is_zero(written)
    if isinstance(written, dict) and isinstance(reported, dict):
        return all(holds(value, reported.get(key)) for key, value in written.items())
    if isinstance(written, list) and isinstance(reported, list):
        return len(written) == len(reported) and all(map(holds, written, reported))
    if (seconds := _seconds(written)) is not None:
        return seconds == _seconds(reported)
    return bool(written == reported) or shown(written) == shown(reported)


def shown(value: Any) -> str:
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)


def differences(written: Mapping[str, Any], reported: Any) -> Iterator[tuple[Path, Any, Any]]:
    for path, value in leaves(dict(written)):
        if path and value not in (None, {}):
            found = dig(reported, *path)
            around = dig(reported, *path[:-1])
            # A null that is spelt out stands for the default, which need not be zero.
            null = isinstance(around, dict) and path[-1] in around and found is None
            if not holds(value, found) or (null and value != []):
                yield path, value, found
