"""Names of sysctls and kernel modules."""

from __future__ import annotations

import re

_SWAP_SEPARATORS = str.maketrans("./", "/.")
_KEY = re.compile(r"[a-z][a-z0-9_]*(\.[A-Za-z0-9_@+:-][A-Za-z0-9_@+:/-]*)+")
_MODULE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")


def to_path(key: str) -> str:
    """The path below /proc/sys. If a key's first separator is a dot, its slashes stand for dots."""
    first = re.search(r"[./]", key)
    path = key.translate(_SWAP_SEPARATORS) if first and first.group() == "." else key
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def normalise(key: str) -> str:
    """The dotted spelling, as `sysctl -a` prints it."""
    return to_path(key.strip()).translate(_SWAP_SEPARATORS)


def is_key(key: str) -> bool:
    """Whether a normalised key names one file below /proc/sys: no glob, and no way out."""
    return len(key) < 256 and bool(_KEY.fullmatch(key))


def is_module(name: str) -> bool:
    return len(name) < 64 and bool(_MODULE.fullmatch(name))


def module_name(name: str) -> str:
    """The kernel takes - and _ in a module's name as the same."""
    return name.replace("-", "_")
