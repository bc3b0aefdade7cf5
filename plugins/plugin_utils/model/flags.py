"""Reading feature gates and flags in the forms that people write them."""

import re
from collections.abc import Iterator

from ...module_utils.findings import Finding
from .config import ARGS, ARGS_FIELDS, COMPONENTS, GATES, GATES_FIELDS, Config
from .content import Content
from .located import Located, Path, describe

# Go's strconv.ParseBool, which is how the components read a gate in a flag.
GO_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_WORDS = {"yes": True, "on": True, "no": False, "off": False, **GO_BOOLEANS}
# The first issuer signs, and kubeadm before 1.35 sorts a flag's values. The API server reads _ as -,
# so the others get a name that sorts later.
ISSUER = "service-account-issuer"
OTHER_ISSUER = "service-account_issuer"
_FLAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def as_boolean(value: object) -> bool | None:
    """A boolean as YAML, an INI inventory or `-e` delivers it. The text "false" is false."""
    return _WORDS.get(str(value).strip().lower()) if isinstance(value, int | str) else None


def _entries(source: Located) -> Iterator[tuple[str, Located]]:
    if isinstance(source.value, dict):
        yield from ((str(name).strip(), child) for name, child in source.items())
    elif isinstance(source.value, list):
        for element in source.elements():
            yield from _entries(element)
    elif source.value is not None:
        for entry in filter(None, map(str.strip, str(source.value).split(","))):
            name, equals, value = entry.partition("=")
            if not equals:
                name = re.split(r"(?<!^kube):|\s", entry)[0]
                value = entry
            yield name.strip().removeprefix("kube:"), source.holding(value.strip())


def read_gates(
    source: Located, out: list[Finding], nullable: bool = False, strict: bool = False
) -> dict[str, Located]:
    """Gates from a mapping, a list of `A=true` or one `A=true,B=false` text.

    `strict` is for a flag that goes to a component as it is, where `yes` is no boolean.
    """
    gates: dict[str, Located] = {}
    for name, entry in _entries(source):
        value = GO_BOOLEANS.get(entry.value) if strict else as_boolean(entry.value)
        if value is None and not (nullable and entry.value is None):
            message = f"{name} needs true or false, but {entry.label} has {describe(entry.value)}."
            bare = name.strip("\"'")
            form = f"{bare}: true" if isinstance(source.value, dict) else f"{bare}=true"
            out.append(entry.place.error("gate-value", name, message, f"write {form}, or false"))
        elif name in gates and gates[name].value != value:
            message = f"{source.label} has {name} both on and off."
            out.append(entry.place.error("gate-conflict", name, message, "keep one of the two"))
        else:
            gates[name] = entry.holding(value)
    return gates


def invalid(source: Located, wanted: str, fix: str) -> Finding:
    message = f"{source.label} must be {wanted}, but is {describe(source.value)}."
    return source.place.error("variable-invalid", "".join(map(str, source.path[:1])), message, fix)


def _flag_text(flag: str, source: Located, out: list[Finding]) -> list[str | Content]:
    value = source.value
    if isinstance(value, Content):
        return [value]
    if isinstance(value, float) and "version" in flag:
        out.append(
            invalid(source, "text", 'quote it: YAML reads 1.30 as the number 1.3, "1.30" not')
        )
    elif isinstance(value, str | int | float):
        return [str(value).lower() if isinstance(value, bool) else str(value)]
    else:
        out.append(invalid(source, "text, a number or a boolean", 'give a value, or "" for none'))
    return []


def read_flags(source: Located, out: list[Finding], as_written: bool = False) -> dict[str, Located]:
    """Each flag's list of values, from a mapping or from a list of name and value."""
    pairs: list[tuple[str, Located]] = []
    if isinstance(source.value, dict):
        pairs = [(str(name), child) for name, child in source.items()]
    elif isinstance(source.value, list) and all(
        isinstance(item, dict) and "name" in item for item in source.value
    ):
        pairs = [
            (
                str(item.value["name"]),
                item.child("value") if "value" in item.value else item.holding(""),
            )
            for item in source.elements()
            if item.value["name"] is not None
        ]
    elif source.value is not None:
        out.append(invalid(source, "a mapping of flags", "write one `flag: value` a line"))
    flags: dict[str, Located] = {}
    for name, entry in pairs:
        flag = name if as_written else name.removeprefix("--")
        flag = ISSUER if flag == OTHER_ISSUER else flag
        if not _FLAG.fullmatch(flag):
            message = f"{name!r} in {source.label} is not the name of a flag."
            fix = "write `flag: value`, with no leading dashes, spaces or = in the name"
            out.append(entry.place.error("variable-invalid", name, message, fix))
            continue
        repeats = entry.elements() if isinstance(entry.value, list) else [entry]
        if values := [text for repeat in repeats for text in _flag_text(flag, repeat, out)]:
            earlier = flags.get(flag, entry.holding([]))
            flags[flag] = earlier.holding([*earlier.value, *values])
    return flags


def put_gates(config: Config, component: str, gates: dict[str, Located]) -> list[Finding]:
    return [f for name, gate in gates.items() for f in config.put((GATES, component, name), gate)]


def put_flags(config: Config, component: str, flags: dict[str, Located]) -> list[Finding]:
    """Add flags. `feature-gates` joins the component's gates, so that only one is ever written."""
    out: list[Finding] = []
    for flag, values in flags.items():
        if flag == "feature-gates" and component in COMPONENTS:
            gates = read_gates(values.holding(",".join(values.value)), out, strict=config.from_file)
            out += put_gates(config, component, gates)
        else:
            out += config.put((ARGS, component, flag), values)
    return out


def put_document(config: Config, path: Path, source: Located) -> list[Finding]:
    """Merge upstream fields, and lift the flags and gates among them into their sections."""
    out: list[Finding] = []
    if path in ARGS_FIELDS:
        out += put_flags(config, ARGS_FIELDS[path], read_flags(source, out, config.from_file))
    elif path in GATES_FIELDS:
        out += put_gates(config, GATES_FIELDS[path], read_gates(source, out))
    elif not any(field[: len(path)] == path for field in (*ARGS_FIELDS, *GATES_FIELDS)):
        out += config.put(path, source)
    elif isinstance(source.value, dict):
        config.places.setdefault(path, source.place)
        for key, child in source.items():
            out += put_document(config, (*path, key), child)
    elif source.value is not None:
        out.append(invalid(source, "a mapping", "write its fields below it, indented"))
    return out
