"""The kernel's command line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...files import Tree
from ..keys import module_name, normalise
from .events import CMDLINE, SET, Event

# Older parameters that set a sysctl.
_ALIASES = {
    "panic": "kernel.panic",
    "panic_on_warn": "kernel.panic_on_warn",
    "hung_task_panic": "kernel.hung_task_panic",
    "softlockup_panic": "kernel.softlockup_panic",
    "watchdog_thresh": "kernel.watchdog_thresh",
    "nmi_watchdog": "kernel.nmi_watchdog",
    "hugepages": "vm.nr_hugepages",
}
_LOADERS = ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg")


def _parse(text: str) -> list[tuple[str, str]]:
    words = [word.replace('"', "") for word in re.findall(r'(?:[^\s"]|"[^"]*")+', text)]
    ours = words[: words.index("--")] if "--" in words else words
    return [(name, value) for name, _, value in (word.partition("=") for word in ours)]


def parameters(tree: Tree) -> list[tuple[str, str]]:
    return _parse(tree.read(CMDLINE) or "")


def listed(tree: Tree, *names: str) -> set[str]:
    """The modules in parameters such as `modules_load=a,b`."""
    return {
        module_name(m)
        for name, value in parameters(tree)
        if module_name(name) in names
        for m in value.split(",")
    }


def _sysctls(given: list[tuple[str, str]], file: str) -> Iterator[Event]:
    for name, value in given:
        if name.startswith(("sysctl.", "sysctl/")):
            yield Event(SET, normalise(name[7:]), value, file)
        elif name in _ALIASES:
            yield Event(SET, _ALIASES[name], value, file)
        elif (name, value) == ("oops", "panic"):
            yield Event(SET, "kernel.panic_on_oops", "1", file)


def events(tree: Tree) -> list[Event]:
    """This boot's, with a doubt for each key that GRUB's first entry would set otherwise."""
    found = list(_sysctls(parameters(tree), CMDLINE))
    for path in _LOADERS:
        try:
            entry = re.search(r"(?m)^\s*linux(?:efi|16)?\s+\S+(.*)", tree.read(path) or "")
        except PermissionError:
            continue
        if entry and "$kernelopts" not in entry[1]:
            now, then = (
                {e.name: e.value for e in source}
                for source in (found, _sysctls(_parse(entry[1]), path))
            )
            found += [
                Event(SET, key, None, path)
                for key in sorted({*now, *then})
                if now.get(key) != then.get(key)
            ]
    return found
