"""What passes between the tasks of a play: one value of each type for the play, and one for each host.

Ansible runs each task in a new process, so they are kept in the run's private temporary folder.
That keeps the work linear in the number of hosts, and secrets out of variables and logs.

A run that is killed leaves that folder behind. So the values are encrypted, with a key that is only
in the memory of the run's processes.
"""

import hashlib
import hmac
import multiprocessing
import os
import pickle
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_Value = TypeVar("_Value")
_NONCE_SIZE = 12


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


@cache
def _cipher() -> AESGCM:
    # Python draws this key at random for the playbook's process, whose children inherit it.
    run_key = multiprocessing.current_process().authkey
    return AESGCM(hmac.digest(run_key, b"lockstep store", "sha256"))


def seal(value: object) -> bytes:
    """Return a value as bytes that only the processes of this run can read."""
    nonce = os.urandom(_NONCE_SIZE)
    return nonce + _cipher().encrypt(nonce, pickle.dumps(value), None)


def unseal(sealed: bytes) -> Any:
    return pickle.loads(_cipher().decrypt(sealed[:_NONCE_SIZE], sealed[_NONCE_SIZE:], None))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, kind: type, host: str) -> Path:
        return self.folder / f"{kind.__name__}-{_digest(host)}"

    def has(self, kind: type) -> bool:
        return self._path(kind, "").exists()

    def load(self, kind: type[_Value], host: str = "") -> _Value | None:
        try:
            value: _Value = unseal(self._path(kind, host).read_bytes())
        except FileNotFoundError:
            return None
        return value

    def save(self, value: object, host: str = "") -> None:
        temporary = self.folder / f"new-{os.getpid()}"
        temporary.write_bytes(seal(value))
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
