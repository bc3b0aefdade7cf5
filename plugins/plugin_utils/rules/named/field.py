"""A value in a file that a flag names, and the findings that rules make of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ....module_utils.findings import ERROR, WARNING, Finding
from ...kubernetes import catalogue, schemas
from ...kubernetes.version import Minor
from ...model.located import Located
from ..checks import Check
from ..flags import Flags
from ..setting import gate

# A value is shown whole or not at all: a part of a secret could not be recognised and hidden.
_LONGEST_SHOWN = 200


@dataclass(frozen=True)
class Reader:
    """The component that reads a file, as far as it is known."""

    component: str
    flag: str
    minor: Minor
    # None for a file that is judged alone.
    flags: Flags | None = None
    # The texts of the files that this one may name, by the name that it would give them.
    others: Mapping[str, str] = field(default_factory=dict, repr=False)
    # No value of the file may be shown.
    private: bool = False

    @property
    def is_measured(self) -> bool:
        return self.minor in schemas.measured()

    def gate(self, name: str) -> bool | None:
        """A gate's value, or its default for a file that is judged alone. None if that is not known."""
        if self.flags:
            return gate(self.flags.config, self.component, name)
        if self.minor not in catalogue.minors():
            return None
        return catalogue.in_effect(self.minor, self.component, {}).get(name)


@dataclass(frozen=True)
class Field:
    """It may be absent. Rules run only once every value has its type, so they need not check that."""

    source: Located
    reader: Reader

    @property
    def value(self) -> Any:
        return self.source.value

    @property
    def text(self) -> str:
        return str(self.value or "")

    @property
    def is_set(self) -> bool:
        return self.value is not None

    def __str__(self) -> str:
        return self.source.label or "The file"

    def __getitem__(self, name: str) -> "Field":
        value = self.value.get(name) if isinstance(self.value, dict) else None
        return Field(Located(value, (*self.source.path, name), self.source.positions), self.reader)

    def __iter__(self) -> Iterator["Field"]:
        elements = self.source.elements() if isinstance(self.value, list) else []
        return (Field(element, self.reader) for element in elements)

    def each(self, name: str) -> list["Field"]:
        """That field of every element of this list."""
        return [element[name] for element in self]

    @property
    def shown(self) -> str:
        if self.reader.private or len(str(self.value)) > _LONGEST_SHOWN:
            return "this value"
        return repr("" if self.value is None else self.value)

    def refused(
        self, cause: str, fix: str, sure: bool = True, code: str = "value-invalid"
    ) -> Finding:
        """`cause` goes on from the field's name."""
        reader = self.reader
        effect = "would exit" if sure else "may exit"
        message = f"{self} {cause}, so {reader.component} {effect} on its --{reader.flag}."
        return self.source.place.finding(
            ERROR if sure else WARNING, code, reader.flag, message, fix
        )

    def conflict(self, cause: str, fix: str, sure: bool = True) -> Finding:
        return self.refused(cause, fix, sure, "value-conflict")

    def risky(self, cause: str, fix: str) -> Finding:
        return self.source.place.warning("value-risky", self.reader.flag, f"{self} {cause}.", fix)

    def judge(self, check: Check, absent: object = None, sure: bool = True) -> Iterator[Finding]:
        """`absent` is what the component takes for a field that is left out, if it checks that."""
        value = self.value if self.is_set else absent
        for fault in check(value) if value is not None else ():
            if not self.is_set:
                yield self.refused(f"is missing, and must be {fault.wanted}", "add it", sure)
            elif fault.value is None:
                yield self.refused(f"is not {fault.wanted}", fault.fix, sure)
            else:
                yield self.refused(
                    f"has {self.shown}, which is not {fault.wanted}", fault.fix, sure
                )

    def judge_each(self, check: Check) -> Iterator[Finding]:
        """For a list of texts."""
        return (finding for element in self for finding in element.judge(check, ""))

    def required(self, fix: str = "add it") -> Iterator[Finding]:
        if not self.value:
            yield self.refused("is empty" if self.is_set else "is missing", fix)

    def not_null(self, *names: str) -> Iterator[Finding]:
        """For the durations of this mapping that may be left out, but not left empty."""
        for name in names:
            if name in (self.value or ()) and not self[name].is_set:
                yield self[name].refused("has no value", "write a duration such as 30s")

    def needs_gate(self, name: str) -> Iterator[Finding]:
        """Beside a file that is judged alone, the gate may be on."""
        if self.reader.gate(name) is False:
            alone = self.reader.flags is None
            cause = f"needs the gate {name}, which is off{' by default' if alone else ''}"
            yield self.conflict(cause, f"turn {name} on, or take this out", sure=not alone)


def unique(
    fields: Iterable[Field], key: Callable[[Field], object] = lambda one: one.text
) -> Iterator[Finding]:
    """Empty values are left to the rule that requires them."""
    seen: dict[object, Field] = {}
    for one in fields:
        if key(one) and (first := seen.setdefault(key(one), one)) is not one:
            yield one.conflict(f"repeats {first}", "keep one of the two")
