"""What cloud-init runs at every boot. What it runs once for an instance is over by now."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from ...files import Tree
from . import cmdline
from .events import ANY, Event, config_files
from .scripts import Call, Scripts

_STATE = "/var/lib/cloud"
_WORD = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|[^,\[\]"'\s][^,\[\]]*)\s*(?:,|$)""")


def _scalar(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].replace("''", "'")
    if len(text) > 1 and text[0] == text[-1] == '"':
        return re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], text[1:-1])
    return text


def _flow(text: str) -> list[str] | None:
    """The items of `[a, "b"]`, unless it is nested."""
    text = text.strip()[1:-1].strip()
    items = []
    position = 0
    while item := _WORD.match(text, position):
        items.append(_scalar(item[1]))
        position = item.end()
    return items if position == len(text) else None


def _command(rows: list[str]) -> str:
    """One item of the list, as a line for the shell. Nodes have no YAML library."""
    first = rows[0].strip()
    if re.fullmatch(r"\|[-+\d]*", first):
        return "\n".join(row.strip() for row in rows[1:])
    if first.startswith("- "):
        return shlex.join(_scalar(row.strip()[2:]) for row in rows if row.strip())
    text = " ".join(row.strip() for row in rows[1 if first.startswith(">") else 0 :]).strip()
    if text.startswith("["):
        words = _flow(text.rpartition("]")[0] + "]")
        return shlex.join(words) if words else ANY
    return ANY if text.startswith(("*", "&", "!")) else _scalar(text)


def boot_commands(text: str) -> Iterator[tuple[int, str]]:
    """Each command under `bootcmd:`, with its line."""
    items: list[tuple[int, list[str]]] = []
    inside = False
    indent = 0
    for number, row in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        item = re.match(r"( *)-(?: |$)(.*)", row)
        if head := re.match(r"""["']?bootcmd["']?\s*:(.*)""", row):
            inside = True
            inline = head[1].partition(" #")[0].strip()
            listed = _flow(inline) if inline.startswith("[") else None
            if inline:
                yield from ((number, command) for command in ([ANY] if listed is None else listed))
        elif not inside or row.lstrip().startswith("#"):
            continue
        elif item and (not items or len(item[1]) <= indent):
            indent = len(item[1])
            items.append((number, [item[2]]))
        elif row[:1].strip():
            inside = False
        elif items:
            items[-1][1].append(row)
    yield from ((number, _command(rows)) for number, rows in items)


def _disabled(tree: Tree) -> bool:
    switched_off = ("cloud-init", "disabled") in cmdline.parameters(tree)
    return switched_off or tree.exists("/etc/cloud/cloud-init.disabled")


def _folder(tree: Tree, scripts: Scripts, folder: str) -> Iterator[Event]:
    for path in (f"{folder}/{name}" for name in tree.names(folder)):
        yield from scripts.file(path) if tree.mode(path) & 0o111 else ()


def early(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    if _disabled(tree):
        return
    yield from _folder(tree, scripts, f"{_STATE}/instance/boothooks")
    paths = [
        "/etc/cloud/cloud.cfg",
        *config_files(tree, "cloud/cloud.cfg.d", ".cfg", ["/etc"]),
        f"{_STATE}/instance/vendor-cloud-config.txt",
        f"{_STATE}/instance/cloud-config.txt",
    ]
    lists = {path: found for path in paths if (found := list(boot_commands(tree.read(path) or "")))}
    for path, commands in lists.items():
        for number, command in commands:
            # One file's list replaces another's, or is merged with it, by rules of their own.
            events = scripts.text(command, Call(path, number))
            yield from (event.provided(len(lists) == 1) for event in events)


def final(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    if not _disabled(tree):
        yield from _folder(tree, scripts, f"{_STATE}/scripts/per-boot")
