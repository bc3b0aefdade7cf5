"""Reading a snapshot of etcd: a bbolt database, followed by its SHA-256."""

import io
import struct
from collections.abc import Iterator
from typing import IO

from ....module_utils.findings import Refusal

_MAGIC = bytes.fromhex("edda0ced")
# A page's kind, its number of elements, and how many further pages it fills.
_PAGE_HEADER = struct.Struct("<8xHHI")
# The size of a page, the page at the root of all buckets, and the transaction's number.
_META = struct.Struct("<24xI4xQ24xQ")
# The page that an element of a branch leads to.
_BRANCH_ELEMENT = struct.Struct("<8xQ")
# How far the key of a leaf's element is from the element, and the sizes of the key and its value.
_LEAF_ELEMENT = struct.Struct("<4xIII")
# A bucket's root page. With 0, that page follows in place.
_BUCKET = struct.Struct("<Q8x")
_BRANCH = 1
# In the bucket "key", the key of a deletion is a revision with one more byte.
_REVISION_SIZE = 17
# The fields of etcd's KeyValue message.
_KEY_FIELD = 1
_VALUE_FIELD = 5


def is_snapshot(file: IO[bytes]) -> bool:
    start = file.read(_PAGE_HEADER.size + len(_MAGIC))
    file.seek(0)
    return start[_PAGE_HEADER.size :] == _MAGIC


class _Database:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._page_size, first_root, first_number = _META.unpack(self._read(0, _META.size))
        _size, second_root, second_number = _META.unpack(self._read(self._page_size, _META.size))
        self._root = first_root if first_number > second_number else second_root

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def _page(self, number: int) -> bytes:
        start = number * self._page_size
        _kind, _count, further = _PAGE_HEADER.unpack(self._read(start, _PAGE_HEADER.size))
        return self._read(start, (1 + further) * self._page_size)

    def _backwards(self, page: bytes) -> Iterator[tuple[bytes, bytes]]:
        kind, count, _further = _PAGE_HEADER.unpack_from(page)
        for number in reversed(range(count)):
            element = _PAGE_HEADER.size + number * _LEAF_ELEMENT.size
            if kind == _BRANCH:
                (child,) = _BRANCH_ELEMENT.unpack_from(page, element)
                yield from self._backwards(self._page(child))
            else:
                distance, key_size, value_size = _LEAF_ELEMENT.unpack_from(page, element)
                key_at = element + distance
                value_at = key_at + key_size
                yield page[key_at:value_at], page[value_at : value_at + value_size]

    def bucket(self, name: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield a bucket's keys and values, from the last to the first."""
        bucket = dict(self._backwards(self._page(self._root)))[name]
        (root,) = _BUCKET.unpack_from(bucket)
        return self._backwards(self._page(root) if root else bucket[_BUCKET.size :])


def _read_varint(stream: IO[bytes]) -> int:
    number = 0
    shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _byte_fields(message: bytes) -> dict[int, bytes]:
    """Return a protobuf message's fields of bytes, by number. Its others must be integers."""
    stream = io.BytesIO(message)
    fields = {}
    while stream.tell() < len(message):
        number, has_length = divmod(_read_varint(stream), 8)
        value = _read_varint(stream)
        if has_length:
            fields[number] = stream.read(value)
    return fields


def current_values(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield each key that etcd would serve, with its value. The latest write comes first."""
    seen = set()
    try:
        for revision, message in _Database(file).bucket(b"key"):
            # An earlier restore has moved the revision ahead with an empty entry.
            if not message:
                continue
            fields = _byte_fields(message)
            key = fields[_KEY_FIELD]
            # Hashes take half the memory of the keys themselves.
            if hash(key) not in seen and len(revision) == _REVISION_SIZE:
                yield key, fields.get(_VALUE_FIELD, b"")
            seen.add(hash(key))
    except (struct.error, LookupError, RecursionError):
        raise Refusal("This snapshot does not hold a database of etcd.", "use another") from None
