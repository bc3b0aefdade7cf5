"""What the audit reads on a host. Nothing is changed, and no key leaves the host."""

from __future__ import annotations

import contextlib
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..apply import balancer
from ..files import Tree
from ..findings import WARNING, Finding, Refusal
from ..kernel import info, keeper, own_files, verdicts
from ..kernel.boot.prediction import predict
from ..kernel.boot.timeline import Timeline
from ..kernel.wanted import read_wanted
from ..kube.etcd import SNAPSHOTS
from ..machine import Machine
from ..messages import Message, Question
from ..outcome import Outcome, Result
from ..packages.ensure import version_of
from . import certificates, containerd, containers, modes, running, tokens
from .certificates import KUBELET_FOLDER, KUBELET_SERVING, Listener
from .facts import Identify, NodeFacts
from .membership import FOLDER
from .named import FileSearch
from .observed import CONTAINERD, KUBELET

_SECRET = re.compile(
    r"""(?m)PRIVATE KEY-----|client-key-data["']?: *\S|^\s*(- )?(token|secret|certificateKey): *["']?\w"""
)
_DEEPEST = 6


@dataclass(frozen=True)
class FileAccess(Message):
    """Who can reach one of the cluster's files."""

    path: str
    mode: int
    uid: int
    gid: int
    secret: bool


@dataclass(frozen=True)
class NodeAudit(Message):
    """A node's facts, as a plan has them, with what only the audit asks for."""

    # Its identity, versions, processes, certificates, named files and modes.
    facts: NodeFacts
    files: Sequence[FileAccess] = ()
    # The cgroup drivers of the pods that run, and the one in containerd's configuration.
    pods_drivers: Sequence[str] = ()
    containerd_driver: str | None = None
    # Containers that containerd does not know. None if it does not answer.
    orphans: Sequence[str] | None = None
    kubelet_enabled: bool = False
    # By component, the certificates on the ports that the API does not lead to.
    served: Mapping[str, str] = field(default_factory=dict)
    balancer_stopped: Sequence[str] = ()
    # In seconds, of etcd's newest snapshot.
    snapshot_age: int | None = None
    # The API turns kube-proxy's token away.
    token_refused: bool = False


@dataclass(frozen=True)
class HostAudit(Message):
    # In the form of the module kernel_info's result.
    kernel: Result = field(default_factory=dict)
    kernel_findings: Sequence[Finding] = ()
    node: NodeAudit | None = None


def _below(tree: Tree, path: str, depth: int = _DEEPEST) -> Iterator[str]:
    if mode := tree.mode(path):
        yield path
    if stat.S_ISDIR(mode) and depth and (depth == _DEEPEST or not tree.link(path)):
        for name in tree.names(path):
            yield from _below(tree, f"{path}/{name}", depth - 1)


def files(tree: Tree, pki: str, etcd: str | None) -> list[FileAccess]:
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
            found.append(FileAccess(path, mode, owner, about.st_gid, secret))
    return found


def _containerd_dump(machine: Machine, version: str | None) -> str:
    """Return the configuration that containerd will use after a restart, if it shows one."""
    with contextlib.suppress(Refusal):
        if version:
            return containerd.effective(machine, None, version)
    return ""


def _containerd_driver(dump: str) -> str:
    default = re.search(r"""default_runtime_name = ["'](.+)["']""", dump)
    name = re.escape(default[1] if default else "runc")
    options = re.search(rf"""\.runtimes\.["']?{name}["']?\.options\]\n((?:(?!\s*\[).*\n)*)""", dump)
    return "systemd" if options and "SystemdCgroup = true" in options[1] else "cgroupfs"


def _containerd_address(dump: str) -> str:
    address = re.search(r"""\[grpc\]\s+address = ["'](.+)["']""", dump)
    return address[1] if address else containerd.SOCKET


def _served(machine: Machine, pki: str, addresses: Sequence[str]) -> dict[str, str]:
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


def _rivals(tree: Tree, sysctls: Mapping[str, object], known: list[Finding]) -> Iterator[Finding]:
    """What loses to Lockstep at boot, and can still win on the running system."""
    boot = Timeline(tree)
    settled = {f.subject for f in known if f.code not in ("drift", "not-checked", keeper.CODE)}
    for sysctl in read_wanted(sysctls) if boot.tree.exists(own_files.SCRIPT) else ():
        if sysctl.key not in settled:
            found = verdicts.rivals(boot, predict(boot, sysctl.key), sysctl)
            yield from (finding for finding in found if finding.severity == WARNING)


@dataclass(frozen=True)
class AuditNode(Question[NodeAudit]):
    certificates_folder: str
    etcd_folder: str | None
    file_search: FileSearch
    has_balancer: bool

    def _facts(self, machine: Machine) -> NodeFacts:
        """The audit asks the components through the API, so here only their processes are read."""
        named = self.file_search.audit(machine)
        return replace(
            Identify(self.etcd_folder).serve(machine),
            versions={program: version_of(machine, program) for program in (KUBELET, CONTAINERD)},
            processes=named.with_moved(running.local(machine, ask_them=False)),
            certificates=certificates.observe(machine, self.certificates_folder),
            named=named,
            modes=modes.observe(machine.tree, self.certificates_folder, self.etcd_folder),
        )

    def serve(self, machine: Machine) -> NodeAudit:
        facts = self._facts(machine)
        dump = _containerd_dump(machine, facts.versions[CONTAINERD])
        return NodeAudit(
            facts,
            files=files(machine.tree, self.certificates_folder, self.etcd_folder),
            pods_drivers=containers.pods_cgroup_drivers(machine.tree),
            containerd_driver=_containerd_driver(dump) if dump else None,
            orphans=containers.orphans(machine, _containerd_address(dump)),
            kubelet_enabled=machine.is_enabled(KUBELET),
            served=_served(machine, self.certificates_folder, facts.addresses),
            balancer_stopped=balancer.stopped(machine) if self.has_balancer else [],
            snapshot_age=_snapshot_age(machine),
            token_refused=tokens.proxy_is_refused(machine),
        )


@dataclass(frozen=True)
class AuditHost(Question[HostAudit]):
    root: str
    sysctls: Mapping[str, object]
    modules: Sequence[str]
    # Only for a node of the cluster.
    node: AuditNode | None = None

    def serve(self, machine: Machine) -> HostAudit:
        wanted = {"root": self.root, "sysctls": self.sysctls, "modules": self.modules, "keys": []}
        kernel = Outcome()
        info.report(machine, wanted, kernel, everything=False)
        rivals = _rivals(machine.under(self.root).tree, self.sysctls, kernel.findings)
        node = self.node.serve(machine) if self.node else None
        return HostAudit(kernel.data, [*kernel.findings, *rivals], node)
