"""Where distributions and their versions boot differently."""

from __future__ import annotations

import re

from ...files import Tree

_GLOBS_SINCE = 245
# The first release of each distribution with that systemd or a later one.
_FIRST_WITH_GLOBS = {"rhel": 9, "amzn": 2022, "debian": 11, "ubuntu": 20}
_RED_HAT = {"rhel", "centos", "rocky", "almalinux", "ol", "fedora", "amzn"}


def _os_release(tree: Tree) -> dict[str, str]:
    text = tree.read("/etc/os-release") or tree.read("/usr/lib/os-release") or ""
    return dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\r\n]*)""", text))


def has_globs(tree: Tree) -> bool:
    """Whether systemd-sysctl knows globs. If nothing tells, it does."""
    machines = [f"/usr/lib/{name}" for name in tree.names("/usr/lib") if "-linux-" in name]
    for folder in ("/usr/lib", "/usr/lib64", "/lib", *machines):
        for name in tree.names(f"{folder}/systemd"):
            if version := re.match(r"libsystemd-shared-(\d+)", name):
                return int(version[1]) >= _GLOBS_SINCE
    release = _os_release(tree)
    name = release.get("ID", "")
    major = re.match(r"\d{1,9}", release.get("VERSION_ID", ""))
    family = "rhel" if name in _RED_HAT - {"fedora", "amzn"} else name
    return not major or int(major[0]) >= _FIRST_WITH_GLOBS.get(family, 0)


def runs_every_part(tree: Tree) -> bool:
    """Red Hat's run-parts is a script that takes any name. Debian's passes over those with a dot."""
    release = _os_release(tree)
    if names := {release.get("ID", ""), *release.get("ID_LIKE", "").split()} - {""}:
        return not names & {"debian", "ubuntu"}
    return tree.start("/usr/bin/run-parts", 2) == "#!" or tree.exists(
        "/usr/lib/systemd/system/crond.service"
    )
