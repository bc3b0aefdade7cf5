"""Parsers for variables. Each returns the value, or adds findings and returns what it could read.

They take what YAML, INI files and `-e` really deliver: `off` is a boolean, "false" is text,
1.30 is the number 1.3, and a list may come as one comma-separated text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...module_utils.findings import Finding
from ..codes import all_codes
from ..kubernetes import catalogue
from ..kubernetes.version import Version, dotted, parse_version
from ..model.config import COMPONENTS, CONTROL_PLANE, KUBELET
from ..model.flags import as_boolean, invalid, read_flags, read_gates
from ..model.located import Located, listing, nearest
from ..model.secrets import HIDDEN
from ..rules.network import as_address, split_endpoint
from . import forms
from .forms import accepts

Out = list[Finding]
Parser = Callable[[Located, Out], Any]

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_RECIPIENT = re.compile(
    r"(age1[0-9a-z]{58}|ssh-(?:ed25519|rsa)\s+AAAA\S+)(?: (?!.*\b(?:age1|AAAA)).*)?"
)
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_TAKE_FLAGS = (*CONTROL_PLANE, KUBELET, "etcd")
_SWAP = ("disabled", "keep", "unmanaged")
_QUOTE = "put it in quotes, so that YAML keeps it as text"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def as_json(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value}


def is_node_name(name: str) -> bool:
    """A node's name is also the value of its hostname label, which ends at 63 characters."""
    return len(name) <= 63 and bool(_DNS_NAME.fullmatch(name))


def _is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(
        name and _LABEL_VALUE.fullmatch(name) and (not slash or _DNS_NAME.fullmatch(prefix))
    )


def suggestion(name: str, known: Sequence[str]) -> str:
    guess = nearest(name, known)
    return f"did you mean {guess}?" if guess else f"use one of {listing(known, 12)}"


def matching(test: Callable[[str], object], wanted: str, fix: str) -> Parser:
    """A parser for one line of text that passes `test`."""

    @accepts(forms.TEXT)
    def parse(source: Located, out: Out) -> str | None:
        value = source.value
        if isinstance(value, str) and value.strip().isprintable() and test(value.strip()):
            return value.strip()
        out.append(invalid(source, wanted, _QUOTE if isinstance(value, int | float) else fix))
        return None

    return parse


def elements(source: Located) -> list[Located]:
    """A list's items, or the parts of one comma-separated text."""
    if isinstance(source.value, list):
        return source.elements()
    if isinstance(source.value, str):
        return [source.holding(part.strip()) for part in source.value.split(",") if part.strip()]
    return [source]


def list_of(parser: Parser) -> Parser:
    @accepts(forms.listed(forms.of(parser)))
    def parse(source: Located, out: Out) -> tuple[Any, ...]:
        values = (parser(element, out) for element in elements(source))
        return tuple(dict.fromkeys(value for value in values if value is not None))

    return parse


def entries(source: Located, out: Out, known: Sequence[str] = ()) -> Iterator[tuple[str, Located]]:
    """A mapping's entries; with `known`, any other key is an error."""
    if not isinstance(source.value, dict):
        if source.value not in (None, []):
            out.append(
                invalid(source, "a mapping", "write one `name: value` a line, with no dashes")
            )
        return
    for key, child in source.items():
        if known and key not in known:
            message = f"{source.label} cannot hold {key}."
            out.append(
                child.place.error(
                    "variable-invalid", str(key), message, suggestion(str(key), known)
                )
            )
        else:
            yield str(key), child


@accepts(forms.BOOLEAN)
def boolean(source: Located, out: Out) -> bool | None:
    if (value := as_boolean(source.value)) is None:
        out.append(invalid(source, "true or false", "write true or false"))
    return value


def whole(least: int, most: int, wanted: str = "a whole number") -> Parser:
    @accepts(forms.typed("integer", text="[0-9]+", minimum=least, maximum=most))
    def parse(source: Located, out: Out) -> int | None:
        if (
            re.fullmatch(r"0|[1-9][0-9]{0,8}", str(source.value))
            and least <= int(source.value) <= most
        ):
            return int(source.value)
        out.append(invalid(source, wanted, f"write a whole number from {least} to {most}"))
        return None

    return parse


seconds = whole(1, 999_999, "a number of seconds")


@accepts(forms.TEXT)
def command(source: Located, out: Out) -> str | None:
    """A line for the shell, or a script of several."""
    if isinstance(source.value, str) and source.value.strip() and "\0" not in source.value:
        return source.value.strip()
    out.append(invalid(source, "a shell command", "write it as one text, in quotes"))
    return None


def choice(*choices: str) -> Parser:
    words = " or ".join(choices)
    return accepts(forms.one_of(*choices))(matching(choices.__contains__, words, f"write {words}"))


@accepts({"anyOf": [forms.one_of(*_SWAP), forms.FALSE]})
def swap(source: Located, out: Out) -> str | None:
    """`off` can only mean disabled; `on` could mean either of the other two."""
    if as_boolean(source.value) is False:
        return "disabled"
    if source.value not in _SWAP:
        out.append(invalid(source, "disabled, keep or unmanaged", "write one of these words"))
        return None
    return str(source.value)


@accepts(forms.typed(text=r"v?[0-9]+\.[0-9]+\.[0-9]+\S*"))
def version(source: Located, out: Out) -> Version | None:
    parsed = parse_version(source.value) if isinstance(source.value, str) else None
    oldest = catalogue.minors()[0]
    if parsed is None or parsed.patch is None:
        fix = 'write all three numbers in quotes, such as "1.32.3"'
        if isinstance(source.value, float):
            fix += ": YAML reads a bare 1.30 as the number 1.3"
        out.append(invalid(source, "a full version", fix))
    elif parsed.minor < oldest:
        out.append(invalid(source, f"{dotted(oldest)} or later", "choose a supported version"))
    else:
        return parsed
    return None


def _is_url(text: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(text)
        return (
            parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and " " not in text
        )
    except ValueError:
        return False


def is_endpoint(text: str) -> bool:
    host, port = split_endpoint(text)
    good_port = re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536
    return bool(
        (as_address(host) or _DNS_NAME.fullmatch(host))
        and (good_port or not (port or text.endswith(":")))
    )


@accepts(forms.typed(text="([Hh][Tt][Tt][Pp][Ss]?://.*)?"))
def secret_url(source: Located, out: Out) -> str | None:
    """A URL that may hold a password, so that no message repeats it."""
    value = source.value
    if (
        isinstance(value, str)
        and value.isprintable()
        and (not value or _is_url(value, "http", "https"))
    ):
        return value
    message = f"{source.label} must be an http:// or https:// URL."
    fix = "write it as in http://host.example:3128, with special characters percent-encoded"
    out.append(source.place.error("variable-invalid", str(source.path[0]), message, fix))
    return None


@accepts(forms.TEXT)
def recipient(source: Located, out: Out) -> str | None:
    """A public key, without its comment. No message repeats the value, which may be the private key."""
    if match := _RECIPIENT.fullmatch(str(source.value).strip()):
        return " ".join(match[1].split())
    message = (
        f"{source.label} must be one public key that begins with age1, ssh-ed25519 or ssh-rsa."
    )
    fix = "give what `age-keygen -y KEY_FILE` prints, or the line in an SSH key's .pub file"
    out.append(source.place.error("variable-invalid", str(source.path[0]), message, fix))
    return None


text = matching(bool, "text", "write it on one line")
endpoint = matching(
    is_endpoint, "host or host:port", "leave out https:// and any path; use lower case"
)
cluster_name = matching(
    re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}").fullmatch,
    "a name of letters, digits, dots and dashes",
    "leave out other characters",
)
node_name = matching(
    is_node_name, "a DNS name of at most 63 characters", "use a-z, 0-9, - and . only"
)
folder = matching(lambda path: path.startswith(("/", "~")), "an absolute path", "begin it with /")
fingerprint = matching(
    re.compile(r"sha256:[0-9a-f]{64}").fullmatch,
    "sha256: and 64 hexadecimal digits",
    "copy it from `lockstep import --kubeconfig`",
)
budget = matching(
    re.compile(r"[a-z0-9-]+/[a-z0-9.-]+").fullmatch,
    "a disruption budget, as NAMESPACE/NAME",
    "take both from `kubectl get poddisruptionbudgets --all-namespaces`",
)
no_proxy = matching(
    re.compile(r"[\w.*:/\[\]-]+").fullmatch, "a host, domain or subnet", "give one an item"
)
_address = matching(
    lambda value: (
        (address := as_address(value)) and not (address.is_loopback or address.is_unspecified)
    ),
    "an IP address that other nodes can reach",
    "write the address itself: no name, no /length, no loopback",
)


@accepts(forms.listed(forms.TEXT))
def node_address(source: Located, out: Out) -> tuple[str, ...] | None:
    addresses = [as_address(value) for value in list_of(_address)(source, out)]
    if len({address.version for address in addresses if address}) < len(addresses):
        out.append(
            invalid(source, "one address, or one of each family", "keep one IPv4 and one IPv6")
        )
        return None
    return tuple(map(str, addresses))


@accepts(forms.listed(forms.TEXT))
def subnets(source: Located, out: Out) -> str:
    """The rules judge the subnets themselves, as they do in a kubeadm file."""
    return ",".join(str(element.value).strip() for element in elements(source))


@accepts(forms.mapping(forms.shared("gates"), COMPONENTS))
def gate_overrides(source: Located, out: Out) -> dict[str, dict[str, Located]]:
    return {
        c: read_gates(given, out, nullable=True) for c, given in entries(source, out, COMPONENTS)
    }


@accepts(forms.mapping(forms.shared("flags"), _TAKE_FLAGS))
def extra_args(source: Located, out: Out) -> dict[str, dict[str, Located]]:
    return {
        c: flags
        for c, given in entries(source, out, _TAKE_FLAGS)
        if (flags := read_flags(given, out))
    }


def gates(kind: str) -> Parser:
    @accepts(forms.shared(kind))
    def parse(source: Located, out: Out) -> dict[str, Located]:
        return read_gates(source, out)

    return parse


def document(kind: str) -> Parser:
    @accepts(forms.shared(kind))
    def parse(source: Located, out: Out) -> dict[str, Any]:
        return {key: child.value for key, child in entries(source, out)}

    return parse


@accepts(forms.mapping({"type": ["string", "integer", "null"]}))
def labels(source: Located, out: Out) -> dict[str, str]:
    value = matching(_LABEL_VALUE.fullmatch, "a label's value", "use up to 63 of A-Z a-z 0-9 - _ .")
    found = {}
    for key, child in entries(source, out):
        plain = child.holding("" if child.value is None else child.value)
        if not _is_label_key(key):
            out.append(
                invalid(
                    child.holding(key), "named [prefix/]name", "use A-Z a-z 0-9 - _ . in the name"
                )
            )
        elif (
            parsed := value(
                plain.holding(str(plain.value)) if type(plain.value) is int else plain, out
            )
        ) is not None:
            found[key] = parsed
    return found


@accepts(
    forms.typed(
        "object",
        text=f".*:({'|'.join(_EFFECTS)})",
        properties=dict.fromkeys(Taint._fields, forms.SCALAR),
        additionalProperties=False,
    )
)
def taint(source: Located, out: Out) -> Taint | None:
    value = source.value
    if isinstance(value, dict) and set(value) <= set(Taint._fields):
        parts = [value.get(field) or "" for field in Taint._fields]
    else:
        rest, _, effect = str(value).rpartition(":")
        parts = [*rest.partition("=")[::2], effect]
    if all(isinstance(part, str) for part in parts):
        found = Taint(*parts)
        if (
            _is_label_key(found.key)
            and _LABEL_VALUE.fullmatch(found.value)
            and found.effect in _EFFECTS
        ):
            return found
    out.append(invalid(source, "key[=value]:effect", f"use one of the effects {listing(_EFFECTS)}"))
    return None


def _mirror(source: Located, out: Out) -> str | None:
    """No message repeats the value: a password in a malformed URL cannot be told from the rest."""
    url = source.value.strip() if isinstance(source.value, str) else ""
    if url.isprintable() and _is_url(url, "http", "https") and "@" not in url:
        return url
    message = f"{source.label} must be an http:// or https:// URL with no login, but is {HIDDEN}."
    fix = "write it as in https://mirror.example"
    out.append(source.place.error("variable-invalid", str(source.path[0]), message, fix))
    return None


@accepts(forms.mapping(forms.listed(forms.TEXT)))
def mirrors(source: Located, out: Out) -> dict[str, tuple[str, ...]]:
    found = {}
    for registry, child in entries(source, out):
        if registry == "_default" or is_endpoint(registry):
            found[registry] = list_of(_mirror)(child, out)
        else:
            out.append(
                invalid(
                    child.holding(registry), "named host[:port]", "name a registry, as in docker.io"
                )
            )
    return found


@accepts(forms.TEXT)
def allowance(source: Located, out: Out) -> str | None:
    if (entry := text(source, out)) is None:
        return None
    code = entry.partition(":")[0]
    if code not in all_codes():
        out.append(
            invalid(
                source, "a finding's code, or code:subject", suggestion(code, list(all_codes()))
            )
        )
    elif not all_codes()[code].allowable:
        out.append(
            invalid(source, "a finding that can be accepted", f"mend what {code} reports instead")
        )
    else:
        return str(entry)
    return None
