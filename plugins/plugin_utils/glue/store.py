"""What passes between the tasks of a play: one value of each type for the play, and one for each host.

Ansible runs each task in a new process, so they are kept in the run's private temporary folder.
That keeps the work linear in the number of hosts, and secrets out of variables and logs.
"""

import hashlib
import os
import pickle
from pathlib import Path
from typing import TypeVar

_Value = TypeVar("_Value")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, kind: type, host: str) -> Path:
        return self.folder / f"{kind.__name__}-{_digest(host)}"

    def has(self, kind: type) -> bool:
        return self._path(kind, "").exists()

    def load(self, kind: type[_Value], host: str = "") -> _Value | None:
        try:
            value: _Value = pickle.loads(self._path(kind, host).read_bytes())
        except FileNotFoundError:
            return None
        return value

    def save(self, value: object, host: str = "") -> None:
        temporary = self.folder / f"new-{os.getpid()}"
        temporary.write_bytes(pickle.dumps(value))
        temporary.replace(self._path(type(value), host))

    def forget(self, kind: type, host: str = "") -> None:
        self._path(kind, host).unlink(missing_ok=True)

    def is_first(self, text: str) -> bool:
        """True for one task of the play alone, however many ask at once."""
        try:
            (self.folder / f"said-{_digest(text)}").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True
