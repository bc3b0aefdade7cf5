"""Every finding's code, with what it means and how to fix it.

The shared codes are in this folder. A feature's own are in its `findings.toml`.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Code(NamedTuple):
    meaning: str
    fix: str
    # False where going on would lose a value or harm a cluster.
    allowable: bool = True

    def paragraphs(self) -> tuple[str, str]:
        limit = "" if self.allowable else " It cannot be accepted."
        return self.meaning, f"Fix: {self.fix}{limit}"


@cache
def all_codes() -> Mapping[str, Code]:
    """Return the codes in alphabetical order."""
    folder = Path(__file__).parent
    files = [*folder.glob("*.toml"), *folder.parent.glob("features/*/findings.toml")]
    tables = [tomllib.loads(file.read_text(encoding="utf-8")) for file in files]
    codes = {name: Code(**fields) for table in tables for name, fields in table.items()}
    return dict(sorted(codes.items()))
