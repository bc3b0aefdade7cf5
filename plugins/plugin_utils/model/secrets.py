"""What is never shown: vaulted texts, the login of a URL and the values of `extraEnvs`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from ...module_utils.files import hide_secrets
from ...module_utils.findings import Finding

HIDDEN = "(hidden)"
ENVIRONMENT = "extraEnvs"

# After a scheme a name alone is a login, since it may be a token. `image:tag@sha256:` is none.
_LOGIN = re.compile(
    r"""(?<=://)[^\s"/:]{1,2000}(?::[^\s"]{0,2000})?(?=@(?!sha256:))"""
    r"""|(?<=://):[^\s"]{1,2000}(?=@)"""
    r"""|(?<![\w%+-])[\w%+-]{1,200}:(?!//)[^\s"]{1,2000}(?=@(?!sha256:))"""
)
_CONTENT = re.compile(r"""(^|[\s{"'])content["']?:""")
# No line of such a file is shown: a slip can put a key or a password on any of them.
_WITH_SECRETS = re.compile(
    r"EncryptionConfig|CredentialProviderConfig|\b(aescbc|aesgcm|secretbox|keyData)[\"']?:"
)
# A shorter secret is hidden only where it stands alone: hiding each "a" would give it away.
_LONG = 6


def _spellings(secret: str) -> set[str]:
    """The text and the items that a parser makes of it, as Python and JSON would quote them."""
    items = {item.strip() for item in re.split(r"[,=\n]", secret)}
    texts = {secret.strip(), *(item for item in items if len(item) >= _LONG)}
    return {
        spelling
        for text in texts
        for spelling in (text, repr(text)[1:-1], repr(f'"{text}')[2:-1], json.dumps(text)[1:-1])
        if spelling
    }


@lru_cache(maxsize=8)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str] | None:
    spellings = sorted({s for secret in secrets for s in _spellings(secret)}, key=len, reverse=True)
    choices = [
        re.escape(text) if len(text) >= _LONG else rf"(?<!\w)(?<!\d\.){re.escape(text)}(?!\w|\.\d)"
        for text in spellings
    ]
    return re.compile("|".join(choices), re.IGNORECASE) if choices else None


def conceal(text: str, secrets: Iterable[str]) -> str:
    """`text` without the secrets, and without the login of any URL.

    A secret may be a number, so conceal the texts of a document before it becomes JSON.
    """
    if pattern := _pattern(frozenset(secrets)):
        text = pattern.sub(HIDDEN, text)
    return _LOGIN.sub(HIDDEN, text) if "@" in text else text


def texts_in(value: object) -> Iterator[str]:
    """Each text and number in plain data, but for the keys of mappings."""
    if isinstance(value, Mapping | list | tuple):
        for child in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(child)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


def environment_values(value: object) -> Iterator[str]:
    """All that is under an `extraEnvs` in plain data, in any form, but for the variables' names."""
    if isinstance(value, list | tuple):
        for child in value:
            yield from environment_values(child)
    elif isinstance(value, Mapping):
        for key, child in value.items():
            if key != ENVIRONMENT:
                yield from environment_values(child)
                continue
            for entry in child if isinstance(child, list | tuple) else [child]:
                fields = entry if isinstance(entry, Mapping) else {"value": entry}
                yield from texts_in([fields[name] for name in fields if name != "name"])


def conceal_finding(
    finding: Finding, secrets: frozenset[str], environment: frozenset[str] = frozenset()
) -> Finding:
    """Environment values are often plain words, so only a finding about them loses those."""
    if ENVIRONMENT in finding.message:
        secrets |= environment
    return replace(
        finding,
        subject=conceal(finding.subject, secrets),
        message=conceal(finding.message, secrets),
        fix=conceal(finding.fix, secrets),
    )


def may_hold_keys(text: str) -> bool:
    return bool(_WITH_SECRETS.search(text))


def source_line(rows: Sequence[str], finding: Finding) -> str | None:
    """The line of `rows` that a finding points at, if it can be shown."""
    if not finding.line or finding.line > len(rows):
        return None
    if (
        ENVIRONMENT in finding.message
        or HIDDEN in finding.message
        or may_hold_keys("\n".join(rows))
    ):
        return None
    # The line itself, and then each key above it that it is nested in.
    depth = None
    for row in reversed(rows[: finding.line]):
        body = row.lstrip(" \t-")
        indent = len(row) - len(body)
        if depth is None or (body.strip() and not body.startswith("#") and indent < depth):
            if ENVIRONMENT in row or _CONTENT.search(row):
                return None
            depth = indent
    return hide_secrets(conceal(rows[finding.line - 1], ()))
