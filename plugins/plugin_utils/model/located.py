"""A user's value together with where it was written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding

Path = tuple[Any, ...]
Position = tuple[str | None, int | None]


class Place(NamedTuple):
    """A setting's name as its author knows it, and its file and line if there is one."""

    label: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        at = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{self.label} ({at})" if self.file else self.label

    def finding(self, severity: str, code: str, subject: str, message: str, fix: str) -> Finding:
        return Finding(code, severity, subject, message, fix, self.file, self.line)

    def error(self, code: str, subject: str, message: str, fix: str) -> Finding:
        return self.finding(ERROR, code, subject, message, fix)

    def warning(self, code: str, subject: str, message: str, fix: str) -> Finding:
        return self.finding(WARNING, code, subject, message, fix)

    def note(self, code: str, subject: str, message: str, fix: str = "") -> Finding:
        return self.finding(NOTE, code, subject, message, fix)


@dataclass(frozen=True)
class Located:
    """Plain data: mappings, lists and scalars. Two are equal if their values are."""

    value: Any
    path: Path = field(default=(), compare=False)
    positions: Mapping[Path, Position] = field(default_factory=dict, compare=False, repr=False)

    @property
    def label(self) -> str:
        parts = (f"[{part}]" if type(part) is int else f".{part}" for part in self.path)
        return "".join(parts).lstrip(".")

    @property
    def place(self) -> Place:
        for length in range(len(self.path), -1, -1):
            if position := self.positions.get(self.path[:length]):
                return Place(self.label, *position)
        return Place(self.label)

    def holding(self, value: Any) -> "Located":
        """Another value at the same place: what this one was read as."""
        return Located(value, self.path, self.positions)

    def child(self, key: Any) -> "Located":
        return Located(self.value[key], (*self.path, key), self.positions)

    def items(self) -> Iterator[tuple[Any, "Located"]]:
        return ((key, self.child(key)) for key in self.value)

    def elements(self) -> list["Located"]:
        return [self.child(index) for index in range(len(self.value))]


def describe(value: object) -> str:
    """What YAML made of a value, in words for a message."""
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    if isinstance(value, int | float):
        return f"the number {value}"
    if isinstance(value, str):
        return f"the text {value!r}" if len(value) <= 80 else f"a text of {len(value)} characters"
    return "empty" if value is None else "a mapping" if isinstance(value, dict) else "a list"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely means: a typing slip, or its words in another order."""
    import difflib
    import re

    def words(text: str) -> list[str]:
        return sorted(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+", text))

    name = name[:100]
    by_lower = {candidate.lower(): candidate for candidate in known}
    wanted = words(name)
    for candidate in by_lower.values():
        if words(candidate) == wanted:
            return candidate
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6)
    return by_lower[close[0]] if close else None


def listing(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`; a long list ends in a count."""
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
