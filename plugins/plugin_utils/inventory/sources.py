"""`{src: PATH}` and `{content: ...}` in a variable become the file's text, before it is parsed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.findings import Finding, Refusal
from ...module_utils.observe.named import LARGEST
from ..files.text import decode
from ..model.content import Content
from ..model.located import Located
from ..render import yaml_out

VAULT_MARK = b"$ANSIBLE_VAULT;"
_FORMS = {"src", "content"}


def _is_source(value: object) -> bool:
    return isinstance(value, dict) and bool(value) and bool(value.keys() & _FORMS)


def _found(source: Located, depth: int) -> Iterator[Located]:
    if depth <= 0 and _is_source(source.value):
        yield source
    elif isinstance(source.value, dict | list):
        keys = source.value if isinstance(source.value, dict) else range(len(source.value))
        for key in keys:
            yield from _found(source.child(key), depth - 1)


def path_of(src: str, folder: str) -> str:
    return os.path.abspath(os.path.join(folder, os.path.expanduser(src)))


def paths(source: Located, depth: int, folder: str) -> list[str]:
    given = (found.value.get("src") for found in _found(source, depth))
    return [path_of(src, folder) for src in given if isinstance(src, str) and "\0" not in src]


def start_of(path: str) -> bytes:
    """Enough to see that it is too large. A pipe or a device is not opened."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(0, "it is not a regular file")
    with open(path, "rb") as file:
        return file.read(LARGEST + 1)


@dataclass(frozen=True)
class Sources:
    # What relative paths begin at.
    folder: str = ""
    # The files that the run's vault passwords have opened, by path.
    decrypted: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    def _file(self, src: object) -> Content:
        if not isinstance(src, str) or not src.isprintable() or not src:
            raise Refusal("its src is not a path", "write the path as one text")
        path = path_of(src, self.folder)
        try:
            data = self.decrypted[path] if path in self.decrypted else start_of(path)
        except OSError as error:
            fix = "a path is read on the controller, relative to the inventory's folder"
            raise Refusal(f"{path}: {error.strerror}", f"correct it; {fix}") from None
        if len(data) > LARGEST:
            raise Refusal(f"{path} is larger than {LARGEST >> 20} MiB", "ship it yourself")
        if data.startswith(VAULT_MARK):
            raise Refusal(f"no vault password of this run opens {path}", "give that password")
        return Content(decode(data, path, []), path, vaulted=path in self.decrypted)

    def _content(self, given: Mapping[str, Any]) -> Content:
        if len(given) != 1:
            raise Refusal("it must have just src, or just content", "keep one of the two")
        if "src" in given:
            found = self._file(given["src"])
        elif isinstance(given["content"], dict):
            found = Content(yaml_out.dump(given["content"]) + "\n")
        elif isinstance(given["content"], str):
            found = Content(given["content"])
        else:
            raise Refusal(
                "its content is neither text nor a mapping", "write the file's text there"
            )
        if "\0" in found.text or len(found.text) > LARGEST:
            raise Refusal(f"it is not a text of up to {LARGEST >> 20} MiB", "ship it yourself")
        return found

    def _inlined(self, source: Located, depth: int, out: list[Finding]) -> Any:
        value = source.value
        if depth <= 0 and _is_source(value):
            try:
                return self._content(value)
            except Refusal as refusal:
                message = f"{source.label} cannot be read: {refusal.cause}."
                # It cannot be accepted, since the whole variable would be lost.
                subject = str(source.path[0])
                out.append(source.place.error("variable-invalid", subject, message, refusal.fix))
                return None
        if isinstance(value, dict):
            return {key: self._inlined(child, depth - 1, out) for key, child in source.items()}
        if isinstance(value, list):
            return [self._inlined(child, depth - 1, out) for child in source.elements()]
        return value

    def inlined(self, source: Located, depth: int, out: list[Finding]) -> Located | None:
        """A file stands `depth` levels down, or deeper. None if one cannot be read."""
        faults: list[Finding] = []
        value = self._inlined(source, depth, faults)
        out += faults
        return None if faults else source.holding(value)
