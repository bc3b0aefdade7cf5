"""Shell text as words and simple commands. Each character is passed once, whatever the text."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from .events import ANY

# A longer value is taken as not known, so that `a=$a$a` cannot grow without end.
LONGEST_VALUE = 4096
_TOKEN = re.compile(
    r"(?P<blank>[ \t\r]+|\\\n|#[^\n]*)|(?P<word>(?=[<>]\(|\(\())"
    r"|(?P<redirect>\d{0,3}(?:<<<|<<-?|>>|>\||[<>]&?)|&>>?)|(?P<operator>;;&?|;&|&&|\|\||\|&|[;&|()\n])"
)
_PLAIN = re.compile(r"""(?:[^\s;&|()<>'"\\`$]+|\\[\s\S]|\$(?![({']))*""")
# In an array, a process substitution, a pattern or arithmetic, a parenthesis is part of the word.
_OPENER = re.compile(r"""\$[({']|['"`]|[<>]\(|(?<=[=@?*+!])\(|\((?=\()""")
# For each opener: what ends it, and all that matters inside it.
_IN_COMMANDS = r"""\\[\s\S]|(?<=\s)#[^\n]*|\$[({']|['"`]|\bcase(?= \S{1,200} in\s)"""
_IN_PARENTHESES = (")", re.compile(rf"{_IN_COMMANDS}|[()]"))
_INSIDE = {
    "'": ("'", re.compile("'")),
    "$'": ("'", re.compile(r"\\[\s\S]|'")),
    '"': ('"', re.compile(r'\\[\s\S]|\$[({]|["`]')),
    "`": ("`", re.compile(r"\\[\s\S]|`")),
    "${": ("}", re.compile(r'\\[\s\S]|\$[({]|["`}]')),
    # Its patterns end in a parenthesis that nothing has opened.
    "case": ("esac", re.compile(rf"{_IN_COMMANDS}|\besac\b")),
    **dict.fromkeys(("$(", "(", "<(", ">("), _IN_PARENTHESES),
}
_SPECIAL = re.compile(r"""\\[\s\S]|\$[({']|\$\w+|\$[@*#?!$]|['"`]|[<>]\(""")
_SPECIAL_IN_QUOTES = re.compile(r"\\[$`\"\\\n]|\$[({]|\$\w+|\$[@*#?!$]|`")
_OWN_FOLDER = re.compile(
    r"""\$\{0%/\*\}|(\$\(|`)dirname (-- )?"?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?[)`]"""
)
_LOOKUP = re.compile(r"(?:\$\(|`)(?:command -v|which) ([\w.-]+)[)`]")
_LEAD_INS = ("then", "do", "else", "elif", "if", "while", "until", "!", "{")


class Unreadable(Exception):
    pass


def _closed(text: str, position: int, opener: str) -> int:
    """Where a quote or substitution ends, whose opener ends at `position`."""
    pending = [opener]
    while pending:
        closer, pattern = _INSIDE[pending[-1]]
        if not (mark := pattern.search(text, position)):
            raise Unreadable
        position = mark.end()
        if mark.group() == closer:
            pending.pop()
        elif mark.group() in _INSIDE:
            pending.append(mark.group())
    return position


def _word_end(text: str, position: int) -> int:
    start = position
    while True:
        plain = _PLAIN.match(text, position)
        position = plain.end() if plain else position
        if not (opener := _OPENER.match(text, position)):
            # White space that the shell does not know as such is a letter.
            return max(position, start + 1)
        position = _closed(text, opener.end(), opener.group())


def _pieces(word: str, special: re.Pattern[str] = _SPECIAL) -> Iterator[tuple[str, bool]]:
    """Each part of a word without its quotes, and whether it is an expansion."""
    position = 0
    while mark := special.search(word, position):
        yield word[position : mark.start()], False
        opener = mark.group()
        position = _closed(word, mark.end(), opener) if opener in _INSIDE else mark.end()
        if opener == '"':
            yield from _pieces(word[mark.end() : position - 1], _SPECIAL_IN_QUOTES)
        elif opener == "'":
            yield word[mark.end() : position - 1], False
        elif opener[0] == "\\":
            yield opener[1].strip("\n"), False
        else:
            yield word[mark.start() : position], True
    yield word[position:], False


def _value(expansion: str, variables: Mapping[str, str]) -> str:
    if "0" in variables and _OWN_FOLDER.fullmatch(expansion):
        return posixpath.dirname(variables["0"])
    if program := _LOOKUP.fullmatch(expansion):
        return program[1]
    return variables.get(expansion.strip("${}"), ANY)


def expand(word: str, variables: Mapping[str, str]) -> str:
    """What cannot be worked out becomes ANY."""
    if not _SPECIAL.search(word):
        return word
    parts = []
    room = LONGEST_VALUE
    for text, is_expansion in _pieces(word):
        value = _value(text, variables) if is_expansion else text
        room -= len(value) if is_expansion else 0
        parts.append(ANY if is_expansion and room < 0 else value)
    return "".join(parts)


def substitutions(word: str) -> Iterator[str]:
    """The commands that expanding a word runs."""
    for text, is_expansion in _pieces(word) if "(" in word or "`" in word else ():
        if is_expansion and text[0] == "`":
            yield text[1:-1]
        elif is_expansion and text[1] == "(" and text[2] != "(":
            yield text[2:-1]


class Simple(NamedTuple):
    words: list[str]
    outputs: list[str]
    # Here-documents and here-strings.
    documents: list[str]
    line: int
    # The operator that ends it.
    end: str


def _document(text: str, position: int, delimiter: str) -> tuple[str, int]:
    """A here-document, and where the script goes on."""
    start = position
    while (end := text.find("\n", position)) >= 0:
        if text[position:end].strip("\t\r") == delimiter:
            return text[start:position], end
        position = end + 1
    return text[start:], len(text)


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """Kind, text and line. Here-documents come just before the end of the line that begins them."""
    position = 0
    line = 1
    previous = ""
    delimiters: list[str] = []
    while position < len(text):
        token = _TOKEN.match(text, position)
        kind = (token and token.lastgroup) or "word"
        end = token.end() if token and kind != "word" else _word_end(text, position)
        word = text[position:end]
        if kind == "word" and previous in ("<<", "<<-"):
            delimiters.append(expand(word, {}))
        if word == "\n" and delimiters:
            for delimiter in delimiters:
                document, end = _document(text, end, delimiter)
                end += 1
                yield "document", document, line
            delimiters = []
        if kind != "blank":
            previous = word.lstrip("0123456789")
            yield kind, word, line
        line = line + text.count("\n", position, end)
        position = end


def _without_patterns(tokens: Iterator[tuple[str, str, int]]) -> Iterator[tuple[str, str, int]]:
    """Leaves out what looks like commands and is none: the patterns of `case`, and `[[ ... ]]`."""
    in_pattern = in_test = after_case = False
    at_start = True
    for kind, word, line in tokens:
        if in_test:
            in_test = word != "]]"
        elif in_pattern and word != "esac":
            in_pattern = word != ")"
            at_start = True
        else:
            yield kind, word, line
            in_test = at_start and word == "[["
            in_pattern = word in (";;", ";&", ";;&") or (after_case and word == "in")
            if after_case and in_pattern:
                yield "operator", ";", line
            after_case = not in_pattern and (after_case or (at_start and word == "case"))
            at_start = kind == "operator" or (at_start and word in _LEAD_INS)


@lru_cache(maxsize=256)  # One run models the same boot several times.
def split(text: str) -> tuple[Simple, ...]:
    done: list[Simple] = []
    current = Simple([], [], [], 1, "")
    redirect = ""
    readers: list[list[str]] = []
    served = 0
    for kind, word, line in _without_patterns(_tokens(f"{text}\n")):
        if kind == "redirect":
            redirect = "<" if word[0] == "2" else word.lstrip("0123456789")
        elif kind == "document" and served < len(readers):
            readers[served].append(word)
            served += 1
        elif kind == "operator":
            done.append(current._replace(end="|" if word == "|&" else word))
            current = Simple([], [], [], line, "")
            redirect = ""
        elif kind == "word":
            if not (current.words or current.outputs):
                current = current._replace(line=line)
            if redirect in ("<<", "<<-"):
                readers.append(current.documents)
            elif redirect == "<<<":
                current.documents.append(expand(word, {}))
            elif redirect in ("", ">", ">>", ">|", "&>", "&>>"):
                (current.outputs if redirect else current.words).append(word)
            redirect = ""
    return tuple(done)
