"""What the controller and a node say to each other: dataclasses, with one encoder and one decoder."""

from __future__ import annotations

import base64
import importlib
import io
import json
import zlib
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from .findings import Finding
from .machine import Machine
from .outcome import Outcome

# An object of Kubernetes' API, as JSON. Its shape is upstream's.
Object = Mapping[str, Any]
# No key of Kubernetes has a colon.
_TYPE = "lockstep:type"
_ATTACHED = "lockstep:bytes"
_TYPES: dict[str, type] = {"Finding": Finding}
_Answer = TypeVar("_Answer")


class Message:
    """A dataclass that can travel. Its class's name must be unique; a tuple arrives as a list."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _TYPES[cls.__name__] = cls


class Request(Message, Generic[_Answer]):
    """One whole job for a node. A fault is a Refusal."""

    def serve(self, machine: Machine) -> _Answer:
        raise NotImplementedError

    def time_limit(self, timeout: int) -> float:
        """How long the controller waits for the answer, given lockstep_timeout.

        Each command and wait on the node ends sooner. This limit is for a node that has frozen.
        """
        return 3600 + 6 * timeout


class Question(Request[_Answer]):
    """A request that only reads. A planner can send nothing else, which makes check mode safe."""


class Command(Request[_Answer]):
    """A request that changes the host or the cluster. Only a step of a plan can send it."""


class Convergence(Message):
    """A job that brings a host to a state, and honours check mode."""

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        raise NotImplementedError


def _fields(message: Message) -> dict[str, object]:
    return {_TYPE: type(message).__name__, **vars(message)}


def _message(fields: dict[str, Any]) -> object:
    return _TYPES[fields.pop(_TYPE)](**fields) if _TYPE in fields else fields


def encode(value: object) -> str:
    return json.dumps(value, default=_fields)


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_message)


def pack(value: object) -> str:
    """Small, and nothing that Ansible could take for a template or refuse for its bytes.

    Its first line names the modules of its classes, and a node imports only those.
    Values of the type bytes follow the compressed text as they are.
    """
    modules: set[str] = set()
    attached: list[bytes] = []

    def fields(message: Message | bytes) -> dict[str, object]:
        if isinstance(message, bytes):
            attached.append(message)
            return {_ATTACHED: len(message)}
        modules.add(type(message).__module__)
        return _fields(message)

    text = json.dumps(value, default=fields)
    compressed = zlib.compress(f"{' '.join(sorted(modules))}\n{text}".encode())
    return base64.b64encode(b"".join([compressed, *attached])).decode()


def unpack(packed: str) -> Any:
    decompressor = zlib.decompressobj()
    modules, _newline, text = decompressor.decompress(base64.b64decode(packed)).partition(b"\n")
    attached = io.BytesIO(decompressor.unused_data)
    for name in modules.decode().split():
        if name.startswith(f"{__package__}."):
            importlib.import_module(name)

    def value(fields: dict[str, Any]) -> object:
        return attached.read(fields[_ATTACHED]) if _ATTACHED in fields else _message(fields)

    return json.loads(text, object_hook=value)
