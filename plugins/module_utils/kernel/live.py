"""Changing the running kernel: every key is read back, and on any fault all are put back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ..files import Tree
from ..findings import ERROR, Finding
from . import knowledge, verdicts
from .boot.prediction import live_value
from .keys import normalise, to_path
from .wanted import Wanted

_IPV6_FORWARDING = "net.ipv6.conf.all.forwarding"
_FROM_ADVERTISEMENT = 0x40000


def target(tree: Tree, wanted: Wanted) -> str | None:
    """What to write, or None if the key is as wanted."""
    now = live_value(tree, wanted.key)
    if wanted.met_by(now):
        return None
    return knowledge.raised(now, wanted.value) if wanted.minimum and now else wanted.value


def endangered_routes(
    tree: Tree, applied: Sequence[Wanted], kept: Sequence[Wanted]
) -> Iterator[Finding]:
    """With forwarding on, the kernel ignores router advertisements unless accept_ra is 2."""
    wanted = {sysctl.key: sysctl.value for sysctl in kept}
    turns_on = any(s.key == _IPV6_FORWARDING and s.value != "0" for s in applied)
    if not turns_on or live_value(tree, _IPV6_FORWARDING) != "0":
        return
    for row in map(str.split, (tree.read("/proc/net/ipv6_route") or "").splitlines()):
        key = normalise(f"net/ipv6/conf/{row[-1]}/accept_ra")
        if (
            row[1] == "00"
            and int(row[8], 16) & _FROM_ADVERTISEMENT
            and wanted.get(key, live_value(tree, key)) == "1"
        ):
            message = (
                f"The IPv6 default route on {row[-1]} comes from router advertisements, and "
                "forwarding would drop it."
            )
            yield Finding(
                "sysctl-value",
                ERROR,
                _IPV6_FORWARDING,
                message,
                f"add `{key}: 2` to lockstep_sysctls",
            )


class Changes:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._old: dict[str, str] = {}

    def _write(self, key: str, value: str) -> None:
        with self._tree.open(f"/proc/sys/{to_path(key)}", "wb") as file:
            file.write(f"{value}\n".encode())

    def _affected(self, key: str) -> Iterator[str]:
        """The key, and those that writing it resets."""
        yield from (key, *knowledge.influences(key))
        if knowledge.write_order(key)[0] == 0:
            family = "net/ipv6/conf" if key.startswith("net.ipv6") else "net/ipv4/conf"
            leaf = key.rpartition(".")[2].replace("ip_forward", "forwarding")
            yield from (
                normalise(f"{family}/{name}/{leaf}")
                for name in self._tree.names(f"/proc/sys/{family}")
            )
            yield "net.ipv4.conf.all.accept_redirects"

    def apply(self, sysctls: Sequence[Wanted]) -> list[Finding]:
        faults: dict[str, Finding] = {}
        if not any(target(self._tree, wanted) is not None for wanted in sysctls):
            return []
        for key in (key for wanted in sysctls for key in self._affected(wanted.key)):
            if (value := live_value(self._tree, key)) is not None:
                self._old.setdefault(key, value)
        for wanted in sysctls:
            try:
                if not self._tree.is_file(f"/proc/sys/{to_path(wanted.key)}"):
                    faults[wanted.key] = verdicts.unknown(wanted.key)
                elif (value := target(self._tree, wanted)) is not None:
                    self._write(wanted.key, value)
            except OSError as error:
                message = f"The kernel refuses {wanted.value} for {wanted.key}: {error.strerror}."
                fix = "give a value that it takes; in a container, most keys are read-only"
                faults[wanted.key] = Finding("sysctl-value", ERROR, wanted.key, message, fix)
        for wanted in sysctls:
            if wanted.key not in faults and target(self._tree, wanted) is not None:
                message = f"{wanted.key} reads {live_value(self._tree, wanted.key)} after it was set to {wanted.value}."
                fix = "write the value as the kernel prints it; of a pair such as dirty_ratio and dirty_bytes, set one"
                faults[wanted.key] = Finding("sysctl-value", ERROR, wanted.key, message, fix)
        return list(faults.values())

    def undo(self) -> list[str]:
        """Returns the keys that the kernel would not take back."""
        for key in sorted(self._old, key=knowledge.write_order):
            if live_value(self._tree, key) != self._old[key]:
                with contextlib.suppress(OSError):
                    self._write(key, self._old[key])
        return [key for key, value in self._old.items() if live_value(self._tree, key) != value]
