"""The files in templates/. Values pass through once, as data, and are never evaluated."""

import json
import pickle
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jinja2

from . import yaml_out

FOLDER = Path(__file__).parents[3] / "templates"


@lru_cache(maxsize=256)
def _as_yaml(pickled: bytes) -> str:
    """Most fields are the same for every node, and writing YAML is most of a rendering's time."""
    return yaml_out.dump(pickle.loads(pickled)) + "\n"


def _fields(document: dict[str, Any], *names: str) -> str:
    chosen = {name: yaml_out.ordered(document[name]) for name in names if name in document}
    return _as_yaml(pickle.dumps(chosen)) if chosen else ""


def _other_fields(document: dict[str, Any], *names: str) -> str:
    return _fields(document, *sorted(document.keys() - set(names), key=str))


def _toml_string(text: str) -> str:
    """JSON would escape a character beyond U+FFFF as two halves, which TOML refuses."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        fields=_fields, other_fields=_other_fields, quoted=json.dumps, toml_string=_toml_string
    )
    return environment


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.j2").render(values)
