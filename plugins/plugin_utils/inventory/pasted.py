"""Damage that pasting does to a file of variables, found in its text.

Ansible reads most such files without complaint, and a setting then goes missing.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils.findings import Finding
from ..model.located import Place
from . import names
from .model import CONTROL_PLANE_GROUP, NODE_GROUP

CODE = "variable-form"
_MOST = 20
# Blanks and marks that Unicode files under letters or symbols.
_BLANKS = "\u034f\u115f\u1160\u2800\u3164\ufe0e\ufe0f\uffa0"
_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\uff0d"
_COLONS = "\uff1a\ua789\u2236"
_QUOTED_OR_COMMENT = re.compile(
    r"""(?<![^ \t:=,\[{])(?:"(?:[^"\\]|\\.)*(?:"|$)|'[^']*(?:'|$))|(?<![^ \t])#.*"""
)
_OUR_VARIABLE = re.compile(r"""(?<!\w)(lockstep_\w+)["']?\s*[:=]""")
_NODE_GROUP = re.compile(rf"\s*({CONTROL_PLANE_GROUP}|{NODE_GROUP}):")
_KEY = re.compile(r"""\s*["']?([^\s:"'#]+)["']?\s*:(?:\s|$)""")
_BLOCK_TEXT = re.compile(r"(?:^|\s)[|>][-+\d]*\s*$")
_FENCE = re.compile(r"(```|~~~)[\w ]*")


class _Block(NamedTuple):
    """A key, with the lines that are indented below it."""

    name: str
    indent: int


class _Line(NamedTuple):
    number: int
    # Without comments, and with a placeholder for each quoted text.
    code: str
    # As it looks on a screen.
    looks: str

    @property
    def indent(self) -> int:
        return len(self.looks) - len(self.looks.lstrip())


def _is_blank(character: str) -> bool:
    return character != " " and (unicodedata.category(character) == "Zs" or character in _BLANKS)


def _is_invisible(character: str) -> bool:
    return _is_blank(character) or unicodedata.category(character) == "Cf"


def as_it_looks(row: str) -> str:
    if row.isascii():
        return row
    shown = (" " if _is_blank(c) else "" if _is_invisible(c) else c for c in row)
    return re.sub(f"[{_COLONS}]", ":", "".join(shown))


def _lines(text: str) -> Iterator[_Line]:
    """Yield the lines that are YAML's own: no comments, and nothing of a text after `|` or `>`."""
    text_indent = None
    for number, row in enumerate(re.split(r"\r\n?|\n", text), 1):
        indent = len(row) - len(row.lstrip(" "))
        if text_indent is not None and (indent > text_indent or not row.strip(" ")):
            continue
        code = _QUOTED_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else '""', row)
        text_indent = indent if _BLOCK_TEXT.search(code) else None
        if code.strip(" \t"):
            yield _Line(number, code, as_it_looks(row))


def _named(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'no name').lower()})"


def _invisible(code: str) -> tuple[str, str] | None:
    """Return the cause and the fix, if there is a character that cannot be seen."""
    character = next(filter(_is_invisible, code), None)
    if not character:
        return None
    fix = "replace each with a plain space" if _is_blank(character) else "delete it"
    if all(c in " \t" or _is_invisible(c) for c in code[: code.index(character)]):
        cause = (
            f"This line begins with {_named(character)}. YAML takes that for part of a name, "
            "not for indentation, so the setting does not end up where it seems to be."
        )
        return cause, fix
    cause = f"This line has {_named(character)}, which YAML takes for part of a name or a value."
    return cause, f"{fix}, or put the text in quotes if it is meant"


def _look_alike(code: str) -> tuple[str, str] | None:
    """Return the cause and the fix, if there is a character that only looks like the right one."""
    patterns = {
        rf"(?:^\s*|[:=,\[{{-]\s*)([{_QUOTES}])": "a plain quotation mark",
        rf"(?:^\s*|[:=,\[]\s*|[A-Za-z-](?=.[A-Za-z]))([{_DASHES}])": "a plain hyphen",
        rf"^[^:]*?([{_COLONS}])": "a plain colon",
    }
    for pattern, wanted in patterns.items():
        if found := re.search(pattern, code):
            return f"This line has {_named(found[1])} in place of {wanted}.", f"type {wanted} there"
    key = _KEY.match(code)
    if key and re.search("[A-Za-z]", key[1]):
        for character in filter(names.imitates_a_letter, key[1]):
            return f"The name on this line has {_named(character)}.", "type the name again"
    return None


def _odd_character(line: _Line) -> tuple[str, str] | None:
    return None if line.code.isascii() else _invisible(line.code) or _look_alike(line.code)


def _lost_indentation(line: _Line, variable: _Block) -> tuple[str, str] | None:
    key = _KEY.match(line.looks)
    if not (key and names.belongs_in(variable.name, key[1])):
        return None
    cause = (
        f"{key[1]} is not indented below {variable.name}, so it is no part of it and is ignored."
    )
    return cause, f"indent it further than {variable.name}"


def _finding(file: str, line: _Line, subject: str, cause: str, fix: str) -> Finding:
    return Place("", file, line.number).error(CODE, subject, cause, fix)


def _in_our_lines(text: str, file: str) -> Iterator[Finding]:
    variable: _Block | None = None
    group: _Block | None = None
    for line in _lines(text):
        # A line that only looks empty, or like a comment, ends no block.
        is_filler = line.looks.strip()[:1] in ("", "#")
        fault = None
        if variable and line.indent <= variable.indent and not is_filler:
            fault = _lost_indentation(line, variable)
            is_item = line.indent == variable.indent and re.match(rf"\s*[-{_DASHES}]\s", line.looks)
            variable = variable if fault or is_item else None
        if group and line.indent <= group.indent and not is_filler:
            group = None
        if not variable and (found := _OUR_VARIABLE.search(line.looks.partition(" #")[0])):
            variable = None if is_filler else _Block(found[1], line.indent)
        if not group and (found := _NODE_GROUP.match(line.looks)):
            group = _Block(found[1], line.indent)
        if variable and (fault := _odd_character(line) or fault):
            yield _finding(file, line, variable.name, *fault)
        elif group and _is_invisible(line.code.lstrip(" ")[0]) and (fault := _invisible(line.code)):
            yield _finding(file, line, group.name, *fault)


def in_a_file_that_loads(text: str, file: str) -> list[Finding]:
    """Return the faults in Lockstep's variables and groups. The user's own are left alone."""
    return list(itertools.islice(_in_our_lines(text, file), _MOST))


def in_a_file_that_fails(text: str, file: str) -> Finding | None:
    """Return the first line that explains why Ansible cannot parse a file, whosever it is."""
    for line in _lines(text):
        if _FENCE.fullmatch(line.looks.strip()):
            cause = "This line is a Markdown code fence, which is not YAML."
            return _finding(file, line, "code-fence", cause, "delete it, and any other fence")
        if fault := _odd_character(line):
            return _finding(file, line, "character", *fault)
    return None
