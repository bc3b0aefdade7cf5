"""Which key each object in etcd is encrypted with. Its value begins with the key's name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..findings import Refusal
from ..kube.etcd import Etcd
from ..machine import Machine
from ..messages import Message, Question

SECRETS = "secrets"
_PREFIX = re.compile(rb"k8s:enc:[^:]+:v\d+:[^:]*:")


def prefix_of(value: bytes) -> str:
    """Return the start of a stored value that names its key. It is empty for a value in the clear."""
    match = _PREFIX.match(value)
    return match[0].decode("utf-8", "replace") if match else ""


def prefixes(etcd: Etcd, folder: str) -> Iterator[tuple[str, str]]:
    """Each object's path below the folder, with a prefix that is empty if it is in the clear."""
    for path, value in etcd.values(folder):
        yield path, prefix_of(value)


@dataclass(frozen=True)
class StoredPrefixes(Message):
    # By the resource's plural name.
    prefixes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class ReadStored(Question[StoredPrefixes]):
    # Or else Secrets alone.
    everything: bool
    # That all Secrets probably have. etcd can confirm that without sending them.
    expected: str = ""

    def _found(self, etcd: Etcd) -> dict[str, set[str]]:
        if self.everything:
            found: dict[str, set[str]] = {}
            for path, prefix in prefixes(etcd, ""):
                # A custom resource has its group first.
                first, _slash, rest = path.partition("/")
                found.setdefault(rest.partition("/")[0] if "." in first else first, set()).add(
                    prefix
                )
            return found
        if self.expected and etcd.all_begin_with(f"{SECRETS}/", self.expected):
            return {SECRETS: {self.expected}}
        return {SECRETS: {prefix for _path, prefix in prefixes(etcd, f"{SECRETS}/")}}

    def serve(self, machine: Machine) -> StoredPrefixes:
        try:
            return StoredPrefixes(
                {name: sorted(own) for name, own in self._found(Etcd(machine)).items()}
            )
        except Refusal as refusal:
            return StoredPrefixes(error=refusal.cause)
