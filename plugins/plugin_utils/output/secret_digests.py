"""Keyed digests of an inventory's secrets, so that a saved plan can tell that one has changed.

The key is never in the plan. Without it, nobody can try guesses against a digest.
"""

import hmac
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...module_utils.disk import write_atomically
from ..inventory.model import Host
from ..inventory.variables import PREFIX
from ..model.secrets import conceal, environment_values, texts_in

# The files that the inventory gives to components. A plan does not show their content.
FILES = "files"
CHARTS = f"{PREFIX}network_charts"
# These differ between the run that saves a plan and the run that is held to it.
_OF_THE_RUN = (f"{PREFIX}plan_file", f"{PREFIX}expect_plan")


class Key(NamedTuple):
    # Where it comes from, in words for a message.
    origin: str
    material: str

    def digest(self, value: object) -> str:
        text = json.dumps(value, default=repr)
        return "hmac:" + hmac.digest(self.material.encode(), text.encode(), "sha256").hex()[:32]


def controller_key() -> Key:
    """Return this user's key for hosts that are in no cluster yet, and make it if there is none."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    path = Path(state, "lockstep/plan.key")
    if not path.exists() or not path.read_bytes().strip():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(str(path), f"{secrets.token_hex(32)}\n".encode(), 0o600)
    return Key(str(path), path.read_text(errors="replace").strip())


def _has_secret(value: object, known: frozenset[str]) -> bool:
    if any(environment_values(value)):
        return True
    return any(conceal(text, known) != text for text in texts_in(value))


def _of_host(host: Host, known: frozenset[str]) -> Iterator[tuple[str, object]]:
    for name, source in host.raw.variables.items():
        if name not in _OF_THE_RUN and _has_secret(source.value, known):
            yield name, source.value
    if host.configs and host.shipped:
        yield FILES, host.shipped


def hidden_values(hosts: Iterable[Host], known: frozenset[str]) -> dict[str, dict[str, object]]:
    """Return each value that a plan does not show in full, by its variable and then its host."""
    values: dict[str, dict[str, object]] = {}
    for host in sorted(hosts, key=lambda host: host.name):
        for name, value in _of_host(host, known):
            values.setdefault(name, {})[host.name] = value
    return dict(sorted(values.items()))
