"""The keys that a program may write, judged from a text that is not followed as shell."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import knowledge
from ..keys import normalise
from .events import ANY, SET, Event

_TOP = r"(?:abi|debug|dev|fs|kernel|net|sunrpc|user|vm)"
_KEY = re.compile(rf"(/proc/sys/)([\w./-]*)(\S?)|(?<![\w.-])()({_TOP}[./][\w./-]*)(\S?)")
_SYSCTL_WRITES = re.compile(
    r"\bsysctl\b(?![./-]).{0,200}?(?:(?<![\w-])(?:-q?e?[wp]q?|--write|--system|--load)\b|[\w}]=)"
)
_WRITES = re.compile(
    r"""["'](?:[wa]b?\+?|r\+b?|>>?)["']|(?i:write|\bput)|O_WRONLY|O_RDWR|\btee\b|>\s?["']?/proc/sys"""
)
_OPENS_TO_READ = re.compile(
    r"""(?i:read)|get_contents|\b(?:cat|grep|exists|isfile)\b|\bf?open\b|<\s?["']?/proc/sys"""
)
_OPENS_TO_WRITE = re.compile(
    r"""["'](?:[wa]b?\+?|r\+b?|>>?)["']|write_(?:text|bytes)|(?i:write_?file|file\.write|put_contents)"""
    r"""|O_WRONLY|O_RDWR|\btee\b|>\s?["']?/proc/sys"""
)
_READ_CALL = re.compile(r"""\bopen\([^(),>]*(?:,\s*["']r[bt]?["'])?\)""")
_ASSIGNED = re.compile(r"\s*(?:(?:my|our|const|let|var)\s+)?\$?(\w+)\s*=")
_CALL = re.compile(
    r"""(?:\bsubprocess\.(?:run|call|check_call|check_output|Popen)|\bos\.(?:system|popen)|(?<![\w.])system)"""
    r"""\(\s{0,200}\[?\s{0,200}(?:f?["']([\w./-]+)[\s"'])?"""
)
_LONGEST_ROW = 2000


def named_keys(text: str) -> list[str]:
    """A name that goes on in a variable, or is only a folder, stands for all that begin so."""
    found = []
    for match in _KEY.finditer(text):
        in_proc, name, after = (group for group in match.groups() if group is not None)
        key = normalise(name)
        goes_on = after in ("$", "%", "{", "*", ANY)
        if knowledge.about(key):
            found.append(key)
        elif in_proc and key:
            found.append(key + ANY if goes_on or knowledge.begins_a_key(key) else key)
        # Outside /proc/sys, dev/ is a device, and one word with a full stop ends a sentence.
        elif not name.startswith("dev/") and (goes_on or ("." in key and name[-1] in "./")):
            found += [key + ANY] if knowledge.begins_a_key(key) else []
    return list(dict.fromkeys(found))


def _writes_to_proc(row: str, written: set[str]) -> bool:
    """`written` has the words of the program's lines that open something for writing."""
    if _OPENS_TO_WRITE.search(row):
        return True
    if _OPENS_TO_READ.search(row):
        return False
    if assigned := _ASSIGNED.match(row):
        return assigned[1] in written or bool(_WRITES.search(row))
    return bool(written or _WRITES.search(row))


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Numbered, without comments, and without the calls that only open a file to read it."""
    rows = [row[:_LONGEST_ROW] for row in text.split("\n")]
    for number, row in enumerate(rows, start=1):
        if re.search(r"""sysctl["'],\s*$""", row):  # A list of arguments that goes on.
            yield number, " ".join(rows[number - 1 : number + 4])
        elif not row.lstrip().startswith(("#", "//")):
            yield from ((number, part) for part in _READ_CALL.sub("", row).split(";"))


def writes(text: str, file: str, line: int | None = None) -> Iterator[Event]:
    """A doubt for each such key. Reading one, or naming the word sysctl, is no write."""
    if "sysctl" not in text and "/proc/sys" not in text:
        return
    rows = list(_statements(text))
    in_proc = [(number, row) for number, row in rows if re.search(r"/proc/sys\b", row)]
    opening = (row for _, row in rows if _OPENS_TO_WRITE.search(row)) if in_proc else ()
    written = {word for row in opening for word in re.findall(r"\w+", row)}
    found = [(number, row) for number, row in in_proc if _writes_to_proc(row, written)]
    found += [(n, row) for n, row in rows if "sysctl" in row and _SYSCTL_WRITES.search(row)]
    computed = None
    for number, row in sorted(set(found)):
        keys = named_keys(row)
        computed = computed or (None if keys else number)
        yield from (Event(SET, key, None, file, line or number, sure=False) for key in keys)
    # Where a key is put together, it is taken to be one that the program names elsewhere.
    if computed:
        for key in named_keys("\n".join(row for _, row in rows)) or [ANY]:
            yield Event(SET, key, None, file, line or computed, sure=False)


def calls(text: str) -> Iterator[tuple[str, int]]:
    """The programs that a Python, Perl or Ruby script starts, with their lines. ANY if computed."""
    for number, row in enumerate(rows := text.split("\n"), start=1):
        if "(" in row and not row.lstrip().startswith("#"):
            joined = " ".join(part[:_LONGEST_ROW] for part in rows[number - 1 : number + 2])
            found = (match for match in _CALL.finditer(joined) if match.start() < len(row))
            yield from ((match[1] or ANY, number) for match in found)
