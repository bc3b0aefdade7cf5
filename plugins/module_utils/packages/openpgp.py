"""Which OpenPGP keys an armoured text holds, and until when (RFC 9580).

A node may have no gpg. Nothing here verifies a signature: apt does that.
"""

from __future__ import annotations

import base64
import hashlib
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_BLOCK = re.compile(r"(?ms)^-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)^-----END")
_SIGNATURE = 2
_PRIMARY_KEY = 6
# The certifications of a user ID, and a signature on the key itself.
_ABOUT_THE_KEY = (0x10, 0x11, 0x12, 0x13, 0x1F)
_CREATED = 2
_LIFETIME = 9
_ISSUER_ID = 16
_ISSUER = 33


class Key(NamedTuple):
    fingerprint: str
    # In seconds since 1970, and infinite for a key that never expires.
    expires: float


class _Bytes:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def take(self, count: int) -> bytes:
        start = self._position
        self._position = self._position + count
        if count < 0 or self._position > len(self._data):
            raise ValueError("cut off")
        return self._data[start : self._position]

    def number(self, size: int = 1) -> int:
        return int.from_bytes(self.take(size), "big")

    def length(self) -> int:
        first = self.number()
        if first < 192:
            return first
        if first < 255:
            return (first - 192) * 256 + self.number() + 192
        return self.number(4)


def _packets(block: str) -> Iterator[tuple[int, bytes]]:
    lines = [line for line in block.splitlines() if ":" not in line and not line.startswith("=")]
    data = _Bytes(base64.b64decode("".join(lines)))
    while data:
        header = data.number()
        if header & 0x40:
            yield header & 0x3F, data.take(data.length())
        else:
            yield header >> 2 & 0x0F, data.take(data.number(1 << (header & 3)))


def _fields(area: bytes) -> dict[int, bytes]:
    data = _Bytes(area)
    fields = {}
    while data:
        size = data.length()
        kind = data.number() & 0x7F
        fields[kind] = data.take(size - 1)
    return fields


def _lifetime(signature: bytes, fingerprint: bytes) -> tuple[int, int] | None:
    """When the key itself made this signature, and the seconds that it gave itself: 0 for no limit."""
    data = _Bytes(signature)
    version, kind, _algorithm, _digest = data.take(4)
    if version != 4 or kind not in _ABOUT_THE_KEY:
        return None
    signed = _fields(data.take(data.number(2)))
    fields = {**_fields(data.take(data.number(2))), **signed}
    if not fields.get(_ISSUER, fields.get(_ISSUER_ID, b"")).endswith(fingerprint[-8:]):
        return None
    created, seconds = (int.from_bytes(signed.get(n, b""), "big") for n in (_CREATED, _LIFETIME))
    return created, seconds


def _key(body: bytes, signatures: list[bytes]) -> Key:
    data = _Bytes(body)
    if data.number() != 4 or len(body) > 0xFFFF:
        raise ValueError("not a key of version 4")
    fingerprint = hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).digest()
    lifetimes = filter(None, (_lifetime(signature, fingerprint) for signature in signatures))
    _newest, seconds = max(lifetimes, default=(0, 0))
    return Key(fingerprint.hex().upper(), data.number(4) + seconds if seconds else math.inf)


def keys(text: str) -> list[Key]:
    """The primary keys. None at all if any part cannot be read, or is of another version than 4."""
    found: list[tuple[bytes, list[bytes]]] = []
    try:
        for block in _BLOCK.findall(text):
            for tag, body in _packets(block):
                if tag == _PRIMARY_KEY:
                    found.append((body, []))
                elif tag == _SIGNATURE and found:
                    found[-1][1].append(body)
        return [_key(body, signatures) for body, signatures in found]
    except ValueError:
        return []
