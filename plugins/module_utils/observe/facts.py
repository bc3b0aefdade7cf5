"""All that `site` needs to know of a host before it changes anything."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..apply import balancer, snapshot_timer
from ..files import Tree, digest
from ..findings import Refusal
from ..job import journal
from ..kernel.swap import active_swap
from ..kube import admin, kubelet_flags
from ..kube.urls import fault_of
from ..machine import Machine
from ..messages import Convergence, Message, Question
from ..outcome import Outcome, Result, result_of
from ..packages import ensure as packages
from ..packages import family
from . import (
    certificates,
    confinement,
    containerd,
    containers,
    diagnosis,
    installed,
    membership,
    modes,
    named,
    overview,
    running,
    services,
    survey,
)
from .certificates import PKI, Certificates
from .confinement import Confinement
from .observed import CONTAINERD, KUBELET, Instance

# The servers behind systemd-resolved, whose own address is of no use in a pod.
RESOLVED = "/run/systemd/resolve/resolv.conf"
_NO_ADMIN = "the host has no admin.conf"
# Documentation addresses, which only the default route leads to.
_BEYOND = {"4": "203.0.113.1", "6": "2001:db8:ffff::1"}


def _default_address(machine: Machine, beyond: str) -> str | None:
    try:
        address = ipaddress.ip_address(machine.source_address(beyond))
    except OSError:
        return None
    return None if address.is_link_local or address.is_loopback else str(address)


def own_addresses(tree: Tree) -> list[str]:
    four = re.findall(
        r"-- (\S+)\n(?:\s+/.*\n)*?\s+/32 host LOCAL", tree.read("/proc/net/fib_trie") or ""
    )
    six = [
        int(line.split()[0], 16) for line in (tree.read("/proc/net/if_inet6") or "").splitlines()
    ]
    found = dict.fromkeys([*map(ipaddress.ip_address, four), *map(ipaddress.IPv6Address, six)])
    return [str(address) for address in found if not (address.is_loopback or address.is_link_local)]


def _cgroup_version(tree: Tree) -> int | None:
    if tree.exists("/sys/fs/cgroup/cgroup.controllers"):
        return 2
    return 1 if tree.exists("/sys/fs/cgroup/cpu") else None


def _interfaces(machine: Machine) -> dict[str, str]:
    """The interface that has each address."""
    rows = (line.split() for line in machine.attempt("ip", "-o", "address").out.splitlines())
    return {row[3].partition("/")[0]: row[1] for row in rows if len(row) > 3}


@dataclass(frozen=True)
class System(Message):
    distribution: str = "This system"
    # Lockstep knows its package manager.
    installs: bool = True
    systemd: bool = True
    cgroup: int | None = 2
    swap: Sequence[str] = ()
    cni_configs: Sequence[str] = ()
    # systemd-resolved runs.
    resolved: bool = False
    confinement: Confinement = field(default_factory=Confinement)


def _has_resolved(machine: Machine) -> bool:
    """Its file outlives it, until the next boot."""
    unit = "systemd-resolved"
    return machine.tree.exists(RESOLVED) and (machine.is_enabled(unit) or machine.is_active(unit))


def _system(machine: Machine) -> System:
    tree = machine.tree
    return System(
        family.release(tree).get("PRETTY_NAME", System.distribution),
        bool(family.find(machine)),
        tree.exists("/run/systemd/system"),
        _cgroup_version(tree),
        active_swap(tree),
        [name for name in tree.names("/etc/cni/net.d") if name.endswith((".conf", ".conflist"))],
        _has_resolved(machine),
        confinement.observe(machine),
    )


@dataclass(frozen=True)
class NodeFiles(Message):
    """What a node that has joined runs from."""

    # The manifests and the kubelet's file, by component.
    texts: Mapping[str, str] = field(default_factory=dict)
    second_manifests: Mapping[str, str] = field(default_factory=dict)
    kubelet_flags: str | None = None
    kubelet_sources: installed.KubeletSources = field(default_factory=installed.KubeletSources)
    # A digest of kubeadm's patches.
    patches: str | None = None
    survey: survey.Survey | None = None
    # The state of the node's last job.
    job: str | None = None
    # The server of each kubeconfig, by its path.
    servers: Mapping[str, str] = field(default_factory=dict)
    kubelet_command: services.CommandLine = field(default_factory=services.CommandLine)
    # The kubelet's settings that its checkpoints and its pods are bound to.
    kubelet_state: Mapping[str, str] = field(default_factory=dict)


def _kubelet_command(machine: Machine) -> services.CommandLine:
    return services.command_line(
        machine, KUBELET, (installed.KUBELET_CONFIG, membership.KUBELET_CONF)
    )


def _kubelet_state(tree: Tree, command: services.CommandLine) -> dict[str, str]:
    in_file = " ".join(kubelet_flags.read(tree.read(installed.KUBELET_FLAGS))).split()
    words = command.get("running", [*in_file, *command.get("next", ())])
    root = installed.kubelet_root(words)
    left = {} if "running" in command else containers.left_by_kubelet(tree, root)
    return {**containers.kubelet_policies(tree, left.get("root-dir", root)), **left}


def node_files(machine: Machine, patch_folder: str, drop_in_folder: str | None = None) -> NodeFiles:
    tree = machine.tree
    last = journal.read(tree)
    command = _kubelet_command(machine)
    return NodeFiles(
        installed.files(tree),
        installed.second_manifests(tree),
        tree.read(installed.KUBELET_FLAGS),
        installed.kubelet_sources(tree, drop_in_folder),
        survey.patches_digest(tree, patch_folder),
        survey.cached(tree),
        last.state if last else None,
        installed.servers(tree),
        command,
        _kubelet_state(tree, command),
    )


@dataclass(frozen=True)
class NodeFacts(Message):
    hostname: str
    addresses: Sequence[str]
    # That of the default route, for "4" and "6".
    default_addresses: Mapping[str, str | None]
    membership: membership.Membership
    system: System = field(default_factory=System)
    versions: Mapping[str, str | None] = field(default_factory=dict)
    containerd: containerd.ContainerdFacts = field(default_factory=containerd.ContainerdFacts)
    balancer: balancer.Balancer = field(default_factory=balancer.Balancer)
    timer: snapshot_timer.SnapshotTimer = field(default_factory=snapshot_timer.SnapshotTimer)
    interfaces: Mapping[str, str] = field(default_factory=dict)
    # These two let a run pass over modules: the key of the packages if they are as
    # wanted, and a digest of each rendered file.
    packages: str | None = None
    rendered: Mapping[str, str | None] = field(default_factory=dict)
    # The result of the kernel settings' dry run, if that was asked for.
    kernel: Result | None = None
    files: NodeFiles = field(default_factory=NodeFiles)
    processes: Mapping[str, Instance] = field(default_factory=dict)
    certificates: Certificates = field(default_factory=Certificates)
    named: named.NamedFiles = field(default_factory=named.NamedFiles)
    # Only of a cluster that is to be hardened.
    modes: Mapping[str, Sequence[modes.FileMode]] = field(default_factory=dict)
    # A kubeadm init or join of an earlier run has not ended.
    is_joining: bool = False
    # The next three are a control-plane node's. `kubeconfig` is a digest of admin.conf.
    cluster: overview.Overview = field(default_factory=lambda: overview.Overview(_NO_ADMIN))
    api_fault: str = ""
    kubeconfig: str | None = None
    endpoint_answers: bool = False
    # The host's clock. The controller adds how far that is ahead of its own, at least and at most.
    time: float = 0
    offset: Sequence[float] = (0, 0)
    # Those that `Identify` was asked for, by path.
    rendered_texts: Mapping[str, str | None] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Identify(Question[NodeFacts]):
    """Only the name, the addresses and the membership."""

    etcd_folder: str | None = None
    # The paths of rendered files whose texts are wanted too, if the host has joined.
    rendered: Sequence[str] = ()

    def serve(self, machine: Machine) -> NodeFacts:
        tree = machine.tree
        paths = self.rendered if tree.exists(membership.KUBELET_CONF) else ()
        return NodeFacts(
            machine.hostname().lower(),
            own_addresses(tree),
            {version: _default_address(machine, target) for version, target in _BEYOND.items()},
            membership.observe(tree, self.etcd_folder),
            rendered_texts={path: tree.read(path) for path in paths},
        )


@dataclass(frozen=True)
class GatherFacts(Question[NodeFacts]):
    version: str
    image_repository: str
    etcd_folder: str | None
    # The URL at which the cluster's API is to be, on a control-plane host.
    endpoint: str | None
    patch_folder: str
    rendered: Sequence[str]
    packages: packages.Packages
    certificates_folder: str = PKI
    file_search: named.FileSearch = field(default_factory=named.FileSearch)
    hardened: bool = False
    # False in check mode, which leaves nothing on the host.
    keep: bool = False
    # The inventory's --config-dir of the kubelet.
    drop_in_folder: str | None = None
    # The kernel settings to try, which spares the host a second request.
    kernel: Convergence | None = None

    def _containerd(self, machine: Machine, facts: NodeFacts) -> containerd.ContainerdFacts:
        found = containerd.ContainerdFacts(
            version=facts.versions[CONTAINERD], pause=None, files=containerd.files_of(machine.tree)
        )
        found["private"] = containerd.is_private(machine.tree)
        with contextlib.suppress(Refusal):
            if machine.processes(CONTAINERD) and machine.is_enabled(CONTAINERD):
                found["effective"] = containerd.effective(machine, None, found["version"])
        found.update(containerd.state_of(machine, found.get("effective", "")))
        if not facts.membership.has_joined and facts.versions["kubeadm"] == self.version:
            found["pause"] = containerd.pause_image(machine, self.version, self.image_repository)
        return found

    def _packages(self, machine: Machine, facts: NodeFacts) -> str | None:
        trial = Outcome(check=True, data={"versions": facts.versions})
        with contextlib.suppress(Refusal):
            if facts.versions["kubeadm"] == self.version:
                self.packages.converge(machine, trial)
                return None if trial.changes or trial.findings else self.packages.key
        return None

    def serve(self, machine: Machine) -> NodeFacts:
        tree = machine.tree
        # First: an attempt that ends meanwhile must not be taken for one that was cut off.
        is_joining = machine.is_locked(membership.ATTEMPT_LOCK)
        facts = replace(
            Identify(self.etcd_folder).serve(machine),
            versions=packages.versions(machine),
            is_joining=is_joining,
        )
        private = [path for path in self.rendered if tree.mode(path) & 0o777 in (0, 0o600)]
        system = _system(machine)
        facts = replace(
            facts,
            system=system,
            containerd=self._containerd(machine, facts),
            balancer=balancer.observe(machine),
            timer=snapshot_timer.observe(machine),
            interfaces=_interfaces(machine) if self.endpoint or system.confinement.zones else {},
            packages=self._packages(machine, facts),
            rendered={path: digest(tree.read(path)) for path in private},
            named=self.file_search.observe(machine, self.keep),
        )
        if self.kernel:
            dry_run = result_of(partial(self.kernel.converge, machine), check=True)
            facts = replace(facts, kernel=dry_run)
        if self.hardened:
            found = modes.observe(tree, self.certificates_folder, self.etcd_folder)
            facts = replace(facts, modes=found)
        if facts.membership.has_joined:
            files = node_files(machine, self.patch_folder, self.drop_in_folder)
            held = certificates.observe(machine, self.certificates_folder)
            local = facts.named.with_moved(running.local(machine))
            facts = replace(facts, files=files, processes=local, certificates=held)
        elif facts.versions["kubeadm"]:
            facts = replace(facts, files=NodeFiles(kubelet_command=_kubelet_command(machine)))
        if facts.membership.has_joined and tree.exists(membership.ADMIN_CONF):
            facts = replace(
                facts,
                cluster=overview.observe(machine),
                api_fault=_api_fault(machine),
                kubeconfig=digest(tree.read(membership.ADMIN_CONF)),
            )
        elif facts.membership.state == membership.FRESH and self.endpoint:
            facts = replace(facts, endpoint_answers=overview.answers(machine, self.endpoint))
        return replace(facts, time=machine.now())


def _api_fault(machine: Machine) -> str:
    if not (own := admin.own_server(machine.tree)):
        return "it has no manifest"
    try:
        return fault_of(machine, f"{own}/readyz", admin.access(machine))
    except Refusal as error:
        return error.cause


@dataclass(frozen=True)
class Rereading(Message):
    files: NodeFiles
    processes: Mapping[str, Instance]
    # The lines of the node's logs that explain an error.
    logs: str


@dataclass(frozen=True)
class Reread(Question[Rereading]):
    """The facts that a run can have changed. Waits up to `patience` for these programs to answer."""

    programs: Sequence[str]
    patience: int

    def serve(self, machine: Machine) -> Rereading:
        found = running.until_read(
            machine, partial(running.local, machine), self.programs, self.patience
        )
        named.remember_encryption(machine)
        silent = [name for name, instance in found.items() if instance.error]
        logs = diagnosis.explain(machine, machine.now() - 600, silent) if silent else ""
        return Rereading(node_files(machine, membership.FOLDER + "/patches"), found, logs)
