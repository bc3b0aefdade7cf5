"""A host's kernel settings: its own, its profiles' and what Kubernetes needs, merged."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.kernel import keys, knowledge, wanted
from ..model.flags import invalid
from ..model.located import Located, Place
from . import forms, values
from .profiles import PROFILES

BASELINE_MODULES = ("overlay", "br_netfilter")
_BASELINE = (
    "net.ipv4.ip_forward",
    "net.bridge.bridge-nf-call-iptables",
    "net.bridge.bridge-nf-call-ip6tables",
)
_BASELINE_IPV6 = ("net.ipv6.conf.all.forwarding",)


@dataclass(frozen=True)
class Sysctl:
    key: str
    value: str
    minimum: bool = False
    place: Place = field(default=Place(), compare=False)

    def __str__(self) -> str:
        return f"at least {self.value}" if self.minimum else self.value


@dataclass(frozen=True)
class Kernel:
    sysctls: tuple[Sysctl, ...] = ()
    modules: tuple[str, ...] = ()
    swap: str = "unmanaged"

    def as_arguments(self) -> dict[str, Any]:
        """The options of the kernel module."""
        sysctls = {s.key: {"min": s.value} if s.minimum else s.value for s in self.sysctls}
        return {"sysctls": sysctls, "modules": list(self.modules), "swap": self.swap}


@forms.accepts(forms.shared("sysctls"))
def read_sysctls(source: Located, out: list[Finding]) -> tuple[Sysctl, ...]:
    found = []
    for name, entry in values.entries(source, out):
        key = keys.normalise(name)
        minimum = isinstance(entry.value, dict) and set(entry.value) == {"min"}
        text = wanted.as_text(key, entry.value["min"] if minimum else entry.value)
        if not keys.is_key(key):
            message = f"{name!r} in {source.label} is not the name of one sysctl."
            fix = "write the whole key on one line, as in `vm.max_map_count: 262144`, with no glob"
            out.append(entry.place.error("variable-invalid", name, message, fix))
        elif minimum and not (text and re.fullmatch(r"-?[0-9]{1,20}( +-?[0-9]{1,20})*", text)):
            out.append(invalid(entry.child("min"), "a whole number", "write it in decimal digits"))
        elif text is None:
            out.append(
                invalid(entry, "a whole number, one line of text or {min: N}", "write one of these")
            )
        else:
            text = " ".join(str(int(number)) for number in text.split()) if minimum else text
            found.append(Sysctl(key, text, minimum, entry.place))
    return tuple(found)


@forms.accepts(forms.listed(forms.one_of(*PROFILES)))
def read_profiles(source: Located, out: list[Finding]) -> tuple[Sysctl, ...]:
    found: list[Sysctl] = []
    for entry in values.elements(source):
        name = str(entry.value)
        if name not in PROFILES:
            out.append(
                invalid(entry, "the name of a profile", values.suggestion(name, list(PROFILES)))
            )
            continue
        place = entry.place._replace(label=f"the {name} profile in {source.label}")
        for sysctl in read_sysctls(Located(PROFILES[name].sysctls), out):
            found.append(Sysctl(sysctl.key, sysctl.value, sysctl.minimum, place))
    return tuple(found)


read_modules = values.list_of(
    values.matching(keys.is_module, "a module's name", "leave out options, paths and .ko")
)


def protected(place: Place) -> Iterator[Sysctl]:
    """With protectKernelDefaults, the kubelet does not set its keys, and exits unless they are so."""
    return (Sysctl(key, value, place=place) for key, value in knowledge.KUBELET_SYSCTLS.items())


def baseline(ipv6: bool, place: Place) -> Iterator[Sysctl]:
    needed = _BASELINE + _BASELINE_IPV6 if ipv6 else _BASELINE
    return (Sysctl(key, "1", place=place) for key in needed)


def combine(one: Sysctl, other: Sysctl) -> Sysctl | None:
    """The setting that satisfies both, if there is one."""
    sides = {wanted.Wanted(s.key, s.value, s.minimum): s for s in (other, one)}
    both = wanted.combine(*(wanted.Wanted(s.key, s.value, s.minimum) for s in (one, other)))
    return sides.get(both, Sysctl(*both, other.place)) if both else None


def merge(sysctls: Iterable[Sysctl], out: list[Finding]) -> tuple[Sysctl, ...]:
    """One setting a key, sorted. Minimums give way to what meets them; exact values must agree."""
    merged: dict[str, Sysctl] = {}
    # Exact values first, so that the result does not depend on the order of the variables.
    for sysctl in sorted(sysctls, key=lambda sysctl: sysctl.minimum):
        earlier = merged.setdefault(sysctl.key, sysctl)
        if both := combine(earlier, sysctl):
            merged[sysctl.key] = both
            continue
        message = (
            f"{sysctl.key} must be {sysctl} by {sysctl.place}, but {earlier} by {earlier.place}."
        )
        fix = "keep one of the two, or state both as {min: N}"
        place = sysctl.place if sysctl.place.file else earlier.place
        out.append(place.error("variable-conflict", sysctl.key, message, fix))
    return tuple(merged[key] for key in sorted(merged))
