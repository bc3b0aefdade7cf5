"""Modules, sysctls and swap in one step, live and on disk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..commands import run
from ..files import MARK, File, Tree
from ..findings import Refusal
from ..outcome import Outcome
from . import keys, swap

SYSCTL_FILE = "/etc/sysctl.d/zz-lockstep.conf"
MODULES_FILE = "/etc/modules-load.d/lockstep.conf"
_SIGNS = {
    "br_netfilter": "/proc/sys/net/bridge/bridge-nf-call-iptables",
    "overlay": "/sys/module/overlay",
}


def _file(lines: list[str]) -> File | None:
    return (
        File("\n".join([f"# {MARK} from the inventory: change it there.", *lines, ""]))
        if lines
        else None
    )


def apply(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree = Tree(wanted["root"])
    for name in wanted["modules"] if tree.live else ():
        if not tree.exists(_SIGNS.get(name, f"/sys/module/{name}")) and outcome.will(
            f"load {name}"
        ):
            run("modprobe", name)
    lines = []
    for key, setting in wanted["sysctls"].items():
        path = f"/proc/sys/{keys.to_path(key)}"
        now = " ".join((tree.read(path) or "").split()) if tree.live else ""
        value = (
            str(max(int(setting["min"]), int(now or 0)))
            if isinstance(setting, dict)
            else str(setting)
        )
        lines.append(f"{key} = {value}")
        if tree.live and now != value and outcome.will(f"set {key} to {value}"):
            try:
                with open(path, "w") as file:
                    file.write(value)
            except OSError as error:
                raise Refusal(f"The kernel refuses {key} = {value}: {error.strerror}.") from None
    tree.stage(MODULES_FILE, _file(wanted["modules"]))
    tree.stage(SYSCTL_FILE, _file(lines))
    if wanted["swap"] == "disabled":
        swap.disable_at_boot(tree)
        if tree.live and swap.active_swap(tree) and outcome.will("turn swap off"):
            run("swapoff", "--all")
    outcome.write(tree)
