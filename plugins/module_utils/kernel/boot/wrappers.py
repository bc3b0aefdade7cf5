"""Programs whose job is to run another: where, among their words, that one begins."""

from __future__ import annotations

import re
from typing import NamedTuple

from .events import ANY


class _Wrapper(NamedTuple):
    # Its options that take the next word as their value.
    valued: str = ""
    # How many words of its own stand between the options and the command.
    operands: int = 0
    detaches: bool = False


_WRAPPERS = {
    "busybox": _Wrapper(),
    "chronic": _Wrapper(),
    "chrt": _Wrapper(operands=1),
    "command": _Wrapper(),
    "env": _Wrapper("-u --unset -C --chdir"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w --wait --timeout -E --conflict-exit-code", operands=1),
    "ionice": _Wrapper("-c --class -n --classdata"),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(detaches=True),
    "run-one": _Wrapper(),
    "setsid": _Wrapper(detaches=True),
    "stdbuf": _Wrapper("-i -o -e"),
    "sudo": _Wrapper("-u --user -g --group -D --chdir"),
    "systemd-cat": _Wrapper("-t --identifier -p --priority"),
    "systemd-inhibit": _Wrapper("--what --who --why --mode"),
    "systemd-run": _Wrapper("-u --unit -p --property -E --on-active --on-boot", detaches=True),
    "taskset": _Wrapper(operands=1),
    "time": _Wrapper("-f --format -o --output"),
    "timeout": _Wrapper("-s --signal -k --kill-after", operands=1),
    "xargs": _Wrapper("-n -I -L -P -d -a -s -E"),
}
_MOST = 20


class Wrapped(NamedTuple):
    words: list[str]
    detached: bool = False


def _inside(name: str, words: list[str]) -> list[str]:
    wrapper = _WRAPPERS[name]
    at = 1
    if name == "command" and words[1:2] in (["-v"], ["-V"]):
        return []
    while at < len(words) and re.match(r"-|\w+=", words[at]):
        at += 2 if words[at] in wrapper.valued.split() else 1
    rest = words[at + wrapper.operands :]
    if name == "flock" and rest[:1] in (["-c"], ["--command"]):
        return ["sh", "-c", *rest[1:]]
    if name == "xargs" and rest:
        return [*(word.replace("{}", ANY) for word in rest), f"{ANY}={ANY}"]
    return rest


def unwrap(words: list[str]) -> Wrapped:
    detached = False
    for _ in range(_MOST):
        if not words or (name := words[0].rpartition("/")[2]) not in _WRAPPERS:
            return Wrapped(words, detached)
        words = _inside(name, words)
        detached = detached or _WRAPPERS[name].detaches
    return Wrapped([ANY], detached)
