"""The code that runs on nodes, as the module node_request takes it."""

import base64
import hashlib
import json
import zlib
from functools import cache
from pathlib import Path

from ...module_utils import serving


@cache
def _sources() -> bytes:
    """Return each module's text by its name, as JSON. The packages around them are empty."""
    folder = Path(serving.__file__).parent
    package = serving.__name__.split(".")[:-1]
    sources = {".".join(package[: length + 1]): "" for length in range(len(package))}
    for path in sorted(folder.rglob("*.py")):
        name = ".".join([*package, *path.relative_to(folder).with_suffix("").parts])
        sources[name.removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return json.dumps(sources).encode()


@cache
def digest() -> str:
    return hashlib.sha256(_sources()).hexdigest()


@cache
def packed() -> str:
    return base64.b64encode(zlib.compress(_sources())).decode()
