"""Split a shell script into simple commands, and say of each whether it surely runs.

This is no shell. What it cannot work out becomes ANY in a word, or a command that is not sure.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .events import AFTER_SLEEP, ANY, BACKGROUND, PROMPT

_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`"
_PIECE = (
    rf"""\\[\s\S]|'[^']*'|"(?:\\[\s\S]|{_SUBSTITUTION}|[^"\\])*"|{_SUBSTITUTION}|\$\{{[^}}]*\}}"""
)
_TOKEN = re.compile(
    r"(?P<blank>(?:[ \t\r]|\\\n)+|#[^\n]*)|(?P<redirect>\d*(?:<<<|<<-?|>>|>\||[<>]&?)|&>>?)"
    rf"""|(?P<operator>;;|&&|\|\||[;&|()\n])|(?P<word>(?:{_PIECE}|[^\s;&|()<>'"\\`])+)"""
)
_EXPANSION = re.compile(rf"{_SUBSTITUTION}|\$\{{[^}}]*\}}|\$\w+|\$[@*#?!$]|\\[\s\S]")
_OPENERS = {"if", "case", "for", "while", "until", "select"}
# These do not fail, so they stop neither an && nor a script under -e.
_HARMLESS = {
    "sleep",
    "echo",
    "printf",
    "true",
    ":",
    "set",
    "export",
    "logger",
    "sysctl",
    "modprobe",
    "tee",
}


class Unreadable(Exception):
    pass


class Command(NamedTuple):
    words: list[str]
    line: int
    sure: bool
    timing: int
    # Files that its output goes to.
    outputs: list[str]
    # The words of the command that is piped into it.
    piped: list[str]
    # Text that it runs or reads: command substitutions and here-documents.
    inner: list[str]


def expand(word: str, variables: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        text = match.group()
        return text[1:].strip("\n") if text[0] == "\\" else variables.get(text.strip("${}"), ANY)

    def piece(match: re.Match[str]) -> str:
        text = match.group()
        return (
            text[1:-1]
            if text[0] == "'"
            else _EXPANSION.sub(value, text[1:-1] if text[0] == '"' else text)
        )

    return re.sub(rf"{_PIECE}|\$\w+|\$[@*#?!$]", piece, word)


class _Simple(NamedTuple):
    words: list[str]
    outputs: list[str]
    documents: list[str]
    line: int
    # The operator that ends it.
    end: str


def _split(text: str) -> Iterator[_Simple]:
    position, line, redirect = 0, 1, ""
    current, waiting, done = _Simple([], [], [], 1, ""), [], []
    text += "\n"
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise Unreadable
        position, word = token.end(), token.group()
        if token.lastgroup == "redirect":
            redirect = word.lstrip("0123456789") if word[0] != "2" else "<"
        elif token.lastgroup == "word":
            if redirect in ("<<", "<<-"):
                waiting.append((expand(word, {}), current.documents))
            elif redirect == "<<<":
                current.documents.append(word)
            elif not redirect or redirect in (">", ">>", ">|", "&>", "&>>"):
                current = (
                    current if current.words or current.outputs else current._replace(line=line)
                )
                (current.outputs if redirect else current.words).append(word)
            redirect = ""
        elif token.lastgroup == "operator":
            done.append(current._replace(end=word))
            current = _Simple([], [], [], line, "")
        line += word.count("\n")
        if word == "\n":
            for delimiter, documents in waiting:
                end = re.compile(rf"(?m)^\t*{re.escape(delimiter)}\r?$").search(text, position)
                documents.append(text[position : end.start() if end else None])
                line, position = line + documents[-1].count("\n"), end.end() if end else len(text)
            yield from done
            waiting, done = [], []


def commands(text: str, known: Mapping[str, str], stop_on_error: bool = False) -> Iterator[Command]:
    simple = list(_split(text))
    variables, blocks = dict(known), []
    doubtful, timing, chained = False, PROMPT, False
    piped: list[str] = []
    for index, (raw, outputs, documents, line, end) in enumerate(simple):
        words = list(raw)
        while words and (
            words[0] in _OPENERS
            or words[0] in ("then", "do", "else", "elif", "!", "{", "}", "fi", "done", "esac")
        ):
            keyword = words.pop(0)
            if keyword in _OPENERS or keyword == "{":
                # A brace after `name()` or `||` begins something that may not run.
                after_name = any(s.end == ")" for s in simple[max(index - 2, 0) : index])
                blocks.append(keyword != "{" or after_name or chained)
            elif keyword in ("}", "fi", "done", "esac") and blocks:
                blocks.pop()
            if keyword in ("for", "select") and words:
                # What its values begin with tells which keys a loop over /proc/sys can reach.
                start = posixpath.commonprefix([expand(word, variables) for word in words[2:]])
                variables[words[0]] = re.split(r"[*?[{\0]", start)[0] + ANY
                words = []
        if words[:1] == ["function"]:
            blocks += [True] * ("{" in words)
            words = words[words.index("{") + 1 :] if "{" in words else []
        sure = not (doubtful or chained or any(blocks))
        words = words[1:] if words[:1] in (["export"], ["local"], ["readonly"]) else words
        inner = [
            found.strip("`").removeprefix("$")
            for w in raw
            for found in re.findall(_SUBSTITUTION, w)
        ]
        while words and (assignment := re.match(r"(\w+)=(.*)", words[0], re.DOTALL)):
            variables[assignment[1]] = expand(assignment[2], variables) if sure else ANY
            words.pop(0)
        words = [expand(word, variables) for word in words]
        name = words[0].rpartition("/")[2] if words else ":"
        # An & puts the whole list or group before it into the background.
        rest = (s.end for s in simple[index : index + 50] if s.end not in ("&&", "||", "|", ")"))
        grouped = any(
            s.end == "&" and s.words[:1] in ([], ["}"], ["done"])
            for s in simple[index : index + 50]
        )
        when = BACKGROUND if next(rest, "") == "&" or grouped else timing
        if words or outputs or inner:
            yield Command(
                words,
                line,
                sure,
                when,
                [expand(o, variables) for o in outputs],
                piped,
                inner + documents,
            )
        if name == "exit" and sure:
            return
        if name == "read":
            variables.update(dict.fromkeys(words[1:], ANY))
        stop_on_error |= name == "set" and bool(re.search(r" -\w*e", " ".join(words)))
        doubtful |= name == "exit" or (
            stop_on_error and name not in _HARMLESS and end != "||" and not any(blocks)
        )
        timing = AFTER_SLEEP if name == "sleep" or {"while", "until"} & set(raw[:1]) else timing
        piped = words if end == "|" else []
        if raw or end not in ("\n", "("):
            chained = (
                end == "||"
                or (end in ("&&", "|") and chained)
                or (end == "&&" and name not in _HARMLESS)
            )
