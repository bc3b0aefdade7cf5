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
_ENTRIES = "/boot/loader/entries"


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


def _version(name: str) -> list[tuple[int, str]]:
    return [(int(digits or 0), rest) for digits, rest in re.findall(r"(\d{0,9})(\D*)", name)]


def _loader_entry(tree: Tree) -> tuple[str, str] | None:
    """Of the Boot Loader Specification's entries, the saved one or else the newest."""
    names = [name for name in tree.names(_ENTRIES) if name.endswith(".conf")]
    if not names:
        return None
    text = "".join(tree.read(path.replace("grub.cfg", "grubenv")) or "" for path in _LOADERS)
    saved = dict(re.findall(r"(?m)^(\w+)=(.*)", text))
    name = f"{saved.get('saved_entry')}.conf"
    if name not in names:
        name = max(names, key=lambda name: ("rescue" not in name, _version(name)))
    options = re.findall(r"(?m)^[ \t]*options[ \t]+(.*)", tree.read(f"{_ENTRIES}/{name}") or "")
    if "$kernelopts" in (line := " ".join(options)) and "kernelopts" not in saved:
        return None
    return f"{_ENTRIES}/{name}", re.sub(r"\$\{?(\w+)\}?", lambda m: saved.get(m[1], ""), line)


def _next(tree: Tree) -> tuple[str, str] | None:
    """The file with the next boot's parameters, and those."""
    for path in _LOADERS:
        text = tree.read(path) or ""
        entry = re.search(r"(?m)^[ \t]*linux(?:efi|16)?[ \t]+\S+(.*)", text)
        if entry and "$kernelopts" not in entry[1] and "blscfg" not in text:
            return path, entry[1]
    return _loader_entry(tree)


def events(tree: Tree) -> list[Event]:
    """This boot's, with a doubt for each key that the boot loader would set otherwise."""
    found = list(_sysctls(parameters(tree), CMDLINE))
    try:
        coming = _next(tree)
    except PermissionError:
        return found
    if coming:
        path, text = coming
        now = {event.name: event.value for event in found}
        then = {event.name: event.value for event in _sysctls(_parse(text), path)}
        differing = (key for key in sorted({*now, *then}) if now.get(key) != then.get(key))
        found += [Event(SET, key, None, path) for key in differing]
    return found
