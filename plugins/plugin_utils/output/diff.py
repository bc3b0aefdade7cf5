"""Files as --diff may show them: with no secret, and no environment value."""

from collections.abc import Iterator

import yaml

from ...module_utils.files import hide_secrets
from ..compare.settings import ENVIRONMENTS
from ..model.secrets import HIDDEN, conceal

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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


def _of_yaml(text: str, secrets: frozenset[str]) -> str:
    """By its structure, since YAML may quote, escape or fold a value."""
    try:
        documents = list(yaml.compose_all(text, _LOADER))
        nodes = {node for document in documents for node in _hidden(document, secrets, False)}
    except (yaml.YAMLError, ValueError, RecursionError):
        return "(not YAML, and not shown)\n"
    for node in sorted(nodes, key=lambda node: -node.start_mark.index):
        start, end = node.start_mark.index, node.end_mark.index
        name = (
            node.value.partition("=")[0] + "="
            if node.value.startswith("--") and "=" in node.value
            else ""
        )
        text = text[:start] + name + HIDDEN + text[start + len(text[start:end].rstrip()) :]
    return text


def has_secret(yaml_text: str, secrets: frozenset[str]) -> bool:
    return conceal(_of_yaml(yaml_text, secrets), secrets) != yaml_text


def shown(text: str | None, secrets: frozenset[str], is_yaml: bool) -> str:
    text = (text or "").removeprefix("\ufeff")
    return hide_secrets(conceal(_of_yaml(text, secrets), ()) if is_yaml else conceal(text, secrets))
