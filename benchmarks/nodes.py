"""Lab nodes for the length of a benchmark. Needs root and what docs/testing.md lists."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .measure import PROJECT, Cost, run

VERSION = "1.32.3"
# Runs a command there, from the folder molecule.
ON_THE_NETWORK = (sys.executable, "-m", "lab", "run")


def _lab(*words: str) -> Cost:
    return run("python", "-m", "lab", *words, PYTHONPATH=str(PROJECT / "molecule"))


def serve(version: str) -> None:
    _lab("serve", version)


def as_root(node: str, script: str) -> Cost:
    return _lab("ssh", node, f"sudo sh -e <<'END'\n{script}\nEND")


@contextlib.contextmanager
def started(groups: Mapping[str, Sequence[str]], **variables: Any) -> Iterator[list[str]]:
    """Fresh nodes. Gives the options that lead Ansible to them."""
    inventory = {
        group: {"hosts": {name: {"ansible_host": f"lab-{name}"} for name in names}}
        for group, names in groups.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        hosts = Path(folder, "hosts.json")
        hosts.write_text(json.dumps({**inventory, "all": {"vars": variables}}))
        try:
            _lab("up", VERSION, *(name for names in groups.values() for name in names))
            yield ["-i", str(PROJECT / "molecule/shared/lab-inventory.yml"), "-i", str(hosts)]
        finally:
            _lab("down")
