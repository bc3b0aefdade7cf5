"""YAML that Go and Python read alike, the same bytes on every run."""

import re
from typing import Any

import yaml

# Go also takes y and n for booleans, and 1e3 or 0o7 for numbers, so only words stay bare.
_BARE = re.compile(
    r"[A-Za-z/]([A-Za-z0-9_./=,:@+-]*[A-Za-z0-9_./=,@+-])?|\d+\.\d+\.\d+\.\d+(/\d+)?", re.ASCII
)
_KEYWORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    bare = _BARE.fullmatch(text) and text.lower() not in _KEYWORDS
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if bare else '"')


class _AnsibleDumper(_Dumper):
    """Marks text that Ansible would take for a template."""


def _safe_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    return (
        dumper.represent_scalar("!unsafe", text, '"')
        if re.search(r"\{[{%#]", text)
        else _text(dumper, text)
    )


_Dumper.add_representer(str, _text)
_AnsibleDumper.add_representer(str, _safe_text)


def ordered(value: Any) -> Any:
    """Keys sorted at every level, but `name` first."""
    if isinstance(value, dict):
        return {
            key: ordered(value[key]) for key in sorted(value, key=lambda k: (k != "name", str(k)))
        }
    return [ordered(item) for item in value] if isinstance(value, list | tuple) else value


def dump(mapping: dict[Any, Any], for_ansible: bool = False) -> str:
    """Block style in the order given, with no newline at the end."""
    dumper = _AnsibleDumper if for_ansible else _Dumper
    text = yaml.dump(mapping, Dumper=dumper, sort_keys=False, width=2**31 - 1, allow_unicode=True)
    return text.removesuffix("\n")
