"""age files under a password, as age-encryption.org/v1 specifies them.

pyrage does this only for data that is all in memory, and chooses a cost for scrypt that by itself
takes 256 MiB or more.
"""

import base64
import hmac
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from ....module_utils.findings import Refusal

START = b"age-encryption.org/v1\n-> scrypt "
_REST_OF_HEADER = re.compile(
    rb"([A-Za-z0-9+/]{22}) ([1-9][0-9]?)\n([A-Za-z0-9+/]{43})\n--- [A-Za-z0-9+/]{43}\n"
)
# As powers of two. scrypt takes 64 MiB with the first, and age itself refuses more than the second.
_COST = 16
_HIGHEST_COST = 22
_CHUNK_SIZE = 64 << 10
_TAG_SIZE = 16
_RANDOM_SIZE = 16
_ZERO_NONCE = bytes(12)


def _encoded(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def _decoded(text: bytes) -> bytes:
    return base64.b64decode(text + b"==")


def _damaged() -> Refusal:
    return Refusal("It is cut short or damaged.", "use another archive")


def _password_cipher(password: bytes, salt: bytes, cost: int) -> ChaCha20Poly1305:
    scrypt = Scrypt(b"age-encryption.org/v1/scrypt" + salt, length=32, n=1 << cost, r=8, p=1)
    return ChaCha20Poly1305(scrypt.derive(password))


def _payload_cipher(file_key: bytes, nonce: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(HKDF(SHA256(), 32, nonce, b"payload").derive(file_key))


def _header(file_key: bytes, salt: bytes, cost: int, wrapped_key: bytes) -> bytes:
    signed = b"%s%s %d\n%s\n---" % (START, _encoded(salt), cost, _encoded(wrapped_key))
    signing_key = HKDF(SHA256(), 32, None, b"header").derive(file_key)
    return b"%s %s\n" % (signed, _encoded(hmac.digest(signing_key, signed, "sha256")))


def _chunks(source: IO[bytes], size: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk after its nonce, which holds its number and whether it is the last."""
    chunk = source.read(size)
    for number in itertools.count():
        following = source.read(size)
        yield number.to_bytes(11) + (b"\0" if following else b"\1"), chunk
        if not following:
            return
        chunk = following


def encrypt(source: IO[bytes], target: IO[bytes], password: bytes) -> None:
    file_key = os.urandom(_RANDOM_SIZE)
    salt = os.urandom(_RANDOM_SIZE)
    payload_nonce = os.urandom(_RANDOM_SIZE)
    wrapped_key = _password_cipher(password, salt, _COST).encrypt(_ZERO_NONCE, file_key, None)
    target.write(_header(file_key, salt, _COST, wrapped_key) + payload_nonce)
    cipher = _payload_cipher(file_key, payload_nonce)
    for nonce, chunk in _chunks(source, _CHUNK_SIZE):
        target.write(cipher.encrypt(nonce, chunk, None))


def _read_file_key(source: IO[bytes], passwords: Sequence[bytes]) -> bytes:
    header = b"".join(source.readline(100) for _line in range(4))
    match = _REST_OF_HEADER.fullmatch(header.removeprefix(START))
    if not match or int(match[2]) > _HIGHEST_COST:
        raise _damaged()
    salt = _decoded(match[1])
    cost = int(match[2])
    wrapped_key = _decoded(match[3])
    for password in passwords:
        cipher = _password_cipher(password, salt, cost)
        try:
            file_key = cipher.decrypt(_ZERO_NONCE, wrapped_key, None)
        except InvalidTag:
            continue
        if not hmac.compare_digest(header, _header(file_key, salt, cost, wrapped_key)):
            raise _damaged()
        return file_key
    raise Refusal(
        "No vault password of this run opens it.", "give the password that it was made with"
    )


def decrypt(source: IO[bytes], target: IO[bytes], passwords: Sequence[bytes]) -> None:
    file_key = _read_file_key(source, passwords)
    cipher = _payload_cipher(file_key, source.read(_RANDOM_SIZE))
    try:
        for nonce, chunk in _chunks(source, _CHUNK_SIZE + _TAG_SIZE):
            target.write(cipher.decrypt(nonce, chunk, None))
    except InvalidTag:
        raise _damaged() from None
