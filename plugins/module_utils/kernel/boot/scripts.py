"""What commands and scripts do to sysctls, modules and swap."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping

from ...files import Tree
from .. import script
from ..keys import module_name, normalise
from . import shell, sysctl_files
from .events import ALL_OF_FSTAB, ANY, BACKGROUND, LOAD, SET, SWAP_ON, Event

PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_WRAPPERS = (
    "sudo",
    "env",
    "exec",
    "command",
    "nice",
    "ionice",
    "busybox",
    "timeout",
    "flock",
    "time",
)
_DETACHERS = ("nohup", "setsid", "systemd-run", "at", "start-stop-daemon")
_FIREWALLS = (
    "iptables",
    "ip6tables",
    "iptables-restore",
    "ip6tables-restore",
    "nft",
    "conntrack",
    "ipvsadm",
)
_READERS = (
    "cat",
    "test",
    "[",
    "[[",
    "grep",
    "ls",
    "echo",
    "printf",
    "head",
    "read",
    "logger",
    "stat",
    "which",
    "type",
)
_KEY = re.compile(
    r"(?:/proc/sys/|\b(?=(?:abi|debug|dev|fs|kernel|net|sunrpc|user|vm)[./]))([\w./-]*)(\S?)"
)
# On every Debian from the installer. Its `sysctl -w $d` is for the key codes of old Macs alone.
_HARMLESS = ("/usr/bin/setupcon", "/bin/setupcon")
_DEEPEST, _LONGEST = 6, 1 << 19


def _proc_key(path: str) -> str | None:
    path = posixpath.normpath(path)
    return normalise("/" + path[10:]) if path.startswith("/proc/sys/") else None


def mentions(text: str, file: str, line: int | None = None) -> Iterator[Event]:
    """A doubt for each key that text we cannot follow may set."""
    for number, row in enumerate(text.split("\n"), start=1):
        if re.search(r"\bsysctl\b|/proc/sys\b", row) and not row.lstrip().startswith("#"):
            found = [(normalise(name), after) for name, after in _KEY.findall(row)]
            # A name that goes on in a variable, or is only a folder, stands for all that begin so.
            for key in [
                key + ANY * (after in "$%{\0" or key.count(".") < 2) for key, after in found
            ] or [ANY]:
                yield Event(SET, key, None, file, line or number, sure=False)


def _printed(words: list[str]) -> str | None:
    """The output of a plain echo or printf."""
    name, arguments = (words[0].rpartition("/")[2], words[1:]) if words else ("", [])
    if name == "printf" and arguments[:1] in (["%s"], ["%s\\n"], ["%d"], ["%d\\n"]):
        arguments = arguments[1:]
    text = " ".join(arguments[arguments[:1] == ["-n"] :]).removesuffix("\\n")
    return text if name in ("echo", "printf") and not re.search(r"[\0\\%]|^-[a-z]", text) else None


class Scripts:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._open: list[str] = []
        self._files: dict[tuple[str, bool], list[Event]] = {}

    def file(self, path: str, as_shell: bool = False) -> list[Event]:
        """A program's events. Of a compiled one nothing is known."""
        path = self.tree.resolve(path)
        if (
            path in self._open
            or len(self._open) >= _DEEPEST
            or path.startswith(("/proc/", "/sys/", "/dev/", "/run/"))
        ):
            return []
        if (path, as_shell) not in self._files:
            self._open.append(path)
            try:
                self._files[path, as_shell] = list(self._read(path, as_shell))
            except PermissionError:
                self._files[path, as_shell] = [Event(SET, ANY, None, path, sure=False)]
            finally:
                self._open.pop()
        return self._files[path, as_shell]

    def _read(self, path: str, as_shell: bool) -> Iterator[Event]:
        if path == script.PATH:
            yield from script.events(self.tree)
        elif (
            path not in _HARMLESS and (text := self.tree.start(path, _LONGEST)) and "\0" not in text
        ):
            first = text.partition("\n")[0]
            if len(text) < _LONGEST and (
                as_shell or re.match(rf"(?!#!)|.*\b({'|'.join(_SHELLS)})\b", first)
            ):
                # With a carriage return in its first line, the kernel finds no interpreter.
                runs = as_shell or (first.startswith("#!") and not first.endswith("\r"))
                found = self.text(text, path, stop_on_error=bool(re.match(r"#!.* -\w*e", first)))
                yield from (event._replace(sure=event.sure and runs) for event in found)
            else:
                yield from mentions(text, path)

    def text(
        self, text: str, file: str, line: int | None = None, variables: Mapping[str, str] | None = None,
        stop_on_error: bool = False,
    ) -> Iterator[Event]:  # fmt: skip
        try:
            commands = list(shell.commands(text, variables or {}, stop_on_error))
        except (shell.Unreadable, RecursionError):
            yield from mentions(text, file, line)
            return
        for command in commands:
            for event in self._command(command, file, line or command.line):
                yield event._replace(
                    sure=event.sure and command.sure, timing=max(event.timing, command.timing)
                )

    def _command(self, command: shell.Command, file: str, line: int) -> Iterator[Event]:
        words = command.words
        tee = "tee" in [word.rpartition("/")[2] for word in words[:2]]
        for target in command.outputs + words[1:] * tee:
            if (key := _proc_key(target)) is not None:
                yield Event(
                    SET, key, _printed(command.piped if tee else words), file, line, ANY not in key
                )
            elif re.search(r"/sysctl\.(d/|conf)", target):
                yield Event(SET, ANY, None, file, line, sure=False)
        for inner in command.inner:
            if re.search(r"sysctl|/proc/sys", inner):
                yield from (event._replace(sure=False) for event in self.text(inner, file, line))
        if not tee:
            yield from self.program(words, file, line)

    def _sysctl(self, arguments: list[str], file: str, line: int | None) -> Iterator[Event]:
        options = [word for word in arguments if word.startswith("-") and word != "-"]
        rest = [word for word in arguments if word not in options]
        if "--system" in options:
            paths = [*sysctl_files.folder_files(self.tree), sysctl_files.SYSCTL_CONF]
        elif loads := [
            m for word in options if (m := re.fullmatch(r"--load=?(.*)|-[a-z]*?[pf](.*)", word))
        ]:
            paths = [*filter(None, loads[0].groups()), *rest] or [sysctl_files.SYSCTL_CONF]
        else:
            writes = any(re.fullmatch(r"--write|-[a-z]*w[a-z]*", word) for word in options)
            for name, equals, value in (word.partition("=") for word in rest):
                if equals or (writes and ANY in name):
                    key, unknown = normalise(name), ANY in value or not equals
                    yield Event(
                        SET, key, None if unknown else value.strip(), file, line, ANY not in key
                    )
            return
        for path in paths:
            if not path.startswith("/") or re.search(r"[*?[\0]|^/(dev|run|tmp)/", path):
                yield Event(SET, ANY, None, file, line, sure=False)
            else:
                yield from sysctl_files.as_procps(self.tree, [path])

    def _find(self, name: str) -> str | None:
        places = [name] if name.startswith("/") else [f"{folder}/{name}" for folder in PATH]
        return next(
            (path for path in places if ANY not in path and self.tree.mode(path) & 0o111), None
        )

    def program(self, words: list[str], file: str, line: int | None) -> Iterator[Event]:
        """The events of one command, given as its words."""
        if not words:
            return
        name, arguments = words[0].rpartition("/")[2], words[1:]
        plain = [word for word in arguments if not word.startswith("-")]
        if name in (*_WRAPPERS, *_DETACHERS, "xargs") and arguments[:1] != ["-v"]:
            rest = arguments[name == "flock" :]
            while rest and re.fullmatch(r"-.*|\w+=.*|[\d.]+[smh]?|root", rest[0]):
                rest = rest[1:]
            for event in self.program(rest + [f"{ANY}={ANY}"] * (name == "xargs"), file, line):
                yield event._replace(timing=BACKGROUND) if name in _DETACHERS else event
        elif name == "sysctl":
            yield from self._sysctl(arguments, file, line)
        elif name == "systemd-sysctl":
            whole = not any(word.startswith("--prefix") for word in arguments)
            yield from (
                e._replace(sure=whole) for e in sysctl_files.as_systemd(self.tree, plain * whole)
            )
        elif name in ("systemctl", "service") and {"restart", "reload", "force-reload"} & set(
            plain
        ):
            if {"systemd-sysctl", "procps"} & {word.removesuffix(".service") for word in plain}:
                yield from sysctl_files.as_systemd(self.tree)
        elif name in ("modprobe", "rmmod"):
            removes = name == "rmmod" or bool({"-r", "--remove"} & set(arguments))
            for module in plain if removes or "-a" in arguments else plain[:1]:
                yield Event(
                    LOAD,
                    module_name(module),
                    None if removes else "",
                    file,
                    line,
                    ANY not in module,
                )
        elif name in _FIREWALLS:
            yield Event(LOAD, "nf_conntrack", "", file, line, sure=False)
        elif name == "swapon" and not {"-s", "--show", "--summary"} & set(arguments):
            yield Event(SWAP_ON, " ".join(plain).replace(ANY, "?") or ALL_OF_FSTAB, "", file, line)
        elif name in (*_SHELLS, "su", "runuser", "eval") and (
            name == "eval" or any(re.fullmatch(r"-\w*c", w) for w in arguments)
        ):
            yield from self.text(
                " ".join(plain)
                if name == "eval"
                else plain[-1 if name not in _SHELLS else 0]
                if plain
                else "",
                file,
                line,
            )
        elif (
            name in (*_SHELLS, ".", "source")
            and plain
            and plain[0].startswith("/")
            and ANY not in plain[0]
        ):
            yield from self.file(plain[0], as_shell=True)
        elif name == "run-parts" and plain:
            for part in self.tree.names(plain[-1]) if ANY not in plain[-1] else ():
                yield from (
                    self.program([f"{plain[-1]}/{part}"], file, line)
                    if re.fullmatch(r"[\w-]+", part)
                    else ()
                )
        elif name not in _READERS:
            yield from self._other(name, words, file, line)

    def _other(self, name: str, words: list[str], file: str, line: int | None) -> Iterator[Event]:
        if path := self._find(words[0]):
            yield from self.file(path)
        if re.fullmatch(r"(python|perl|ruby|node|php)[\d.]*", name):
            for source in [word for word in words[1:] if word.startswith("/") and ANY not in word][
                :1
            ]:
                yield from mentions(self.tree.start(source, _LONGEST), source)
        # A function or a tool that is handed a key.
        if re.search(
            r"/proc/sys/(?!fs/binfmt_misc)|\bsysctl(?![.\w-])|_sysctl\b| (fs|kernel|net|vm)\.[\w./-]+=",
            text := " ".join(words),
        ):
            yield from mentions(f"{text} sysctl", file, line)
