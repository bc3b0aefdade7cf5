"""Parsers for the variables that hold files, keys, logins and charts. No message repeats a secret."""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.observe.membership import fingerprint
from ..kubernetes import go
from ..model.config import leaves
from ..model.content import Content
from ..model.flags import invalid
from ..model.keyring import SECRETBOX, Key
from ..model.located import Located
from ..model.secrets import HIDDEN
from . import forms
from .forms import accepts
from .values import Out, entries, is_endpoint, suggestion

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_KEY_BYTES = 32
_CHART_FIELDS = ("name", "chart", "version", "repository", "namespace", "values")


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class NetworkChart:
    name: str
    chart: str
    version: str
    repository: str = field(repr=False)
    namespace: str
    # In JSON.
    values: str = field(repr=False)


def _refuse(source: Located, out: Out, wanted: str, fix: str) -> None:
    message = f"{source.label} must be {wanted}, but is {HIDDEN}."
    out.append(source.place.error("variable-invalid", str(source.path[0]), message, fix))


def _fields(source: Located, names: Sequence[str], out: Out) -> Mapping[str, Any] | None:
    if not isinstance(source.value, dict):
        _refuse(source, out, f"a mapping of {', '.join(names)}", "write one `name: value` a line")
        return None
    unknown = [str(name) for name in source.value if name not in names]
    for name in unknown:
        _refuse(source, out, f"a mapping of only {', '.join(names)}", suggestion(name, names))
    return None if unknown else source.value


def _items(source: Located) -> list[Located]:
    return source.elements() if isinstance(source.value, list) else [source]


def _contents(source: Located, out: Out) -> Iterator[tuple[str, Located]]:
    for name, child in entries(source, out):
        if isinstance(child.value, Content):
            yield name, child
        else:
            _refuse(child, out, "{src: PATH} or {content: TEXT}", "write one of the two")


@accepts(forms.mapping(forms.FILE))
def named_files(source: Located, out: Out) -> dict[str, Content]:
    found = {}
    for name, child in _contents(source, out):
        if _NAME.fullmatch(name):
            found[name] = child.value
        else:
            fix = "use letters, digits, dots and dashes, with no folder"
            out.append(invalid(child.holding(name), "named as a file", fix))
    return found


def _is_registry(name: str, child: Located, out: Out) -> bool:
    if not (good := is_endpoint(name)):
        fix = "name a registry or a mirror, as in registry.example:5000"
        out.append(invalid(child.holding(name), "named host[:port]", fix))
    return good


@accepts(forms.mapping(forms.FILE))
def registry_cas(source: Located, out: Out) -> dict[str, Content]:
    found = {}
    for name, child in _contents(source, out):
        if "PRIVATE KEY" in child.value.text or not fingerprint(child.value.text):
            _refuse(
                child, out, "certificates in PEM, with no key", "give the CA's certificate alone"
            )
        elif _is_registry(name, child, out):
            found[name] = child.value
    return found


@accepts(forms.mapping(forms.mapping(forms.TEXT, ("username", "password"))))
def registry_logins(source: Located, out: Out) -> dict[str, Login]:
    found = {}
    for name, child in entries(source, out):
        if (given := _fields(child, ("username", "password"), out)) is None:
            continue
        parts = [given.get("username"), given.get("password")]
        if not all(isinstance(part, str) and part for part in parts):
            _refuse(child, out, "a username and a password, both as text", "put each in quotes")
        elif _is_registry(name, child, out):
            found[name] = Login(given["username"], given["password"].rstrip("\r\n"))
    return found


def _is_secret(text: object) -> bool:
    try:
        return (
            isinstance(text, str)
            and len(base64.b64decode(text.strip(), validate=True)) == _KEY_BYTES
        )
    except (binascii.Error, ValueError):
        return False


@accepts(forms.listed(forms.mapping(forms.SCALAR, ("name", "secret"))))
def encryption_keys(source: Located, out: Out) -> tuple[Key, ...] | None:
    """None after any fault, since a key that is left out would count as dropped."""
    found = dict[str, Key]()
    before = len(out)
    for item in _items(source):
        if (given := _fields(item, ("name", "secret"), out)) is None:
            continue
        name = given.get("name")
        if not (type(name) in (str, int) and _NAME.fullmatch(str(name))) or str(name) in found:
            fix = "give each key a name of its own, of letters, digits, dots and dashes"
            _refuse(item, out, "a key with a name that no other has", fix)
        elif not _is_secret(given.get("secret")):
            fix = "make one with `head -c 32 /dev/urandom | base64`"
            _refuse(item, out, f"a key whose secret is {_KEY_BYTES} bytes in base64", fix)
        else:
            found[str(name)] = Key(SECRETBOX, str(name), given["secret"].strip())
    return tuple(found.values()) if len(out) == before else None


def _has_null(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_null, value.values() if isinstance(value, dict) else value))
    return value is None


@accepts(forms.mapping({}))
def containerd_settings(source: Located, out: Out) -> dict[str, Any]:
    found = {name: child.value for name, child in entries(source, out)}
    for path, value in leaves(found):
        if _has_null(value) or not all(isinstance(key, str) for key in path):
            where = Located(value, (*source.path, *path), source.positions)
            _refuse(where, out, "a value of TOML, under a key that is text", "give it a value")
            return {}
    return found


def _chart(source: Located, out: Out) -> NetworkChart | None:
    if (given := _fields(source, _CHART_FIELDS, out)) is None:
        return None
    texts = {name: given.get(name) or "" for name in _CHART_FIELDS[:-1]}
    texts["namespace"] = texts["namespace"] or "kube-system"
    values = given.get("values") or {}
    before = len(out)
    for name, text in texts.items():
        if not (isinstance(text, str) and text.isprintable() and not text.startswith("-")):
            _refuse(source.child(name), out, "one line of text", "put it in quotes")
        elif name in ("name", "namespace") and not go.is_dns_label(text):
            _refuse(source, out, f"a chart with a {name}", f"give {name}, of a-z, 0-9 and -")
    if not texts["chart"]:
        fix = "give chart: its name in the repository, an oci:// URL, or a path"
        _refuse(source, out, "a chart that can be found", fix)
    elif (texts["repository"] or str(texts["chart"]).startswith("oci://")) and not texts["version"]:
        fix = "give version, or any run could upgrade the network plugin"
        _refuse(source, out, "a chart with a version", fix)
    if not isinstance(values, dict):
        _refuse(source.child("values"), out, "a mapping", "write the values as in values.yaml")
    return NetworkChart(**texts, values=json.dumps(values)) if len(out) == before else None


@accepts(forms.listed(forms.mapping({}, _CHART_FIELDS)))
def charts(source: Located, out: Out) -> tuple[NetworkChart, ...]:
    found: dict[str, NetworkChart] = {}
    for item in _items(source):
        if (chart := _chart(item, out)) and found.setdefault(chart.name, chart) is not chart:
            out.append(invalid(item.child("name"), "another than the other charts'", "rename one"))
    return tuple(found.values())
