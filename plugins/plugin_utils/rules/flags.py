"""A component's flags, read by their types as the component reads them."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..kubernetes import go, schemas
from ..model.config import ARGS, ARGS_FIELDS, CLUSTER, Config
from ..model.flags import GO_BOOLEANS
from .setting import Setting, candidates

ETCD = "etcd"
# What kubeadm installs, from which minor on.
_ETCD_SERIES = (
    ((1, 38), "unknown"),
    ((1, 37), "3.7"),
    ((1, 34), "3.6"),
    ((1, 22), "3.5"),
    ((0, 0), "3.4"),
)


class Type(NamedTuple):
    read: Callable[[str], Any]
    wanted: str
    fix: str


def _port_range(text: str) -> str | None:
    found = re.fullmatch(r"([0-9]{1,9})(?:([-+])([0-9]{1,9}))?", text.strip())
    if not found:
        return None if text.strip() else text
    low = int(found[1])
    other = int(found[3] or found[1])
    return text if low <= (low + other if found[2] == "+" else other) <= 65535 else None


def _kept(good: Callable[[str], object]) -> Callable[[str], str | None]:
    return lambda text: None if good(text) is None else text


def _form(pattern: str) -> Callable[[str], str | None]:
    return _kept(lambda text: re.fullmatch(pattern, text[:2000], re.ASCII))


_WHOLE = "a whole number", "write the number alone, with no unit"
_FLOAT = Type(go.number, "a number", "write the number alone, as in 0.5")
TYPES: Mapping[str, Type] = {
    "bool": Type(GO_BOOLEANS.get, "true or false", "write true or false"),
    "int": Type(go.integer, *_WHOLE),
    "int32": Type(partial(go.integer, bits=32), "a whole number of 32 bits", _WHOLE[1]),
    "uint": Type(partial(go.integer, signed=False), "a whole number, 0 or more", _WHOLE[1]),
    "Level": Type(_form(r"0*[0-9]{1,9}"), "a level of logging", "write a number, as in 2"),
    "float": _FLOAT,
    "float32": _FLOAT,
    "duration": Type(
        _kept(go.duration), "a duration", "write it with h, m or s, as in 90s or 8760h"
    ),
    "ip": Type(
        _kept(lambda text: go.address(text.strip() or "::")),
        "an IP address",
        "write the address alone",
    ),
    "quantity": Type(_kept(go.quantity), "a quantity", "write it as in 512Ki"),
    "portRange": Type(_port_range, "a range of ports", "write it as in 30000-32767"),
    "strings": Type(go.strings, "a list with commas", "take out the quotes inside it"),
    "int32Slice": Type(_form(r"-?\d+(,-?\d+)*"), "a list of numbers", "write it as in 29,23"),
    "mapStringString": Type(go.pairs, "a list of KEY=VALUE", "write it as in a=1,b=2"),
    "thresholds": Type(
        partial(go.pairs, between="<"),
        "a list of thresholds",
        "write it as in memory.available<500Mi",
    ),
    "pattern=N,...": Type(
        _form(r"([^=,]+=\d+)?(,([^=,]+=\d+)?)*"), "a list of FILE=LEVEL", "write it as in httplog=3"
    ),
    "namedCertKey": Type(
        _form(r"[^,:]*,[^,:]*(:.*\S.*)?"),
        "a certificate and a key",
        "write CERT,KEY or CERT,KEY:NAME",
    ),
}
# The help calls these mapStringString too, but they have other parsers.
_OWN_TYPES = {
    "eviction-hard": "thresholds",
    "eviction-soft": "thresholds",
    "runtime-config": "string",
    "oidc-required-claim": "string",
    "node-labels": "string",
}


def etcd_series(config: Config) -> list[str]:
    """The series of etcd that may run: its image's, or else the one that kubeadm installs."""
    known = list(schemas.etcd_flags())
    path = (CLUSTER, "etcd", "local", "imageTag")
    if tag := re.match(r"v?(3\.\d+)\.", config.text(*path)):
        return [tag[1]]
    if not config.version or config.get(*path) or config.hidden(*path):
        return known
    return [next(series for since, series in _ETCD_SERIES if config.version.minor >= since)]


def type_of(config: Config, component: str, flag: str) -> Type | None:
    """None for plain text, and where the versions that may apply disagree."""
    if component == ETCD:
        tables = list(schemas.etcd_flags().values())
    else:
        tables = [schemas.flag_types(minor, component) for minor in candidates(config)]
    kinds = {table[flag] for table in tables if flag in table}
    return TYPES.get(_OWN_TYPES.get(flag, kinds.pop())) if len(kinds) == 1 else None


class Flags:
    """The flags that could be read. Lists and mappings that are repeated add up."""

    def __init__(self, config: Config, component: str) -> None:
        self.config = config
        self.component = component
        self.given: dict[str, Setting] = {}
        # Each text that its flag's parser refuses.
        self.refused: list[tuple[Setting, Type]] = []
        self._written = {flag.replace("_", "-"): flag for flag in config.args(component)}
        for name, flag in self._written.items():
            self._read(name, (ARGS, component, flag))

    def _read(self, name: str, path: tuple[str, ...]) -> None:
        kind = type_of(self.config, self.component, name)
        texts = self.config.items(*path)
        # The kubelet fills in $(NAME) in a pod's arguments.
        if not texts or any("$(" in text for text in texts):
            return
        values = [kind.read(text) for text in texts] if kind else texts
        if kind and None in values:
            refused = (text for text, value in zip(texts, values, strict=True) if value is None)
            self.refused += [(Setting(self.config, path, text), kind) for text in refused]
        elif isinstance(values[0], list):
            self.given[name] = Setting(self.config, path, [e for part in values for e in part])
        elif isinstance(values[0], dict):
            merged = {key: value for part in values for key, value in part.items()}
            self.given[name] = Setting(self.config, path, merged)
        elif len(set(values)) == 1:  # kubeadm may put repeats in another order.
            self.given[name] = Setting(self.config, path, values[0])

    def get(self, name: str) -> Setting | None:
        """The flag, unless its value is empty."""
        setting = self.given.get(name)
        return setting if setting and setting.value not in ("", [], {}) else None

    def unknown(self, *names: str) -> bool:
        """Whether one of the flags may have a value that was not read."""
        return any(
            name not in self.given
            and (name in self._written or self.config.hidden(ARGS, self.component, name))
            for name in names
        )

    def absent(self, *names: str) -> bool:
        return not self.unknown(*names) and not any(map(self.get, names))

    def value(self, name: str, default: Any) -> Any:
        """None if it is not known."""
        if name in self.given:
            return self.given[name].value
        return None if self.unknown(name) else default

    def starting(self, prefix: str) -> list[Setting]:
        return [
            found for name in self.given if name.startswith(prefix) and (found := self.get(name))
        ]


def read(config: Config) -> dict[str, Flags]:
    """By component. The rules share one reading."""
    return {component: Flags(config, component) for component in set(ARGS_FIELDS.values())}
