"""A wanted sysctl: read from a module's options, and combined with another for the same key."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..findings import Refusal
from . import keys, knowledge

# YAML makes booleans of on and off, and this key wants the words.
_WORD_KEYS = ("kernel.printk_devkmsg",)


class Wanted(NamedTuple):
    key: str
    value: str
    minimum: bool = False

    def __str__(self) -> str:
        return f"at least {self.value}" if self.minimum else self.value

    def met_by(self, value: str | None) -> bool:
        return knowledge.satisfies(value, self.value, self.minimum)


def as_text(key: str, value: object) -> str | None:
    """A value from YAML as the one line that is written, if it can be one."""
    if isinstance(value, bool):
        return (("off", "on") if key in _WORD_KEYS else "01")[value]
    if isinstance(value, list) and value and all(type(item) is int for item in value):
        return " ".join(map(str, value))
    if isinstance(value, (int, str)) and len(text := str(value).replace("\t", " ").strip()) < 4000:
        return text if text.isprintable() else None
    return None


def _read(name: str, setting: object) -> Wanted:
    key = keys.normalise(name)
    minimum = isinstance(setting, dict)
    text = as_text(key, setting.get("min") if isinstance(setting, dict) else setting)
    if not keys.is_key(key) or text is None:
        raise Refusal(
            f"{name!r} is not a sysctl with one line of text as its value.",
            "write it as in `vm.max_map_count: 262144`, or with {min: 262144}",
        )
    about = knowledge.about(key)
    (numbers, whole) = knowledge.numbers(text)
    is_text = about and about.default is None
    return Wanted(key, knowledge.joined(numbers) if whole and not is_text else text, minimum)


def in_order(sysctls: Iterable[Wanted]) -> list[Wanted]:
    """Keys that reset others come before those."""
    return sorted(sysctls, key=lambda wanted: knowledge.write_order(wanted.key))


def read_wanted(given: Mapping[str, object]) -> list[Wanted]:
    """In the order of writing, and with numbers as the kernel prints them."""
    return in_order(_read(str(name), setting) for name, setting in given.items())


def _numbers(text: str) -> list[int] | None:
    found, whole = knowledge.numbers(text)
    return found if found and whole else None


def combine(one: Wanted, other: Wanted) -> Wanted | None:
    """The setting that satisfies both, if there is one."""
    if one.minimum and not other.minimum:
        one, other = other, one
    ours = _numbers(one.value)
    theirs = _numbers(other.value)
    if ours is None or theirs is None or len(ours) != len(theirs):
        return one if one == other else None
    if not other.minimum:
        return one if ours == theirs else None
    highest = list(map(max, ours, theirs))
    if highest == ours:
        return one
    return Wanted(one.key, knowledge.joined(highest), True) if one.minimum else None
