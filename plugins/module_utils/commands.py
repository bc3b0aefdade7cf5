"""Running programs on a node."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from .findings import Refusal

# sudo's secure_path leaves some of these out.
_FOLDERS = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
# It takes its script on standard input, so that a password in that is in no list of processes.
SHELL = ("sh", "-c", 'script=$(cat); eval "$script" </dev/null')
_CHATTER = re.compile(r"\s*(\[WARNING|[IW]\d{4} |To see the stack|$)")
_T = TypeVar("_T")


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self) -> str:
        return (self.err.strip() or self.out.strip())[-3000:]


def environment(more: Mapping[str, str] | None = None) -> dict[str, str]:
    """English messages and no proxy: kubeadm would copy one into the API server's manifest."""
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.lower().endswith("_proxy") and k != "KUBECONFIG"
    }
    return {
        **inherited,
        "LC_ALL": "C",
        "PATH": f"{os.environ.get('PATH', '/usr/bin')}:{_FOLDERS}",
        **(more or {}),
    }


def which(program: str) -> str | None:
    return shutil.which(program, path=environment()["PATH"])


def attempt(
    *command: str, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 900
) -> Done:
    """Run a command, and report any failure in the result."""
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace",
            env=environment(env), timeout=timeout, check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return Done(124, "", f"{command[0]} did not end within {timeout:.0f} s")
    except OSError as error:
        return Done(127, "", f"{command[0]}: {error.strerror}")
    return Done(done.returncode, done.stdout, done.stderr)


def run(*command: str, fix: str = "") -> str:
    """Run a command that must succeed, and return its output."""
    done = attempt(*command)
    if done.code:
        raise Refusal(f"`{' '.join(command)}` failed: {done.text}", fix)
    return done.out


def kubeadm_errors(printed: str) -> list[str]:
    """The lines that say why it has failed."""
    return [line.rstrip() for line in printed.splitlines() if not _CHATTER.match(line)]


def _is_flag(word: str) -> bool:
    """-999 and -1s are values."""
    return word.startswith("-") and not re.match(r"-\.?\d", word)


def parse_flags(words: Sequence[str]) -> dict[str, list[str]]:
    """`--a=b`, `--a b` and a bare `--a`. The components read _ in a name as -."""
    flags: dict[str, list[str]] = {}
    for word, following in zip(words, [*words[1:], "--"]):
        if _is_flag(word):
            name, equals, value = word.lstrip("-").partition("=")
            if not equals:
                value = "true" if _is_flag(following) else following
            flags.setdefault(name.replace("_", "-"), []).append(value)
    return flags


def wait_for(faults: Callable[[], _T], seconds: float) -> _T:
    """Ask until there are no faults or the time is over, and return the last answer."""
    deadline = time.monotonic() + seconds
    while (found := faults()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return found


def lock(descriptor: int, seconds: float, holder: str) -> None:
    """Wait for the exclusive lock of an open file. `holder` says who else may have it."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                path = os.readlink(f"/proc/self/fd/{descriptor}")
                fix = f"end the process that has {path} open, and run again"
                raise Refusal(f"{holder} has not ended in {seconds:.0f} s.", fix) from None
        time.sleep(0.05)


def enabled(unit: str) -> bool:
    return attempt("systemctl", "is-enabled", unit).out.strip() == "enabled"


def active(unit: str) -> bool:
    return not attempt("systemctl", "is-active", unit).code
