"""The commands of a shell script, and of each whether it surely runs, when, and in which folder.

This is no shell. What it cannot work out becomes ANY in a word, or a command that is not sure.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .events import AFTER_SLEEP, ANY, BACKGROUND, PROMPT
from .syntax import LONGEST_VALUE, Simple, Unreadable, expand, split, substitutions

_OPENERS = {"if", "case", "for", "while", "until", "select", "{"}
_CLOSERS = {"}", "fi", "done", "esac"}
_KEYWORDS = {*_OPENERS, *_CLOSERS, "then", "do", "else", "elif", "!"}
# These do not fail, so they stop neither an && nor a script under -e.
_HARMLESS = {
    "cd", "sleep", "echo", "printf", "true", ":", "set", "export", "logger", "sysctl", "modprobe", "tee",
}  # fmt: skip
_DECLARERS = ("export", "local", "readonly", "declare", "typeset")
_ASSIGNMENT = re.compile(r"(\w+)(\[[^\]]*\]|\+)?=(.*)", re.DOTALL)
_LOOK_AHEAD = 50
_DEEPEST = 100
_MOST_FIELDS = 100


class Command(NamedTuple):
    words: list[str]
    line: int
    sure: bool
    timing: int
    # Whether it is in a loop that never ends.
    endless: bool
    # The working directory.
    folder: str
    # Files that its output goes to.
    outputs: list[str]
    # The words of the command that is piped into it.
    piped: list[str]
    substitutions: list[str]
    documents: list[str]


class _Block(NamedTuple):
    doubtful: bool
    endless: bool
    # The working directory at its start.
    folder: str
    subshell: bool


def absolute(path: str, folder: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _in_background(following: Sequence[Simple]) -> bool:
    """An & puts the whole list or group before it into the background."""
    ends = (s.end for s in following if s.end not in ("&&", "||", "|", ")"))
    return next(ends, "") == "&" or any(
        s.end == "&" and s.words[:1] in ([], ["}"], ["done"]) for s in following
    )


class _Flow:
    """What is known at one point of a script."""

    def __init__(self, text: str, known: Mapping[str, str], folder: str, strict: bool) -> None:
        self.simple = split(text)
        self.variables = dict(known)
        self.folder = folder
        self.stop_on_error = strict
        self.blocks: list[_Block] = []
        self.doubtful = self.chained = self.moved_in_chain = False
        self.timing = PROMPT
        self.has_way_out = bool(re.search(r"\b(break|return)\b", text))
        self.has_background = any(simple.end == "&" for simple in self.simple)

    def _open(self, keyword: str, rest: list[str], index: int) -> None:
        if len(self.blocks) > _DEEPEST:
            raise Unreadable
        always = keyword == "while" and rest[:1] in (["true"], [":"], ["sleep"])
        endless = always and not self.has_way_out
        # A brace after `name()` or `||` begins something that may not run.
        after_name = any(s.end == ")" for s in self.simple[max(index - 2, 0) : index])
        plain = endless or (keyword in ("{", "(") and not after_name)
        self.blocks.append(_Block(self.chained or not plain, endless, self.folder, keyword == "("))

    def _forget_folder(self) -> None:
        """After a `cd` that may not have run."""
        self.folder = f"/proc/sys/{ANY}" if self.folder.startswith("/proc/sys") else ANY

    def _close(self) -> None:
        block = self.blocks.pop()
        if block.subshell:
            self.folder = block.folder
        elif block.doubtful and block.folder != self.folder:
            self._forget_folder()

    def _after_keywords(self, words: list[str], index: int) -> list[str]:
        for at, keyword in enumerate(words):
            if keyword == "function":
                if "{" not in words[at : at + 3]:
                    return []
                self._open(keyword, [], index)
                return words[words.index("{", at) + 1 :]
            if keyword not in _KEYWORDS:
                return words[at:]
            if keyword in _OPENERS:
                self._open(keyword, words[at + 1 : at + 2], index)
            elif keyword in _CLOSERS and self.blocks:
                self._close()
            if keyword in ("for", "select") and words[at + 1 :]:
                # What its values begin with tells which keys a loop over /proc/sys can reach.
                values = [expand(word, self.variables) for word in words[at + 3 :]]
                start = re.split(r"[*?[{\0]", posixpath.commonprefix(values))[0]
                self.variables[words[at + 1]] = start[:LONGEST_VALUE] + ANY
            if keyword in ("for", "select", "case"):
                break
        return []

    def _after_assignments(self, words: list[str], lasting: bool) -> list[str]:
        declares = bool(words) and words[0] in _DECLARERS
        for at, word in enumerate(words):
            if assignment := _ASSIGNMENT.match(word):
                name, partly, value = assignment.groups()
                known = lasting and not partly and not value.startswith("(")
                self.variables[name] = expand(value, self.variables) if known else ANY
            elif not declares:
                return words[at:]
        return []

    def _fields(self, words: list[str]) -> Iterator[str]:
        for word in words:
            text = expand(word, self.variables)
            bare = re.fullmatch(r"\$\{?\w+\}?", word)
            yield from text.split(None, _MOST_FIELDS) if bare else [text]

    def _note(self, name: str, words: list[str], simple: Simple) -> None:
        """What a command means for those after it."""
        if name == "read":
            self.variables.update(dict.fromkeys(words[1:], ANY))
        elif name in ("cd", "pushd", "popd"):
            target = words[-1] if len(words) > 1 and words[-1][:1] not in "-~" else ANY
            self.folder = absolute(target, self.folder) if target[0] != ANY else ANY
            self.folder = self.folder if len(self.folder) < LONGEST_VALUE else ANY
            self.moved_in_chain |= self.chained
        elif name == "set" and re.search(r" -\w*e", " ".join(words)):
            self.stop_on_error = True
        elif name == "sleep" or simple.words[:1] in (["while"], ["until"]):
            self.timing = AFTER_SLEEP
        is_condition = simple.words[:1] in (["if"], ["elif"], ["while"], ["until"])
        stops = self.stop_on_error and name not in _HARMLESS and simple.end not in ("||", "(")
        self.doubtful |= name == "exit" or (stops and not is_condition)

    def _pass_operator(self, may_fail: bool, simple: Simple, index: int) -> None:
        if simple.end == "(":
            self._open("(", [], index)
        elif simple.end == ")" and self.blocks and self.blocks[-1].subshell:
            self._close()
        if simple.words or simple.end not in ("\n", "("):
            goes_on = self.chained and simple.end in ("&&", "|")
            self.chained = simple.end == "||" or goes_on or (simple.end == "&&" and may_fail)
        if self.moved_in_chain and not self.chained:
            self.moved_in_chain = False
            self._forget_folder()

    def commands(self) -> Iterator[Command]:
        piped: list[str] = []
        for index, simple in enumerate(self.simple):
            words = self._after_keywords(simple.words, index)
            in_line = not (self.chained or any(block.doubtful for block in self.blocks))
            # What a subshell sets, and its exit, end with it.
            lasting = in_line and not any(block.subshell for block in self.blocks)
            sure = in_line and not self.doubtful
            words = list(self._fields(self._after_assignments(words, lasting)))
            inner = [found for word in simple.words for found in substitutions(word)]
            # `name()` defines a function, and runs nothing.
            if (words or simple.outputs or inner) and simple.end != "(":
                endless = any(block.endless for block in self.blocks)
                detached = self.has_background and _in_background(
                    self.simple[index : index + _LOOK_AHEAD]
                )
                outputs = [expand(output, self.variables) for output in simple.outputs]
                yield Command(
                    words, simple.line, sure, BACKGROUND if detached or endless else self.timing,
                    endless, self.folder, outputs, piped, inner, simple.documents,
                )  # fmt: skip
            name = words[0].rpartition("/")[2] if words else ":"
            if name == "exit" and lasting:
                return
            self._note(name, words, simple)
            # With no words, it is the end of a block or an assignment, and may have failed.
            self._pass_operator(not words or name not in _HARMLESS, simple, index)
            piped = words if simple.end == "|" else []


def commands(
    text: str, known: Mapping[str, str], folder: str = ANY, stop_on_error: bool = False
) -> list[Command]:
    return list(_Flow(text, known, folder, stop_on_error).commands())
