"""Faults of an inventory that do not show in the values of Lockstep's variables."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ....module_utils.findings import Finding
from ...files.text import LARGEST
from ...inventory import names, pasted
from ...inventory.data import plain
from ...inventory.sources import VAULT_MARK
from ...inventory.variables import PREFIX
from ...model.located import Place, Position
from ..internals import decrypted, position
from .origins import template_words


def _text_of(path: str, loader: DataLoader) -> str:
    """Return a file's text, from its vault if it is in one. It is empty if that cannot be had."""
    with contextlib.suppress(OSError, ValueError, AnsibleError):
        if os.path.isfile(path) and os.path.getsize(path) <= LARGEST:
            with open(path, "rb") as file:
                data = file.read()
            if data.startswith(VAULT_MARK):
                data = decrypted(loader, data)
            return data.decode("utf-8-sig", "replace")
    return ""


def place_of(error: BaseException) -> Position | None:
    """Return the file and the line that an error of Ansible's, or one of its causes, points at."""
    cause: BaseException | None = error
    while cause:
        if found := position(getattr(cause, "obj", None)):
            return found
        cause = cause.__cause__ or cause.__context__
    return None


def behind(error: BaseException, loader: DataLoader, files: Iterable[str] = ()) -> Finding | None:
    """Return the damage from pasting that explains an error in loading variables, if there is any.

    `files` are searched if the error names none.
    """
    named = (place_of(error) or (None, None))[0]
    paths = [named] if named else files
    found = (pasted.in_a_file_that_fails(_text_of(path, loader), path) for path in paths)
    return next(filter(None, found), None)


def _misnamed(key: str, value: object) -> Finding | None:
    name = plain(key)
    place = Place(name, *position(key) or position(value) or (None, None))
    if meant := names.meant_variable(name):
        message = f"{name!a} is almost a variable of Lockstep's, and would be ignored."
        fix = f"did you mean {meant}? If the variable is your own, accept variable-unknown:{name}"
        return place.error("variable-unknown", name, message, fix)
    gate = pasted.as_it_looks(name).strip()
    if (
        names.is_gate(gate)
        and isinstance(value, bool | str)
        and str(value).lower() in ("true", "false")
    ):
        message = (
            f"{gate} is a feature gate, but here it is a variable of its own, which is ignored."
        )
        fix = f"indent it with plain spaces below {PREFIX}feature_gates"
        return place.error(pasted.CODE, gate, message, fix)
    return None


class Faults:
    """Finds them host by host, and looks at each file and each name only once."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._of_files: dict[str, list[Finding]] = {}
        # By a key's id. The key is kept so that its id stays its own.
        self._of_keys: dict[int, tuple[str, str | None, Finding | None]] = {}

    def _of_file(self, path: str) -> list[Finding]:
        if path not in self._of_files:
            self._of_files[path] = pasted.in_a_file_that_loads(_text_of(path, self._loader), path)
        return self._of_files[path]

    def of(self, variables: Mapping[str, Any]) -> Iterator[Finding]:
        files = [variables.get("inventory_file")]
        misnamed = []
        ours = []
        for key in variables:
            if not isinstance(key, str):
                continue
            if key.startswith(PREFIX):
                ours.append(variables[key])
                files.append((position(variables[key]) or (None, None))[0])
            if id(key) not in self._of_keys:
                file = (position(key) or (None, None))[0]
                self._of_keys[id(key)] = key, file, _misnamed(key, variables[key])
            _key, file, finding = self._of_keys[id(key)]
            files.append(file)
            misnamed += [finding] if finding else []
        in_text = [f for path in dict.fromkeys(files) if path for f in self._of_file(plain(path))]
        yield from in_text
        explained = {(finding.file, finding.line) for finding in in_text}
        # A variable that one of ours is made from is the user's own.
        used: set[str] = set()
        with contextlib.suppress(RecursionError):  # Such a value has a finding of its own.
            used.update(word for raw in ours if misnamed for word in template_words(raw))
        yield from (
            f for f in misnamed if f.subject not in used and (f.file, f.line) not in explained
        )
