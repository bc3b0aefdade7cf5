"""What commands and scripts do to sysctls, modules and swap.

A call that cannot be followed is a doubt about every key, if the administrator wrote it. In a file
that a package shipped it is passed over, or no ordinary host would have a certain answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ...files import Tree
from .. import script
from ..keys import module_name, normalise
from . import mentions, release, shell, sysctl_command, sysctl_files
from .events import AFTER_SLEEP, ALL_OF_FSTAB, ANY, BACKGROUND, LOAD, SET, SWAP_ON, Event
from .origin import Origin
from .syntax import Unreadable
from .wrappers import unwrap

PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# What editors and package managers leave beside a file.
LEFTOVER = re.compile(r"^\.|[~,]$|\.(rpm(save|new|orig)|dpkg-\w+|swp|cfsaved)$")
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_INTERPRETER = re.compile(r"(python|perl|ruby|node|php)[\d.]*")
_FIREWALLS = {
    "iptables", "ip6tables", "iptables-restore", "ip6tables-restore", "nft", "conntrack", "ipvsadm",
}  # fmt: skip
# These neither run nor write into what their arguments name.
_PASSIVE = {
    "cat", "test", "[", "[[", "grep", "egrep", "ls", "echo", "printf", "head", "tail", "read", "logger",
    "stat", "which", "type", "cd", "pushd", "tar", "zip", "gzip", "rsync", "scp", "git", "restic", "borg",
    "diff", "cmp", "cut", "wc", "sort", "tr", "sed", "chmod", "chown", "touch", "rm", "mv", "ln", "mkdir",
    "install", "basename", "dirname", "readlink", "realpath", "md5sum", "sha256sum", "pgrep", "pidof",
    "pkill", "mail", "ssh", "curl", "wget", "mount", "umount", "mountpoint",
}  # fmt: skip
_SYSCTL_FILES = re.compile(r"/(etc|run|usr/lib|usr/local/lib|lib)/sysctl\.(d/.*(\.conf|\0)|conf)")
_DEEPEST = 12
_LONGEST_OWN = 1 << 22
_LONGEST_PACKAGED = 1 << 18
_MOST_EVENTS = 20_000


OfUnit = Callable[["Scripts", str], Iterable[Event]]


class Call(NamedTuple):
    """Where a command is written, and the folder that it runs in."""

    file: str
    line: int | None = None
    folder: str = ANY


def _printed(words: list[str]) -> str | None:
    """The output of a plain echo or printf."""
    name, arguments = (words[0].rpartition("/")[2], words[1:]) if words else ("", [])
    if name == "printf" and arguments[:1] in (["%s"], ["%s\\n"], ["%d"], ["%d\\n"]):
        arguments = arguments[1:]
    text = " ".join(arguments[1:] if arguments[:1] == ["-n"] else arguments).removesuffix("\\n")
    return text if name in ("echo", "printf") and not re.search(r"[\0\\%]|^-[a-z]", text) else None


def _written(target: str, value: str | None, call: Call) -> Iterator[Event]:
    """What writing to a file does."""
    path = target if target.startswith(ANY) else shell.absolute(target, call.folder)
    if path.startswith("/proc/sys/") and not path.startswith("/proc/sys/fs/binfmt_misc"):
        key = normalise(path.removeprefix("/proc/sys"))
        yield Event(SET, key, value, call.file, call.line, ANY not in key)
    elif _SYSCTL_FILES.fullmatch(path):
        yield Event(SET, ANY, None, call.file, call.line, sure=False)


def _modules(name: str, arguments: list[str], call: Call) -> Iterator[Event]:
    removes = name == "rmmod" or bool({"-r", "--remove"} & set(arguments))
    plain = [word for word in arguments if not word.startswith("-")]
    for module in plain if removes or "-a" in arguments else plain[:1]:
        value = None if removes else ""
        yield Event(LOAD, module_name(module), value, call.file, call.line, ANY not in module)


def _last_of_each(events: Iterable[Event]) -> list[Event]:
    """Scripts that call each other many times would else multiply their events."""
    return list(dict.fromkeys(reversed(list(events))))[::-1]


def maybe(events: Iterable[Event]) -> Iterator[Event]:
    return (event.provided(False) for event in events)


class Scripts:
    def __init__(self, tree: Tree, of_unit: OfUnit = lambda scripts, name: ()) -> None:
        """`of_unit` gives the events of a service that a script starts."""
        self.tree = tree
        self._origin = Origin(tree)
        self._of_unit = of_unit
        self._open: list[str] = []
        self._depth = 0
        self._files: dict[tuple[str, bool, str], list[Event]] = {}
        self._programs: dict[str, str | None] = {}

    def _unknown(self, call: Call) -> Iterator[Event]:
        """It may take any time, as a daemon does, so it is not worth a wait of Lockstep's own."""
        if self._origin.own(call.file):
            yield Event(SET, ANY, None, call.file, call.line, sure=False, timing=AFTER_SLEEP)

    def file(self, path: str, as_shell: bool = False, folder: str = ANY) -> list[Event]:
        """A program's events. Of a compiled one nothing is known."""
        path = self.tree.resolve(path)
        if path in self._open or path.startswith(("/proc/", "/sys/", "/dev/", "/run/")):
            return []
        if (known := (path, as_shell, folder)) not in self._files:
            self._open.append(path)
            try:
                self._files[known] = _last_of_each(self._narrowed(path, self._read(*known)))
            except PermissionError:
                self._files[known] = [Event(SET, ANY, None, path, sure=False)]
            finally:
                self._open.pop()
        return self._files[known]

    def _narrowed(self, path: str, events: Iterable[Event]) -> Iterator[Event]:
        """A package's script that computes a key sets one that it, or its files in /etc, name."""
        for event in events:
            if event.name.strip(ANY) or event.file != path or self._origin.own(path):
                yield event
            elif event.kind == SET:
                text = self.tree.start(path, _LONGEST_OWN)
                named = sorted(set(re.findall(r"/etc/(?!sysctl)[\w./-]+", text)))
                text += "".join(self.tree.start(other, 1 << 16) for other in named)
                keys = mentions.named_keys(re.sub(r"(?m)^[ \t]*#.*", "", text))
                yield from (event._replace(name=key, value=None) for key in keys)

    def _read(self, path: str, as_shell: bool, folder: str) -> Iterator[Event]:
        if path == script.PATH:
            yield from script.events(self.tree)
            return
        if not (text := self.tree.start(path, _LONGEST_OWN)) or "\0" in text:
            return
        first = text[:200].partition("\n")[0]
        call = Call(path, None, folder)
        if not (as_shell or re.match(rf"(?!#!)|.*\b({'|'.join(_SHELLS)})\b", first)):
            yield from self._foreign(text, call)
        elif len(text) == _LONGEST_OWN or (
            len(text) > _LONGEST_PACKAGED and not self._origin.own(path)
        ):
            yield from mentions.writes(text, path)
            yield from self._unknown(call)
        else:
            # With a carriage return in its first line, the kernel finds no interpreter.
            runs = as_shell or (first.startswith("#!") and not first.endswith("\r"))
            found = self.text(text, call, {"0": path}, bool(re.match(r"#!.* -\w*e", first)))
            yield from (event.provided(runs) for event in found)

    def _foreign(self, text: str, call: Call) -> Iterator[Event]:
        """A script in another language than the shell's."""
        yield from mentions.writes(text, call.file, call.line)
        for program, line in mentions.calls(text) if self._origin.own(call.file) else ():
            yield from maybe(self._run(program, call._replace(line=call.line or line)))

    def text(
        self, text: str, call: Call, variables: Mapping[str, str] | None = None,
        stop_on_error: bool = False,
    ) -> list[Event]:  # fmt: skip
        """The events of shell commands. Without a line in `call`, each has its own."""
        found: list[Event] = []
        self._depth += 1
        try:
            if self._depth > _DEEPEST:
                return list(self._unknown(call))
            for command in shell.commands(text, variables or {}, call.folder, stop_on_error):
                here = Call(call.file, call.line or command.line, command.folder)
                for event in self._command(command, here):
                    timed = event._replace(timing=max(event.timing, command.timing))
                    found.append(
                        (timed.recurring() if command.endless else timed).provided(command.sure)
                    )
                if len(found) > _MOST_EVENTS:
                    raise Unreadable
        except Unreadable:
            found = [*mentions.writes(text, call.file, call.line), *self._unknown(call)]
        finally:
            self._depth -= 1
        return found

    def _command(self, command: shell.Command, call: Call) -> Iterator[Event]:
        for inner in command.substitutions:
            yield from maybe(self.text(inner, call))
        words = unwrap(command.words).words
        name = words[0].rpartition("/")[2] if words else ""
        if name == "tee":
            for target in (word for word in words[1:] if not word.startswith("-")):
                yield from _written(target, _printed(command.piped), call)
        for target in command.outputs:
            yield from _written(target, _printed(command.piped if name == "tee" else words), call)
        if command.documents and name in (*_SHELLS, "at", "su"):
            events = self.text("\n".join(command.documents), call)
            yield from maybe(e._replace(timing=BACKGROUND) if name == "at" else e for e in events)
        elif command.documents and _INTERPRETER.fullmatch(name):
            yield from self._foreign("\n".join(command.documents), call)
        elif name != "tee":
            yield from self.program(command.words, call)

    def program(self, words: list[str], call: Call) -> Iterator[Event]:
        """The events of one command, given as its words."""
        words, detached = unwrap(words)
        for event in self._program(words, call) if words else ():
            yield event._replace(timing=BACKGROUND) if detached else event

    def _program(self, words: list[str], call: Call) -> Iterator[Event]:
        name = words[0].rpartition("/")[2]
        arguments = words[1:]
        plain = [word for word in arguments if not word.startswith("-")]
        if name in _PASSIVE or words[0].startswith("(("):
            return
        if name == "sysctl":
            yield from sysctl_command.procps(
                self.tree, arguments, call.folder, call.file, call.line
            )
        elif name == "systemd-sysctl":
            yield from sysctl_command.systemd(self.tree, arguments)
        elif name in ("systemctl", "service"):
            yield from self._systemctl(plain, call)
        elif name in ("modprobe", "rmmod"):
            yield from _modules(name, arguments, call)
        elif name in _FIREWALLS:
            yield Event(LOAD, "nf_conntrack", "", call.file, call.line, sure=False)
        elif name == "swapon":
            if arguments and not any(re.match(r"-s$|--show|--summary", w) for w in arguments):
                device = " ".join(plain).replace(ANY, "?") or ALL_OF_FSTAB
                yield Event(SWAP_ON, device, "", call.file, call.line)
        elif name in ("cp", "dd"):
            for target in plain[-1:] if name == "cp" else [w[3:] for w in plain if w[:3] == "of="]:
                yield from _written(target, None, call)
        elif name == "eval":
            yield from self.text(" ".join(arguments).replace(ANY, "$_"), call)
        elif name in (*_SHELLS, "su", "runuser", ".", "source", "at"):
            yield from self._shell(name, arguments, call)
        elif name == "run-parts":
            if plain and not {"--list", "--test"} & set(arguments):
                yield from self._run_parts(plain[-1], "--regex" in " ".join(arguments), call)
        elif _INTERPRETER.fullmatch(name):
            yield from self._interpreter(arguments, plain, call)
        else:
            yield from self._run(words[0], call)
            yield from self._handed(words, call)

    def _systemctl(self, words: list[str], call: Call) -> Iterator[Event]:
        names = [word.removesuffix(".service") for word in words]
        if {"systemd-sysctl", "procps"} & set(names):
            if {"restart", "reload", "force-reload"} & set(names):
                yield from sysctl_files.as_systemd(self.tree)
        elif {"start", "restart"} & set(names) and self._origin.own(call.file):
            for unit in (f"{name}.service" for name in names):
                if unit not in self._open and len(self._open) < _DEEPEST:
                    self._open.append(unit)
                    try:
                        events = list(maybe(self._of_unit(self, unit)))
                    finally:
                        self._open.pop()
                    yield from events

    def _shell(self, name: str, arguments: list[str], call: Call) -> Iterator[Event]:
        at = next((at for at, w in enumerate(arguments) if re.fullmatch(r"-\w*c|--command", w)), -1)
        plain = [
            w for w in arguments[at + 1 :] if not re.fullmatch(r"[-+].*|pipefail", w, re.DOTALL)
        ]
        if at >= 0 and plain:
            yield from self.text(plain[0].replace(ANY, "${_}"), call)
        elif name in ("su", "runuser"):
            yield from self._handed([name, *arguments], call)
        elif name == "at" or not plain or ANY in (path := shell.absolute(plain[0], call.folder)):
            yield from self._unknown(call)
        else:
            yield from self.file(path, as_shell=True, folder=call.folder)

    def _interpreter(self, arguments: list[str], plain: list[str], call: Call) -> Iterator[Event]:
        if {"-c", "-e", "-r"} & set(arguments):
            yield from self._foreign("\n".join(plain), call)
        elif (
            "-m" in arguments or not plain or ANY in (path := shell.absolute(plain[0], call.folder))
        ):
            yield from self._unknown(call)
        # An archive, such as that of the timer for snapshots, counts as a compiled program.
        elif "\0" not in (text := self.tree.start(path, _LONGEST_OWN)):
            yield from self._foreign(text, Call(path))

    @cached_property
    def _debian_names(self) -> bool:
        return not release.runs_every_part(self.tree)

    def _run_parts(self, folder: str, any_name: bool, call: Call) -> Iterator[Event]:
        if ANY in (folder := shell.absolute(folder, call.folder)):
            yield from self._unknown(call)
            return
        for name in self.tree.names(folder):
            usual = (
                re.fullmatch(r"[\w-]+", name) if self._debian_names else not LEFTOVER.search(name)
            )
            if usual or any_name:
                found = self._run(f"{folder}/{name}", call)
                yield from maybe(found) if any_name else found

    def _find(self, name: str) -> str | None:
        if name not in self._programs:
            places = [name] if "/" in name else [f"{folder}/{name}" for folder in PATH]
            runnable = (p for p in places if self.tree.mode(p) & 0o111 and self.tree.is_file(p))
            self._programs[name] = next(runnable, None) if len(name) < 256 else None
        return self._programs[name]

    def _run(self, program: str, call: Call) -> Iterator[Event]:
        if "/" in program:
            program = shell.absolute(program, call.folder)
        if re.search(r"\0|/.*[*?]|^~|^/(run|tmp)/", program[:4096]):
            yield from self._unknown(call)
        elif path := self._find(program):
            yield from self.file(path, folder=call.folder)

    def _handed(self, words: list[str], call: Call) -> Iterator[Event]:
        """What a function or a tool that Lockstep does not know may do with its arguments."""
        names = [word.rpartition("/")[2] for word in words]
        if names[0].endswith("awk"):
            text = " ".join(words)
            yield from mentions.writes(text, call.file, call.line) if ">" in text else ()
        elif "sysctl" in names:
            yield from maybe(self._program(words[names.index("sysctl") :], call))
        elif names[0] != "find" or "-exec" in words:
            for word in words[1:]:
                if re.match(r"[\w./-]+=|/proc/sys/(?!fs/binfmt_misc)", word):
                    for key in mentions.named_keys(word.partition("=")[0]):
                        yield Event(SET, key, None, call.file, call.line, sure=False)
            if self._origin.own(call.file):
                yield from (e._replace(timing=BACKGROUND) for e in self._started(words, call))

    def _started(self, words: list[str], call: Call) -> Iterator[Event]:
        """A tool may start a program that it is given, as screen and start-stop-daemon do."""
        for before, word in zip(words, words[1:]):
            path = word.removeprefix("--exec=")
            if (before, word) == ("-exec", "{}") or word.rpartition("/")[2] in _SHELLS:
                yield from self._unknown(call)
            elif re.fullmatch(r"\.?/[^*?\0]*", path) and not path.startswith(("/run/", "/tmp/")):
                yield from maybe(self._run(path, call))
