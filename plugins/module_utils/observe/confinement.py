"""SELinux and firewalld, which hosts of the RHEL family have on from the start."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..machine import Machine
from ..messages import Message

SELINUX = "/etc/selinux/config"


@dataclass(frozen=True)
class Zone(Message):
    name: str
    default: bool = False
    accepts_all: bool = False
    interfaces: Sequence[str] = ()
    sources: Sequence[str] = ()
    # Such as 2379-2380/tcp, or a protocol such as vrrp. With those of its services.
    admits: Sequence[str] = ()


@dataclass(frozen=True)
class Confinement(Message):
    enforcing: bool = False
    enforcing_at_boot: bool = False
    # Those in use, if firewalld runs.
    zones: Sequence[Zone] = ()


def _fields(text: str) -> dict[str, list[str]]:
    return {name: rest.split() for name, rest in re.findall(r"(?m)^  ([\w-]+):(.*)", text)}


def _admitted(machine: Machine, fields: dict[str, list[str]], seen: set[str]) -> Iterator[str]:
    yield from (*fields.get("ports", ()), *fields.get("protocols", ()))
    for service in (*fields.get("services", ()), *fields.get("includes", ())):
        if service not in seen:
            seen.add(service)
            about = machine.attempt("firewall-cmd", f"--info-service={service}", timeout=30)
            yield from _admitted(machine, _fields(about.out), seen)


def _zones(machine: Machine) -> Iterator[Zone]:
    if not machine.which("firewall-cmd") or not machine.is_active("firewalld"):
        return
    default = machine.attempt("firewall-cmd", "--get-default-zone", timeout=30).out.strip()
    listing = machine.attempt("firewall-cmd", "--list-all-zones", timeout=30).out
    for name, text in re.findall(r"(?m)^(\S+).*\n((?:[ \t].*\n)+)", listing):
        fields = _fields(text)
        interfaces = fields.get("interfaces", [])
        sources = fields.get("sources", [])
        if name == default or interfaces or sources:
            accepts_all = fields.get("target") == ["ACCEPT"]
            admits = (
                [] if accepts_all else list(_admitted(machine, fields, {"ssh", "dhcpv6-client"}))
            )
            yield Zone(name, name == default, accepts_all, interfaces, sources, admits)


def observe(machine: Machine) -> Confinement:
    # With no such file, SELinux is off in this kernel, whatever its settings say.
    now = machine.tree.read("/sys/fs/selinux/enforce")
    later = re.search(r"""(?mi)^\s*SELINUX=["']?enforcing""", machine.tree.read(SELINUX) or "")
    return Confinement((now or "").strip() == "1", bool(now and later), list(_zones(machine)))
