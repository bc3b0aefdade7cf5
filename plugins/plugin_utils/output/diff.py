"""Files as --diff may show them: with no secret, and no environment value."""

import re
from collections.abc import Callable, Iterator

import yaml

from ...module_utils.files import hide_secrets
from ..cluster.settings import ENVIRONMENTS
from ..model.secrets import HIDDEN, conceal

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# A boolean, a version, or a small number with its unit.
_NO_SECRET = re.compile(r"true|false|v?\d+\.\d+\.\d+|\d{0,3}(m|s|h|%|[KMG]i)?")


def _hidden(node: yaml.Node, secrets: frozenset[str], in_environment: bool) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            is_value = (in_environment and key.value != "name") or key.value in ENVIRONMENTS
            yield from _hidden(child, secrets, is_value)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            yield from _hidden(child, secrets, in_environment)
    elif in_environment or conceal(node.value, secrets) != conceal(node.value, ()):
        yield node


def _with_hidden(text: str, find: Callable[[yaml.Node], Iterator[yaml.Node]]) -> str:
    """By its structure, since YAML may quote, escape or fold a value."""
    try:
        nodes = {node for document in yaml.compose_all(text, _LOADER) for node in find(document)}
    except (yaml.YAMLError, ValueError, RecursionError):
        return "(not YAML, and not shown)\n"
    for node in sorted(nodes, key=lambda node: -node.start_mark.index):
        start = node.start_mark.index
        end = node.end_mark.index
        name = (
            node.value.partition("=")[0] + "="
            if node.value.startswith("--") and "=" in node.value
            else ""
        )
        text = text[:start] + name + HIDDEN + text[start + len(text[start:end].rstrip()) :]
    return text


def _of_yaml(text: str, secrets: frozenset[str]) -> str:
    return _with_hidden(text, lambda document: _hidden(document, secrets, False))


def _values(node: yaml.Node) -> Iterator[yaml.Node]:
    """Every value that is not the name of a flag, a volume or a variable."""
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            if key.value != "name":
                yield from _values(child)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            yield from _values(child)
    else:
        yield node


def without_dropped_values(before: str, after: str) -> str:
    """Hide what only the former text has, for a task that cannot know which of that was a secret."""
    kept = {
        node.value for document in yaml.compose_all(after, _LOADER) for node in _values(document)
    }

    def dropped(document: yaml.Node) -> Iterator[yaml.Node]:
        others = (node for node in _values(document) if node.value not in kept)
        return (node for node in others if not _NO_SECRET.fullmatch(node.value))

    return _with_hidden(before.removeprefix("\ufeff"), dropped)


def has_secret(yaml_text: str, secrets: frozenset[str]) -> bool:
    return conceal(_of_yaml(yaml_text, secrets), secrets) != yaml_text


def shown(text: str | None, secrets: frozenset[str], is_yaml: bool) -> str:
    text = (text or "").removeprefix("\ufeff")
    return hide_secrets(conceal(_of_yaml(text, secrets), ()) if is_yaml else conceal(text, secrets))
