"""The arguments that a systemd service runs with, and those that its next start would give it."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from ..files import Tree
from ..kernel.boot.events import Setting, ini
from ..machine import Machine
from .installed import KUBELET_FLAGS, unit_files

# Stands among the words for the flags in kubeadm-flags.env, which a plan may change.
KUBEADMS_FLAGS = "$KUBELET_KUBEADM_ARGS"
_ASSIGNMENT = re.compile(
    r"""(?ms)^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|((?:\\.|[^\n\\])*))"""
)


class CommandLine(TypedDict, total=False):
    """A service's arguments, without the program. A key is absent if that is not known."""

    running: list[str]
    next: list[str]
    # The unit or drop-in that gives the next ones, and the line in it.
    file: str
    line: int
    # Each path among the arguments, with its links followed.
    resolved: dict[str, str]


def _in_force(settings: Sequence[Setting], name: str) -> list[Setting]:
    """The assignments of one name. An empty one drops those before it."""
    kept: list[Setting] = []
    for setting in settings:
        if setting.name == name:
            kept = [*kept, setting] if setting.value else []
    return kept


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """The variables of an environment file."""
    for name, *spellings in _ASSIGNMENT.findall(text.replace("\r\n", "\n")):
        value = "".join(spellings).replace("\\\n", "")
        yield name, value.replace('\\"', '"').strip()


def _environment(tree: Tree, settings: Sequence[Setting]) -> dict[str, str]:
    """The service's variables. Its files beat its unit, and a later file beats an earlier one."""
    variables = {}
    for setting in _in_force(settings, "Environment"):
        for word in shlex.split(setting.value):
            name, _equals, value = word.partition("=")
            variables[name] = value
    for setting in _in_force(settings, "EnvironmentFile"):
        path = setting.value.lstrip("-")
        variables.update(_assignments(tree.read(path) or ""))
        if tree.resolve(path) == tree.resolve(KUBELET_FLAGS):
            variables[KUBEADMS_FLAGS[1:]] = KUBEADMS_FLAGS
    return variables


def _expanded(word: str, variables: Mapping[str, str]) -> list[str]:
    """$NAME gives any number of words, and ${NAME} stays within one."""
    if re.fullmatch(r"\$\w+", word):
        return shlex.split(variables.get(word[1:], ""))
    return [re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], ""), word)]


def _next_start(tree: Tree, program: str) -> CommandLine:
    """Empty if there is no unit, and with no arguments if the unit leaves them to a script."""
    settings = list(ini(tree, unit_files(tree, program)))
    starts = _in_force(settings, "ExecStart")
    if not starts:
        return {}
    start = starts[-1]
    line: CommandLine = {"file": start.file, "line": start.line}
    try:
        command, *words = shlex.split(start.value)
        variables = _environment(tree, settings)
        arguments = [part for word in words for part in _expanded(word, variables)]
    except ValueError:  # A quote is not closed.
        return line
    if posixpath.basename(command) == program:
        line["next"] = arguments
    return line


def command_line(machine: Machine, program: str, usual_paths: Sequence[str]) -> CommandLine:
    """`usual_paths` are resolved too, so that a link to one of them can be told from another file."""
    tree = machine.tree
    line = _next_start(tree, program)
    for process in machine.processes(program)[:1] if tree.live else ():
        line["running"] = process.argv[1:]
    words = [*line.get("running", ()), *line.get("next", ()), *usual_paths]
    values = (word.rpartition("=")[2] for word in words)
    line["resolved"] = {path: tree.resolve(path) for path in values if path.startswith("/")}
    return line
