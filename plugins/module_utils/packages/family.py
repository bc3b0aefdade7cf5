"""Which package manager a host has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..files import Tree
from ..findings import Refusal
from ..machine import Machine
from .apt import Apt
from .apt_stock import AptStock
from .dnf import Dnf
from .dnf_stock import DnfStock
from .manager import Manager, Stock

SUPPORTED = "Debian, Ubuntu or of the RHEL family"
BY_HAND = (
    "install containerd, kubeadm, kubelet and kubectl yourself, and set lockstep_packages: present"
)


class Family(NamedTuple):
    # As os-release has them. Debian can have dnf too, and Fedora apt.
    names: frozenset[str]
    program: str
    manager: type[Manager]
    stock: type[Stock]


_FAMILIES = (
    Family(frozenset({"debian", "ubuntu"}), "apt-get", Apt, AptStock),
    Family(frozenset({"rhel", "centos", "fedora"}), "dnf", Dnf, DnfStock),
)


def release(tree: Tree) -> Mapping[str, str]:
    return dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", tree.read("/etc/os-release") or ""))


def find(machine: Machine) -> Family | None:
    about = release(machine.tree)
    names = f"{about.get('ID', '')} {about.get('ID_LIKE', '')}".split()
    return next((f for f in _FAMILIES if f.names & set(names) and machine.which(f.program)), None)


def own(machine: Machine) -> Family:
    if not (found := find(machine)):
        raise Refusal(f"Lockstep installs packages only on hosts that are {SUPPORTED}.", BY_HAND)
    return found
