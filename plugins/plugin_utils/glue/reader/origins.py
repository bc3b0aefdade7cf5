"""Which texts of a value are from a vault, also by way of templates."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from ansible.errors import AnsibleError

from ...model.secrets import texts_in
from ..internals import is_encrypted_string, is_tagged_as_vaulted, position

# A lookup of a file decrypts it, and the result carries no mark of that.
_DECRYPTS = re.compile(r"\bunvault\b|\b(lookup|query|q)\(\s*['\"](ansible\.builtin\.)?file\b")


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value or "{#" in value)


@cache
def _is_encrypted(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(14) == b"$ANSIBLE_VAULT"
    except OSError:
        return False


def _is_vaulted(value: Any) -> bool:
    if is_encrypted_string(value) or is_tagged_as_vaulted(value):
        return True
    file, _ = position(value) or (None, None)
    return bool(file and _is_encrypted(file))


def _leaves(value: Any, vaulted: bool, seen: set[int]) -> Iterator[tuple[Any, bool]]:
    vaulted = vaulted or _is_vaulted(value)
    if not isinstance(value, dict | list | tuple):
        yield value, vaulted
    elif id(value) not in seen:
        seen.add(id(value))
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child, vaulted, seen)


def _texts(leaf: Any) -> list[str]:
    try:
        texts = texts_in(str(leaf) if is_encrypted_string(leaf) else leaf)
        return ["".join(text) for text in texts]
    except AnsibleError:  # What cannot be decrypted cannot be shown either.
        return []


def template_words(raw: Any) -> set[str]:
    """Each word in a value's templates, of which any may name a variable."""
    templates = (leaf for leaf, _ in _leaves(raw, False, set()) if is_template(leaf))
    return {word for text in templates for word in re.findall(r"[A-Za-z_]\w*", text)}


def vaulted_texts(raw: Any, resolved: object, variables: Mapping[str, Any]) -> frozenset[str]:
    """The texts that a variable has from a vault. `resolved` is None if its template failed.

    Each word of a template is followed as if it named a variable. Where that leads to a vault, a
    filter may have disguised the secret, so all is hidden that is not written in the open.
    """
    vaulted: set[str] = set()
    public: set[str] = set()
    words: set[str] = set()
    seen: set[int] = set()
    pending = [raw]
    decrypts = False
    while pending:
        for leaf, is_vaulted in _leaves(pending.pop(), False, seen):
            (vaulted if is_vaulted else public).update(_texts(leaf))
            if is_template(leaf):
                decrypts = decrypts or bool(_DECRYPTS.search(leaf))
                new = template_words(leaf) - words - {"vars"}
                words |= new
                pending += [variables[word] for word in new if word in variables]
    if resolved is None or not (vaulted or decrypts):
        return frozenset(vaulted)
    texts = set(texts_in(resolved))
    held = {secret for secret in vaulted if any(secret.strip() in text for text in texts)}
    return frozenset(held | (texts - public))


def all_vaulted_texts(values: Iterable[Any]) -> frozenset[str]:
    """Every text among these values that came from a vault. No template is followed."""
    leaves = _leaves(list(values), False, set())
    return frozenset(text for leaf, is_vaulted in leaves if is_vaulted for text in _texts(leaf))


def possibly_vaulted(value: object, variables: Mapping[str, Any]) -> frozenset[str]:
    """The texts to hide of a value whose template is not known, as a filter's input is.

    If any variable is from a vault, that is every text which no variable has in the open.
    """
    written = [variables[name] for name in variables if name not in ("hostvars", "vars")]
    return all_vaulted_texts(written) | vaulted_texts(written, value, {})
