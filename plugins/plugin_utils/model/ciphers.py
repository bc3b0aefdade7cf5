"""Whether an encryption key opens a value that the API server has stored. A name can be given twice."""

import base64
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.poly1305 import Poly1305

from .keyring import SECRETBOX, Key

# How an object begins in protobuf, JSON and CBOR.
_OBJECT_STARTS = (b"k8s\0", b'{"', b"\xd9\xd9\xf7")
_WORD = 0xFFFFFFFF
# The words that each quarter round of Salsa20 mixes: the four columns, then the four rows.
_QUARTER_ROUNDS = (
    (0, 4, 8, 12), (5, 9, 13, 1), (10, 14, 2, 6), (15, 3, 7, 11),
    (0, 1, 2, 3), (5, 6, 7, 4), (10, 11, 8, 9), (15, 12, 13, 14),
)  # fmt: skip


def _salsa_state(secret: bytes, nonce: bytes) -> list[int]:
    block = b"expa" + secret[:16] + b"nd 3" + nonce + b"2-by" + secret[16:] + b"te k"
    return list(struct.unpack("<16I", block))


def _salsa_rounds(state: list[int]) -> list[int]:
    words = list(state)
    for a, b, c, d in _QUARTER_ROUNDS * 10:
        for target, one, other, bits in ((b, a, d, 7), (c, b, a, 9), (d, c, b, 13), (a, d, c, 18)):
            total = (words[one] + words[other]) & _WORD
            words[target] ^= (total << bits | total >> (32 - bits)) & _WORD
    return words


def _opens_secretbox(secret: bytes, data: bytes) -> bool:
    """Check the tag, whose key is the start of XSalsa20's stream. cryptography lacks that cipher."""
    nonce = data[:24]
    mixed = _salsa_rounds(_salsa_state(secret, nonce[:16]))
    subkey = struct.pack("<8I", *(mixed[number] for number in (0, 5, 10, 15, 6, 7, 8, 9)))
    state = _salsa_state(subkey, nonce[16:] + bytes(8))
    stream = [(old + new) & _WORD for old, new in zip(state, _salsa_rounds(state), strict=True)]
    return Poly1305.generate_tag(struct.pack("<8I", *stream[:8]), data[40:]) == data[24:40]


def opens(key: Key, path: bytes, value: bytes) -> bool:
    """For a value that has this key's prefix. A KMS plugin can only be taken at its name."""
    data = value.removeprefix(key.prefix.encode())
    try:
        secret = base64.b64decode(key.secret)
        if key.provider == SECRETBOX:
            return _opens_secretbox(secret, data)
        if key.provider == "aescbc":
            decryptor = Cipher(algorithms.AES(secret), modes.CBC(data[:16])).decryptor()
            return decryptor.update(data[16:32]).startswith(_OBJECT_STARTS)
        if key.provider == "aesgcm":
            AESGCM(secret).decrypt(data[:12], data[12:], path)
    except (ValueError, struct.error, InvalidTag):
        return False
    return True
