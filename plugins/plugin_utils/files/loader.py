"""YAML as kubeadm's Go library reads it, with a line for every value and a bound on the work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from ...module_utils.findings import Finding, Refusal
from ..model.located import Located, Path, Place, Position

DEEPEST = 100
MOST_FROM_ALIASES = 100_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.upper(), word.capitalize())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_MERGE = object()


class Number(float):
    """A float that remembers its spelling: 1.30 is a version, whatever YAML thinks."""

    text = ""


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.style or event.tag not in (None, "tag:yaml.org,2002:int", "tag:yaml.org,2002:bool"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and len(digits := text.replace("_", "")) < 80:
        if _INTEGER.fullmatch(digits):
            return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
        if _FLOAT.fullmatch(digits):
            number = Number(digits)
            number.text = text
            return number
    return text


@dataclass
class _Open:
    """A mapping or list that is being filled."""

    value: Any
    path: Path
    anchor: str | None
    size: int = 1
    height: int = 1
    key: Any = None
    merged: list[Any] = field(default_factory=list)


class _Builder:
    def __init__(self, file: str, offset: int, out: list[Finding]) -> None:
        self.file = file
        self.offset = offset
        self.out = out
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.expanded = 0
        self.stack: list[_Open] = []
        self.positions: dict[Path, Position] = {}

    def _fault(self, event: Any, problem: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

    def check_depth(self, height: int) -> None:
        if len(self.stack) + height > DEEPEST:
            raise Refusal(
                f"{self.file} is nested more than {DEEPEST} levels deep.",
                "give the kubeadm file alone",
            )

    def _key(self, event: Any, top: _Open, line: int) -> None:
        if not isinstance(event, yaml.ScalarEvent):
            raise self._fault(event, "a key must be plain text")
        if event.value == "<<" and not event.style:
            top.key = _MERGE
            return
        top.key, path = event.value, (*top.path, event.value)
        if top.key in top.value:
            message = (
                f"{top.key} is written twice, also on line {self.positions[path][1]}, and one of "
                "the values is lost."
            )
            self.out.append(
                Place("", self.file, line).error(
                    "key-duplicate", top.key, message, "keep one of the two"
                )
            )
        self.positions[path] = (self.file, line)

    def _alias(self, event: Any) -> tuple[Any, int, int]:
        if event.anchor not in self.anchors:
            raise self._fault(event, f"*{event.anchor} has no anchor before it")
        _, size, height = found = self.anchors[event.anchor]
        self.check_depth(height)
        self.expanded += size
        if self.expanded > MOST_FROM_ALIASES:
            raise Refusal(
                f"The aliases in {self.file} expand to more than {MOST_FROM_ALIASES:,} values.",
                "use fewer",
            )
        return found

    def _close(self, event: Any) -> tuple[Any, int, int]:
        done = self.stack.pop()
        for source in (
            s for merged in done.merged for s in (merged if isinstance(merged, list) else [merged])
        ):
            if not isinstance(source, dict):
                raise self._fault(event, "<< takes a mapping or a list of mappings")
            done.value.update(
                {key: value for key, value in source.items() if key not in done.value}
            )
        if done.anchor:
            self.anchors[done.anchor] = (done.value, done.size, done.height)
        return done.value, done.size, done.height

    def feed(self, event: Any) -> Located | None:
        """Returns a document when it is complete."""
        top = self.stack[-1] if self.stack else None
        line = event.start_mark.line + 1 + self.offset
        if isinstance(event, yaml.CollectionEndEvent):
            value, size, height = self._close(event)
        elif top and isinstance(top.value, dict) and top.key is None:
            self._key(event, top, line)
            return None
        else:
            path = (
                ()
                if not top
                else (*top.path, len(top.value) if isinstance(top.value, list) else top.key)
            )
            self.positions.setdefault(path, (self.file, line))
            if isinstance(event, yaml.CollectionStartEvent):
                self.check_depth(1)
                self.stack.append(
                    _Open(
                        {} if isinstance(event, yaml.MappingStartEvent) else [], path, event.anchor
                    )
                )
                return None
            value, size, height = (
                self._alias(event) if isinstance(event, yaml.AliasEvent) else (_scalar(event), 1, 0)
            )
            if isinstance(event, yaml.ScalarEvent) and event.anchor:
                self.anchors[event.anchor] = (value, size, height)
        if not self.stack:
            document = Located(value, (), self.positions)
            self.positions = {}
            self.anchors = {}
            return document
        top = self.stack[-1]
        top.size, top.height = top.size + size, max(top.height, height + 1)
        if isinstance(top.value, list):
            top.value.append(value)
        elif top.key is _MERGE:
            top.merged.append(value)
        else:
            top.value[top.key] = value
        top.key = None
        return None


def _syntax_error(error: yaml.YAMLError, text: str, file: str, offset: int) -> Finding:
    mark = getattr(error, "problem_mark", None)
    line = (
        mark.line
        if mark
        else text.count(
            "\n", 0, len(text.encode()[: getattr(error, "position", 0)].decode(errors="ignore"))
        )
    )
    rows = text.split("\n")
    line = min(line, len(text.rstrip("\n").split("\n")) - 1)
    problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    fix = "check the indentation and quotes, here and just above"
    if re.match(r" *\t", rows[line]):
        problem = "the line is indented with a tab"
        fix = "indent with spaces"
    return Place("", file, line + 1 + offset).error(
        "yaml-syntax", "-", f"This is not valid YAML: {problem}.", fix
    )


def documents(text: str, file: str, out: list[Finding], offset: int = 0) -> Iterator[Located]:
    """Each document is read alone, as kubeadm does, so a fault in one hides nothing in the next."""
    builder = _Builder(file, offset, out)
    for piece in re.split(r"(?m)^(?=---(?:\s|$))", text):
        try:
            for event in yaml.parse(piece, _LOADER):
                if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                    document = builder.feed(event)
                    if document and document.value is not None:
                        yield document
        except yaml.YAMLError as error:
            # libyaml looks ahead, and may meet a limit of its own first.
            builder.check_depth(DEEPEST + 1 if "nesting depth" in str(error) else 0)
            if not re.fullmatch(
                r"(?:(?:[%#].*)?\n)*", piece
            ):  # A directive belongs to the next piece.
                out.append(_syntax_error(error, piece, file, builder.offset))
            builder.stack = []
            builder.positions = {}
        builder.offset += piece.count("\n")
