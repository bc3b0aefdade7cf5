"""What only a host shows. Nothing is changed, and no key leaves the host."""

from __future__ import annotations

import contextlib
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..apply import balancer
from ..commands import parse_flags
from ..files import Tree
from ..findings import WARNING, Finding
from ..kernel import info, keeper, own_files, verdicts
from ..kernel.boot.prediction import predict
from ..kernel.boot.timeline import Timeline
from ..kernel.wanted import read_wanted
from ..kube.etcd import SNAPSHOTS
from ..machine import Machine
from ..messages import Convergence, Object
from ..outcome import Outcome
from ..packages.ensure import version_of
from . import containers, inside
from .certificates import KUBELET_FOLDER, KUBELET_SERVING, Listener, in_files
from .containerd import SOCKET
from .facts import own_addresses
from .membership import FOLDER
from .named import FileSearch

_SECRET = re.compile(
    r"""(?m)PRIVATE KEY-----|client-key-data["']?: *\S|^\s*(- )?(token|secret|certificateKey): *["']?\w"""
)
_DEEPEST = 6


def _below(tree: Tree, path: str, depth: int = _DEEPEST) -> Iterator[str]:
    if mode := tree.mode(path):
        yield path
    if stat.S_ISDIR(mode) and depth and (depth == _DEEPEST or not tree.link(path)):
        for name in tree.names(path):
            yield from _below(tree, f"{path}/{name}", depth - 1)


def files(tree: Tree, pki: str, etcd: str | None) -> list[dict[str, Any]]:
    tops = (
        FOLDER,
        pki,
        *(f"{KUBELET_FOLDER}/{n}" for n in ("pki", "config.yaml", "kubeadm-flags.env")),
    )
    paths = [path for top in tops for path in _below(tree, top)]
    found = []
    for path in dict.fromkeys(
        map(tree.resolve, [*paths, *filter(tree.exists, [etcd] if etcd else [])])
    ):
        about = tree.status(path)
        data = bool(etcd) and path == tree.resolve(etcd or "")
        secret = data or path.endswith(".key") or bool(_SECRET.search(tree.start(path, 1 << 16)))
        if stat.S_ISREG(about.st_mode) or stat.S_ISDIR(about.st_mode):
            # Hardening guides give etcd's folder to a user of its own.
            owner = 0 if data else about.st_uid
            mode = stat.S_IMODE(about.st_mode)
            found.append(
                {"path": path, "mode": mode, "uid": owner, "gid": about.st_gid, "secret": secret}
            )
    return found


def _containerd_dump(machine: Machine) -> str | None:
    """The configuration that containerd will use after a restart."""
    if (
        not machine.which("containerd")
        or (dump := machine.attempt("containerd", "config", "dump")).code
    ):
        return None
    return dump.out


def _containerd_driver(dump: str) -> str:
    default = re.search(r"""default_runtime_name = ["'](.+)["']""", dump)
    name = re.escape(default[1] if default else "runc")
    options = re.search(rf"""\.runtimes\.["']?{name}["']?\.options\]\n((?:(?!\s*\[).*\n)*)""", dump)
    return "systemd" if options and "SystemdCgroup = true" in options[1] else "cgroupfs"


def _containerd_address(dump: str) -> str:
    address = re.search(r"""\[grpc\]\s+address = ["'](.+)["']""", dump)
    return address[1] if address else SOCKET


def _kubelet(machine: Machine) -> dict[str, Any]:
    process = machine.attempt(
        "systemctl", "show", "--value", "-p", "MainPID", "kubelet"
    ).out.strip()
    words = (machine.tree.read(f"/proc/{process}/cmdline") or "").rstrip("\0").split("\0")
    return {
        "flags": parse_flags(words) if any(words) else None,
        "enabled": machine.is_enabled("kubelet"),
        "installed": version_of(machine, "kubelet"),
    }


def _served(machine: Machine, pki: str, addresses: Sequence[str]) -> dict[str, str]:
    """The certificates on the ports that the API does not lead to."""
    ports = {"kubelet": (10250, KUBELET_SERVING), "etcd-peer": (2380, f"{pki}/etcd/peer.crt")}
    found: dict[str, str] = {}
    for name, (port, path) in ports.items():
        for address in ("127.0.0.1", *addresses):
            with contextlib.suppress(OSError):
                found[name] = Listener(address, port, path).served(machine)
                break
    return found


def _snapshot_age(machine: Machine) -> int | None:
    paths = [
        f"{SNAPSHOTS}/{name}" for name in machine.tree.names(SNAPSHOTS) if name.endswith(".db")
    ]
    return int(machine.now() - machine.tree.status(paths[-1]).st_mtime) if paths else None


def _rivals(tree: Tree, wanted: Mapping[str, Any], known: list[Finding]) -> Iterator[Finding]:
    """What loses to Lockstep at boot, and can still win on the running system."""
    boot = Timeline(tree)
    settled = {f.subject for f in known if f.code not in ("drift", "not-checked", keeper.CODE)}
    for sysctl in read_wanted(wanted["sysctls"]) if boot.tree.exists(own_files.SCRIPT) else ():
        if sysctl.key not in settled:
            found = verdicts.rivals(boot, predict(boot, sysctl.key), sysctl)
            yield from (finding for finding in found if finding.severity == WARNING)


def report(machine: Machine, wanted: Mapping[str, Any], outcome: Outcome) -> None:
    machine = machine.under(wanted["root"])
    info.report(machine, {**wanted, "keys": []}, outcome, everything=False)
    outcome.findings += list(_rivals(machine.tree, wanted, outcome.findings))
    tree = machine.tree
    if wanted["node"]:
        addresses = own_addresses(tree)
        dump = _containerd_dump(machine)
        outcome.data["node"] = {
            "files": files(tree, wanted["certificates_folder"], wanted["etcd_folder"]),
            "certificates": in_files(tree, wanted["certificates_folder"]),
            "pods_drivers": containers.pods_cgroup_drivers(tree),
            "containerd_driver": _containerd_driver(dump) if dump else None,
            "orphans": containers.orphans(machine, _containerd_address(dump or "")),
            "containerd": version_of(machine, "containerd"),
            "kubelet": _kubelet(machine),
            "served": _served(machine, wanted["certificates_folder"], addresses),
            "addresses": addresses,
            "balancer_stopped": balancer.stopped(machine) if wanted["balancer"] else [],
            "snapshot_age": _snapshot_age(machine),
        }


@dataclass(frozen=True)
class AuditHost(Convergence):
    """Read what only the host itself shows of its kernel, its files and its services."""

    options: Object
    # Only for a node.
    file_search: FileSearch | None = None

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        report(machine, self.options, outcome)
        if self.file_search:
            folders = self.options["certificates_folder"], self.options["etcd_folder"]
            outcome.data["inside"] = inside.observe(machine, self.file_search, *folders)
