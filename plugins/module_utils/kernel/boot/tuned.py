"""tuned: its profile, and then its own replay of some of the sysctl files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...files import Tree
from ..keys import is_key
from . import sysctl_files
from .events import ANY, SET, Event, Setting, config_files, ini, is_true, lines, read_at_boot
from .scripts import Scripts

_FOLDERS = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")
_OPTIONS = (
    "type",
    "enabled",
    "replace",
    "priority",
    "drop",
    "devices",
    "devices_udev_regex",
    "uname_regex",
    "cpuinfo_regex",
)
_Sections = dict[str, dict[str, Setting]]


def _merge(tree: Tree, name: str, sections: _Sections, seen: set[str]) -> Iterator[Event]:
    """Add a profile over those that it includes. Yields a doubt where an include is computed."""
    paths = (f"{folder}/{name.removeprefix('-')}/tuned.conf" for folder in _FOLDERS)
    if not (path := next((p for p in paths if p not in seen and tree.exists(p)), None)):
        return
    seen.add(path)
    settings = [
        s._replace(value=re.split(r"\s+#", s.value)[0].strip("\"'")) for s in ini(tree, [path])
    ]
    for include in (s for s in settings if (s.section, s.name) == ("main", "include")):
        if "${" in include.value:
            yield Event(SET, ANY, None, path, include.line, sure=False)
        for included in re.split(r"\s*[,;]\s*", include.value):
            yield from _merge(tree, included, sections, seen)
    for setting in settings:
        if setting.name == "replace" and is_true(setting.value):
            sections.pop(setting.section, None)
        for dropped in re.split(r"[,;\s]+", setting.value) if setting.name == "drop" else ():
            sections.get(setting.section, {}).pop(dropped, None)
    for setting in settings:
        sections.setdefault(setting.section, {})[setting.name] = setting


def _applies(tree: Tree, options: dict[str, Setting]) -> bool | None:
    """None where it depends on the processor."""
    if "enabled" in options and not is_true(options["enabled"].value):
        return False
    if "uname_regex" in options and options["uname_regex"].value in ("aarch64", "x86_64"):
        machine = (tree.read("/proc/sys/kernel/arch") or "").strip()
        if machine and machine != options["uname_regex"].value:
            return False
    return None if {"uname_regex", "cpuinfo_regex"} & options.keys() else True


def _profile(
    tree: Tree, scripts: Scripts, names: list[str], replay: list[Event]
) -> Iterator[Event]:
    sections: _Sections = {}
    for name in names:
        yield from _merge(tree, name, sections, set())
    again = []
    for section, options in sections.items():
        plugin = options["type"].value if "type" in options else section
        if (applies := _applies(tree, options)) is False:
            continue
        for setting in (s for name, s in options.items() if name not in _OPTIONS):
            bound = setting.value[:1] if setting.value[:1] in ("<", ">") else ""
            value = None if "${" in setting.value else setting.value[len(bound) :].strip()
            event = Event(
                SET,
                setting.name,
                value,
                setting.file,
                setting.line,
                bool(applies),
                bound,
            )
            if plugin == "sysctl" and is_key(setting.name):
                yield event
            elif plugin == "vm" and setting.name.startswith("dirty_"):
                ratio = (value or "").endswith("%")
                key = setting.name.replace("bytes", "ratio") if ratio else setting.name
                yield (event := event._replace(name=f"vm.{key}", value=value and value.rstrip("%")))
                # Its turn among the plugins is not fixed, so it may also come after the replay.
                again.append(event._replace(sure=False))
            elif plugin == "script":
                script = setting.value.replace("${i:PROFILE_DIR}", setting.file.rpartition("/")[0])
                path = (
                    script
                    if script.startswith("/")
                    else f"{setting.file.rpartition('/')[0]}/{script}"
                )
                yield from (found.provided(False) for found in scripts.file(path))
        # Each instance of the sysctl plugin replays the files; a profile with none does not.
        if plugin == "sysctl":
            yield from (event._replace(sure=bool(applies)) for event in replay)
    yield from again


def _replay(tree: Tree) -> Iterator[Event]:
    """Not /usr/lib, and every line in turn. tuned knows no glob, no - before a key and no slash spelling."""
    for path in (*config_files(tree, "sysctl.d", bases=["/etc"]), sysctl_files.SYSCTL_CONF):
        for number, line in lines(read_at_boot(tree, path)):
            name, _, value = map(str.strip, line.partition("="))
            if value and is_key(name):
                yield Event(SET, name, value, tree.resolve(path), number)


def events(tree: Tree, scripts: Scripts) -> list[Event]:
    main = {s.name: s.value for s in ini(tree, ["/etc/tuned/tuned-main.conf"])}
    replay = list(_replay(tree)) if is_true(main.get("reapply_sysctl", "1")) else []
    chosen = (tree.read("/etc/tuned/active_profile") or "").split()
    after = (tree.read("/etc/tuned/post_loaded_profile") or "").split()
    if chosen:
        return list(_profile(tree, scripts, chosen + after, replay))
    # With no profile yet, tuned picks one of these at its first start.
    guesses = ("virtual-guest", "throughput-performance", "balanced")
    return [
        e._replace(sure=False) for name in guesses for e in _profile(tree, scripts, [name], replay)
    ]
