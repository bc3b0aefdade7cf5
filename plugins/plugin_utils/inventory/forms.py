"""What each parser takes, as JSON Schema: for editors and for the roles' argument specs.

The parsers decide. A form may let through what its parser refuses, but never the reverse.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Form = dict[str, Any]
_Parser = TypeVar("_Parser", bound=Callable[..., Any])

# What only Ansible can work out may stand for any value.
_LATER = r"\{[{%#]|^\$ANSIBLE_VAULT"


def accepts(form: Form) -> Callable[[_Parser], _Parser]:
    def mark(parser: _Parser) -> _Parser:
        vars(parser)["form"] = form
        return parser

    return mark


def of(parser: Callable[..., Any]) -> Form:
    """An unmarked parser may take anything."""
    return dict(vars(parser).get("form", {}))


def typed(*types: str, text: str = "", **more: Any) -> Form:
    """These types, null, a template, or text that matches the pattern `text`."""
    pattern = rf"{_LATER}|^\s*({text})\s*$" if text else _LATER
    return {"type": [*types, "string", "null"], "pattern": pattern, **more}


def shared(name: str) -> Form:
    """A form that tools/editor_schema.py fills in from the catalogues."""
    return {"$ref": f"#/definitions/{name}"}


def mapping(values: Form, keys: Iterable[str] = ()) -> Form:
    """With `keys`, no others. An empty list passes for an empty mapping."""
    named = dict.fromkeys(keys, values)
    form = typed("object", "array", maxItems=0)
    return (
        form
        | ({"properties": named} if named else {})
        | {"additionalProperties": not named and values}
    )


def listed(item: Form) -> Form:
    """A list, one item alone, or text with commas."""
    return {"anyOf": [{"type": ["array", "string", "null"], "items": item}, item]}


def one_of(*words: str) -> Form:
    return {"anyOf": [{"enum": list(words)}, typed(text="|".join(words))]}


def _any_case(*words: str) -> str:
    return "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in words)


TEXT: Form = {"type": ["string", "null"]}
SCALAR: Form = {"type": ["string", "number", "boolean", "null"]}
FALSE = typed("boolean", "integer", text=f"0|{_any_case('f', 'false', 'no', 'off')}")
FALSE |= {"not": {"const": True}, "minimum": 0, "maximum": 0}
BOOLEAN = typed(
    "boolean",
    "integer",
    text=f"[01]|{_any_case('t', 'true', 'yes', 'on', 'f', 'false', 'no', 'off')}",
    minimum=0,
    maximum=1,
)
FILE = mapping({}, ("src", "content"))
FLAGS = typed(
    "object",
    "array",
    additionalProperties={
        "anyOf": [SCALAR, FILE, {"type": "array", "items": {"anyOf": [SCALAR, FILE]}}]
    },
    items=typed("object", required=["name"]),
)
