"""A value in a `Config`, the findings that rules make of it, and what is known of its version."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.findings import Finding
from ..kubernetes import catalogue, schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import ARGS, CLUSTER, GATES, INIT, JOIN, Config
from ..model.located import Path
from .checks import Check, Fault

LATER: Minor = (1, 999)
# A value is shown whole or not at all: a part of a secret could not be recognised and hidden.
_LONGEST_SHOWN = 300


class Setting(NamedTuple):
    config: Config
    path: Path
    value: Any

    @property
    def name(self) -> str:
        return next(str(part) for part in reversed(self.path) if not isinstance(part, int))

    def __str__(self) -> str:
        if self.path[0] == ARGS:
            return f"{self.path[1]}'s --{self.path[2]}"
        return ".".join(str(part) for part in self.path[1:] if not isinstance(part, int))

    def invalid(self, fault: Fault, effect: str, sure: bool = True) -> Finding:
        shown = repr(fault.value) if len(str(fault.value)) <= _LONGEST_SHOWN else "a long text"
        has = "is not" if fault.value is None else f"has {shown}, which is not"
        subject = str(fault.value) if fault.is_subject and shown == repr(fault.value) else self.name
        place = self.config.place(*self.path)
        message = f"{self} {has} {fault.wanted}: {effect}."
        if sure:
            return place.error("value-invalid", subject, message, fault.fix)
        return place.warning("value-risky", subject, message, fault.fix)

    def judge(self, check: Check, effect: str, sure: bool = True) -> Iterator[Finding]:
        return (self.invalid(fault, effect, sure) for fault in check(self.value))

    def conflict(self, message: str, fix: str, subject: str = "") -> Finding:
        return self.config.place(*self.path).error(
            "value-conflict", subject or self.name, message, fix
        )

    def lacks(self, message: str, fix: str, subject: str = "") -> Finding:
        """A conflict with what is absent, which one of kubeadm's patches might supply."""
        if not patched(self.config):
            return self.conflict(message, fix, subject)
        place = self.config.place(*self.path)
        message = f"{message} A patch may mend that."
        return place.warning("value-conflict", subject or self.name, message, fix)

    def risky(self, message: str, fix: str, subject: str = "") -> Finding:
        return self.config.place(*self.path).warning(
            "value-risky", subject or self.name, message, fix
        )


def patched(config: Config) -> bool:
    return any(config.get(section, "patches") for section in (INIT, JOIN))


def _below(config: Config, path: Path, value: Any, rest: list[str]) -> Iterator[Setting]:
    if not rest:
        yield Setting(config, path, value)
    elif rest[0] == "*" and isinstance(value, list):
        for index, element in enumerate(value):
            # Go reads an empty entry of a list as an empty text.
            if element is not None or not config.hidden(*path, index):
                yield from _below(
                    config, (*path, index), "" if element is None else element, rest[1:]
                )
    elif isinstance(value, dict) and value.get(rest[0]) not in (None, ""):
        yield from _below(config, (*path, rest[0]), value[rest[0]], rest[1:])


def settings(config: Config, section: str, pattern: str) -> Iterator[Setting]:
    """The values at a dotted path, where * is each element of a list. An empty field is not set."""
    return _below(config, (section,), config.values.get(section), pattern.split("."))


def judge_fields(
    config: Config, section: str, checks: Mapping[str, Check], effect: str
) -> Iterator[Finding]:
    given = config.values.get(section) or {}
    for pattern, check in checks.items():
        if pattern.partition(".")[0] in given:
            for setting in settings(config, section, pattern):
                yield from setting.judge(check, effect)


def absent(config: Config, *path: Any) -> bool:
    """Not set, and not hidden either."""
    return config.get(*path) in (None, "", [], {}) and not config.hidden(*path)


def span(config: Config) -> tuple[Minor, Minor]:
    """The first and the last minor that the settings may be for. A kubeadm also deploys the minor before it."""
    if config.version:
        return config.version.minor, config.version.minor
    apis = (schemas.KUBEADM_APIS.get(config.apis.get(s, "")) for s in (CLUSTER, INIT, JOIN))
    return max(((1, api[0][1] - 1) for api in apis if api), default=(1, 0)), LATER


def since(config: Config, minor: Minor) -> bool:
    return span(config)[0] >= minor


def candidates(config: Config) -> tuple[Minor, ...]:
    """The minors with data to judge by: the stated one, or else all."""
    minor = config.version.minor if config.version else None
    return (minor,) if minor and minor in schemas.minors() else schemas.minors()


def candidates_in_words(config: Config) -> str:
    first, *others = candidates(config)
    return f"{dotted(first)} to {dotted(others[-1])}" if others else schemas.basis(first)


def gate(config: Config, component: str, name: str) -> bool | None:
    """A gate's value, or None where that is not known."""
    given = config.gates(component)
    if name in given:
        return given[name]
    if component in config.unseen or config.hidden(GATES, component) or not config.version:
        return None
    return catalogue.in_effect(config.version.minor, component, given).get(name)
