"""What passes between the tasks of a play.

Ansible runs each task in a new process, so results are kept in the run's private temporary
folder. That keeps the work linear in the number of hosts, and secrets out of variables and logs.
"""

import contextlib
import fcntl
import hashlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible import constants


class Store:
    """Values by name, for the length of one play."""

    def __init__(self, play: str) -> None:
        self._folder = Path(constants.DEFAULT_LOCAL_TMP, f"lockstep-{play}")
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def _path(self, key: tuple[str, ...]) -> Path:
        return self._folder / hashlib.sha256(repr(tuple(map(str, key))).encode()).hexdigest()

    def get(self, *key: str) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except FileNotFoundError:
            return None

    def put(self, *key: str, value: Any) -> None:
        temporary = self._folder / f"new-{os.getpid()}"
        temporary.write_bytes(pickle.dumps(value))
        temporary.replace(self._path(key))

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
