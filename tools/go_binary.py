"""Read what a Go program for x86-64 knows about itself: its types and its functions."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_KINDS = {1: "bool", 13: "float", 14: "float", 20: "any", 24: "string"}
_INTEGERS = {
    2: "int64",
    3: "int8",
    4: "int16",
    5: "int32",
    6: "int64",
    7: "uint64",
    8: "uint8",
    9: "uint16",
    10: "uint32",
    11: "uint64",
}
_MAP = 21
_POINTER = 22
_SLICE = 23
_STRUCT = 25
# These decode themselves from something else than their fields.
_OWN_DECODERS = {
    "v1.Duration": "duration",
    "v1.Time": "string",
    "v1.BootstrapTokenString": "string",
    "v1.TimeOrMetaDuration": "scalar",
    "runtime.RawExtension": "any",
    "runtime.Unknown": "any",
    "[]uint8": "bytes",
    "resource.Quantity": "scalar",
    "resource.QuantityValue": "scalar",
}
_TYPE_HEADER = 48
# The name of a struct's package follows its description.
_STRUCT_SIZE = 80


class GoBinary:
    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        table, size, count, names = self._unpack("<Q", 0x28)[0], *self._unpack("<HHH", 0x3A)
        headers = [self._unpack("<IIQQQQ", table + size * index) for index in range(count)]
        self.sections = {
            self._c_string(headers[names][4] + header[0]): header[3:] for header in headers
        }
        # In a position-independent program, pointers are in the relocations and not in the data.
        for name in (".rela.dyn", ".rela"):
            _, start, length = self.sections.get(name, (0, 0, 0))
            for address, kind, target in struct.iter_unpack(
                "<QQq", self.data[start : start + length]
            ):
                if kind == 8:
                    struct.pack_into("<q", self.data, self._offset(address), target)

    def _unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data, offset)

    def _c_string(self, offset: int) -> str:
        return self.data[offset : self.data.index(0, offset)].decode()

    def _offset(self, address: int) -> int:
        return int(
            next(
                at + address - start
                for start, at, size in self.sections.values()
                if 0 < start <= address < start + size
            )
        )

    def _word(self, address: int) -> int:
        return int(self._unpack("<Q", self._offset(address))[0])

    def _name(self, address: int) -> tuple[str, str]:
        """A name and its tag, each after its length as a varint."""
        start = self._offset(address)
        texts = []
        at = start + 1
        for _ in range(2 if self.data[start] & 2 else 1):
            length = self.data[at]
            at = at + 1
            if length & 0x80:
                length = length & 0x7F | self.data[at] << 7
                at = at + 1
            texts.append(self.data[at : at + length].decode("utf-8", "replace"))
            at += length
        return texts[0], "".join(texts[1:])

    def _module(self) -> int:
        """The offset of the runtime's moduledata, which begins with a pointer to the line table."""
        table = self.data.index(
            b"\xf1\xff\xff\xff\x00\x00\x01\x08",
            self.sections[".text"][1] + self.sections[".text"][2],
        )
        address = next(
            start + table - at
            for start, at, size in self.sections.values()
            if start and at <= table < at + size
        )
        return self.data.index(struct.pack("<Q", address), self.sections[".noptrdata"][1])

    def _pointed_to(self) -> Iterator[tuple[str, int]]:
        """The short name and the address of each type that has a pointer type."""
        module = self._module()
        self._types, links, count = (
            self._unpack("<Q", module + 296)[0],
            *self._unpack("<QQ", module + 352),
        )
        for (offset,) in struct.iter_unpack("<i", self.data[self._offset(links) :][: 4 * count]):
            if self._kind(pointer := self._types + offset) == _POINTER:
                yield self._type_name(pointer), self._word(pointer + _TYPE_HEADER)

    def types(self) -> dict[str, int]:
        """The address of each type, by its short name such as v1.Pod."""
        return dict(self._pointed_to())

    def structs(self) -> dict[str, int]:
        """The address of each named struct, by its full name such as k8s.io/api/core/v1.Pod."""
        found = {}
        for name, address in self._pointed_to():
            if self._kind(address) == _STRUCT and re.fullmatch(r"\w+\.\w+", name):
                (offset,) = self._unpack("<i", self._offset(address) + _STRUCT_SIZE)
                package, _tag = self._name(self._types + offset)
                found[f"{package}.{name.partition('.')[2]}"] = address
        return found

    def _kind(self, address: int) -> int:
        return self.data[self._offset(address) + 23] & 31

    def _type_name(self, address: int) -> str:
        return self._name(self._types + self._unpack("<i", self._offset(address) + 40)[0])[
            0
        ].lstrip("*")

    def schema(self, address: int) -> Any:
        """A type as JSON sees it: a word, [element], {"*": value} or {field: type}."""
        kind = self._kind(address)
        first = address + _TYPE_HEADER
        if own := _OWN_DECODERS.get(self._type_name(address)):
            return own
        if kind == _POINTER:
            return self.schema(self._word(first))
        if kind == _SLICE:
            return [self.schema(self._word(first))]
        if kind == _MAP:
            return {"*": self.schema(self._word(first + 8))}
        if kind != _STRUCT:
            return (_KINDS | _INTEGERS)[kind]
        fields: dict[str, Any] = {}
        for field in (
            self._word(first + 8) + 24 * index for index in range(self._word(first + 16))
        ):
            name, tag = self._name(self._word(field))
            key = "".join(re.findall(r'json:"([^",]*)', tag))
            if not key and self.data[self._offset(self._word(field))] & 8:  # Embedded.
                fields |= self.schema(self._word(field + 8))
            elif key != "-" and name[0].isupper():
                fields[key or name] = self.schema(self._word(field + 8))
        return fields

    def functions(self) -> dict[str, int]:
        module = self._module()
        header = self._offset(self._unpack("<Q", module)[0])
        text = self._unpack("<Q", module + 176)[0]
        count, _, _, names, _, _, _, table = self._unpack("<8Q", header + 8)
        entries = struct.iter_unpack("<II", self.data[header + table :][: 8 * count])
        return {
            self._c_string(header + names + self._unpack("<i", header + table + at + 4)[0]): text
            + entry
            for entry, at in entries
        }

    def first_arguments(self, *methods: int) -> Iterator[str]:
        """The constant texts that are loaded as a method's first argument just before a call to it."""
        start, at, size = self.sections[".text"]
        code = bytes(self.data[at : at + size])
        for load in re.finditer(
            rb"\x48\x8d\x1d(....)(?:[\x0f\x66\x90][\x00-\x90]{0,8}?)?\xb9(.)\0\0\0", code, re.DOTALL
        ):
            calls = (
                call.start() + load.end()
                for call in re.finditer(
                    rb"\xe8(?=....)", code[load.end() : load.end() + 48], re.DOTALL
                )
            )
            if any(
                start + call + 5 + struct.unpack_from("<i", code, call + 1)[0] in methods
                for call in calls
            ):
                text = self._offset(start + load.start() + 7 + struct.unpack("<i", load[1])[0])
                yield self.data[text : text + load[2][0]].decode("ascii", "replace")
