"""Rules for the CEL expressions in the authentication and authorization configurations."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import cel
from ...model.located import listing
from .field import Field, unique

# The fields of each variable that has a fixed type.
_FIELDS = {
    "user": ("username", "uid", "groups", "extra"),
    "request": ("user", "uid", "groups", "extra", "resourceAttributes", "nonResourceAttributes"),
}


def judge(expression: Field, variable: str, result: str = "") -> Iterator[Finding]:
    """An empty one is left to the rule that requires it."""
    if not expression.value:
        return
    if fault := cel.fault(expression.text, variable, result):
        detail = "" if expression.reader.private else f": {fault}"
        yield expression.refused(f"is not valid CEL{detail}", f"write an expression of {variable}")
    elif (known := _FIELDS.get(variable)) and cel.fields_of(expression.text, variable) - set(known):
        cause = f"reads a field that {variable} does not have"
        fix = f"{variable} has {listing(known)}"
        yield expression.refused(cause, fix, expression.reader.is_measured)


def conditions(entries: Field, variable: str) -> Iterator[Finding]:
    """For a list of which each entry has an expression that must be true."""
    for expression in entries.each("expression"):
        yield from expression.required()
        yield from judge(expression, variable, cel.BOOLEAN)
    yield from unique(entries.each("expression"))
