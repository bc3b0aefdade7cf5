"""An EncryptionConfiguration: for each resource, the key that writes and those that read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import yaml

from ...module_utils.observe.membership import SHIPPED
from ...module_utils.observe.stored import SECRETS
from .config import dig

# What lockstep_encryption_keys becomes.
PATH = f"{SHIPPED}/encryption.yaml"
KIND = "EncryptionConfiguration"
SECRETBOX = "secretbox"
KMS = "kms"
_WITH_KEYS = (SECRETBOX, "aescbc", "aesgcm")


@dataclass(frozen=True)
class Key:
    provider: str
    name: str = ""
    secret: str = field(default="", repr=False)
    # A KMS plugin's. Its socket or its time limit may change.
    settings: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return self.name or self.provider

    @property
    def prefix(self) -> str:
        """What it writes begins with this."""
        if self == IDENTITY:
            return ""
        return f"k8s:enc:{self.provider}:{self.settings.get('apiVersion', 'v1')}:{self.name}:"


IDENTITY = Key("identity")
Keys = tuple[Key, ...]


def name_in(prefix: str) -> str:
    return prefix.split(":")[-2] if prefix else str(IDENTITY)


def _covers(pattern: str, resource: str) -> bool:
    return pattern in (resource, "*.*", f"*.{resource.partition('.')[2]}")


@dataclass(frozen=True)
class Keyring:
    """In the file's order. An empty one stands for no file."""

    entries: tuple[tuple[str, Keys], ...] = ()

    @property
    def resources(self) -> list[str]:
        return [pattern for pattern, _keys in self.entries]

    def keys(self, resource: str = SECRETS) -> Keys:
        """The first writes."""
        return next((keys for one, keys in self.entries if _covers(one, resource)), (IDENTITY,))


def _listed(value: object, what: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise ValueError(f"{what} must be a list that is not empty")
    return value


def _keys(provider: object) -> Iterator[Key]:
    given = (
        {n: own for n, own in provider.items() if own is not None}
        if isinstance(provider, dict)
        else {}
    )
    if len(given) != 1:
        raise ValueError("each provider must be one mapping, as in `identity: {}`")
    ((name, own),) = given.items()
    if name == IDENTITY.provider:
        yield IDENTITY
    elif name == KMS and dig(own, "name"):
        yield Key(KMS, str(own["name"]), settings=own)
    elif name in _WITH_KEYS:
        for key in _listed(dig(own, "keys"), f"the keys of {name}"):
            if not (dig(key, "name") and dig(key, "secret")):
                raise ValueError(f"each key of {name} must have a name and a secret")
            yield Key(name, str(key["name"]), str(key["secret"]).strip())
    else:
        raise ValueError(
            f"a provider must be identity, {', '.join(_WITH_KEYS)}, or kms with a name"
        )


def read(text: str) -> Keyring:
    """A ValueError says what is wrong, and never holds a secret."""
    try:
        document = next(yaml.safe_load_all(text), None)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ValueError("it is not valid YAML") from None
    entries = []
    for entry in _listed(dig(document, "resources"), "resources"):
        providers = _listed(dig(entry, "providers"), "providers")
        keys = tuple(key for provider in providers for key in _keys(provider))
        entries += [(str(name), keys) for name in _listed(dig(entry, "resources"), "resources")]
    return Keyring(tuple(entries))


def document(keys: Iterable[Key]) -> dict[str, object]:
    """For Secrets."""
    providers: list[object] = []
    for name, own in groupby(dict.fromkeys(keys), lambda key: key.provider):
        if name in _WITH_KEYS:
            providers.append({name: {"keys": [{"name": k.name, "secret": k.secret} for k in own]}})
        else:
            providers += ({name: dict(key.settings)} for key in own)
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": KIND,
        "resources": [{"resources": [SECRETS], "providers": providers}],
    }
