"""Which images a node has, and whether its registries have the others. Only containerd can be asked."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..commands import Done
from ..machine import Machine
from . import containerd


def ctr(machine: Machine, proxy: Mapping[str, str], *words: str, image: str, timeout: int) -> Done:
    """With the mirrors and the proxy that containerd itself has."""
    folder = next(iter(containerd.hosts_folders(machine.tree)), containerd.HOSTS_FOLDER)
    command = ("ctr", "--namespace=k8s.io", *words, f"--hosts-dir={folder}", image)
    return machine.attempt(*command, env=proxy, timeout=timeout)


def present(machine: Machine) -> set[str]:
    return set(
        machine.attempt("ctr", "--namespace=k8s.io", "images", "list", "--quiet").out.split()
    )


def fault(machine: Machine, proxy: Mapping[str, str], image: str) -> str | None:
    """Why it cannot be pulled, or nothing. None if only a pull can show. Nothing is stored."""
    done = ctr(machine, proxy, "content", "fetch-object", image=image, timeout=60)
    if not done.code:
        return ""
    # ctr does not have the logins in containerd's configuration.
    if done.code == 127 or re.search(r"(?i)\b40[13]\b|unauthorized|authorization failed", done.err):
        return None
    missing = ["a mirror does not have it"] if "StatusNotFound" in done.err else []
    return "; ".join([*missing, done.text.rpartition("\n")[2][:300]])
