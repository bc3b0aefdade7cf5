#!/usr/bin/python
"""Serve one request of the controller.

Ansible would pack the node's code into each execution, and the node would compile it each time.
So this module imports nothing of Ansible's, and takes that code from a file in the node's memory.
"""

DOCUMENTATION = r"""
module: node_request
short_description: Serve one request of the controller
description:
  - Lockstep's plans and steps reach a node through this module, as typed messages.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  request:
    description: The packed message.
    type: str
    required: true
  check:
    description: Change nothing.
    type: bool
    required: true
  digest:
    description: Of the code that serves the request.
    type: str
    required: true
  sources:
    description: That code, packed, if the node does not have it.
    type: str
  keep:
    description: Keep the code for later requests, until the next boot.
    type: bool
"""

EXAMPLES = r"""
- name: Serve one request of the controller
  lockstep.kubeadm.node_request:
    request: "{{ packed }}"
    check: false
    digest: "{{ digest }}"
"""

RETURN = r"""
reply:
  description: The packed result.
  returned: unless the node lacks the code
  type: str
has_code:
  description: Whether the next request can come without the sources.
  returned: success
  type: bool
"""

import sys

# Python looks for modules in the working folder first, which may be another user's.
if "" in sys.path:
    sys.path.remove("")

import binascii
import contextlib
import json
import marshal
import zlib
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
CACHE = "/run/lockstep/code"
PACKAGE = "ansible_collections.lockstep.kubeadm.plugins.module_utils"


def compiled(name: str, source: str) -> bytes:
    return marshal.dumps(compile(source, f"{name}.py", "exec"))


class Importer:
    """Imports Lockstep's modules from memory. One that has no compiled code is compiled first."""

    def __init__(self, sources: Mapping[str, str], code: Mapping[str, bytes]) -> None:
        self._sources = sources
        self._code = code

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name not in self._sources:
            return None
        spec = ModuleSpec(name, self, origin=f"{name}.py", is_package=True)  # type: ignore[arg-type]
        spec.has_location = True
        if not any(other.startswith(f"{name}.") for other in self._sources):
            spec.submodule_search_locations = None
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(
            marshal.loads(self._code.get(name) or compiled(name, self._sources[name])), vars(module)
        )

    def get_source(self, name: str) -> str:
        return self._sources[name]


def cached(header: bytes) -> "Importer | None":
    with contextlib.suppress(OSError), open(CACHE, "rb") as file:
        if file.readline() == header:
            return Importer(*marshal.loads(file.read()))
    return None


def keep(header: bytes, sources: dict[str, str], code: dict[str, bytes]) -> bool:
    """Return whether the code could be stored. A full /run only makes requests slower."""
    write: Callable[[str, bytes, int], None] = import_module(f"{PACKAGE}.disk").write_atomically
    try:
        write(CACHE, header + marshal.dumps((sources, code)), 0o600)
    except OSError:
        return False
    return True


def serve(request: str, check: bool, digest: str, packed: str, may_keep: bool) -> dict[str, object]:
    header = f"{digest} {sys.implementation.cache_tag}\n".encode()
    if packed:
        sources = json.loads(zlib.decompress(binascii.a2b_base64(packed)))
        code = {name: compiled(name, text) for name, text in sources.items()} if may_keep else {}
        sys.meta_path.insert(0, Importer(sources, code))
        has_code = may_keep and keep(header, sources, code)
    elif importer := cached(header):
        sys.meta_path.insert(0, importer)
        has_code = True
    else:
        return {"has_code": False}
    machine = import_module(f"{PACKAGE}.machine").Machine()
    reply = import_module(f"{PACKAGE}.serving").reply(machine, request, check)
    return {"has_code": has_code, "reply": reply}


def main() -> None:
    given = json.loads(ARGUMENTS)
    result = serve(
        given["request"],
        given["check"],
        given["digest"],
        given.get("sources", ""),
        given.get("keep", False),
    )
    # A login's banner may have left its line open.
    sys.stdout.write(f"\n{json.dumps(result)}\n")


if __name__ == "__main__":
    main()
