"""New certificates. kubeadm makes them in a scratch root, so that a node's own files change by rename."""

from __future__ import annotations

import base64
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..commands import kubeadm_errors
from ..files import Tree
from ..findings import Refusal
from ..job.actions import Action, WriteFile
from ..machine import Machine
from ..messages import Command, Message, Question
from ..observe.certificates import (
    AUTHORITIES,
    ISSUED,
    KUBELET_CLIENT,
    KUBELET_SERVING,
    Listener,
    with_key,
)
from ..observe.membership import KUBELET_CONF, kubeconfig_fields

_CONFIG = "/kubeadm.yaml"
_PAIR = ("client-certificate", "client-key")


def _kubeadm(machine: Machine, root: str, *words: str) -> str:
    done = machine.attempt(
        "kubeadm", *words, "--rootfs", machine.tree.real(root), "--config", _CONFIG, timeout=120
    )
    if done.code:
        lines = kubeadm_errors(done.text)
        raise Refusal(f"`kubeadm {' '.join(words)}` failed: {' '.join(lines[-3:])}")
    return done.out


@dataclass(frozen=True)
class Signer(Message):
    """A control-plane node's authorities."""

    # A kubeadm file, and its certificatesDir.
    config: str
    folder: str

    @contextlib.contextmanager
    def _scratch(self, tree: Tree, paths: Sequence[str] = ()) -> Iterator[str]:
        """Yield a root for kubeadm. It is in memory, since it holds the authorities' keys."""
        own = [path for name in AUTHORITIES for path in with_key(f"{self.folder}/{name}.crt")]
        with tree.temporary_folder("/run") as root:
            texts = {_CONFIG: self.config, **{path: tree.read(path) for path in (*own, *paths)}}
            for path, text in texts.items():
                if text is not None:
                    tree.write(root + path, text, 0o600)
            yield root

    def issue(self, machine: Machine, name: str, anew: bool) -> dict[str, str]:
        """A certificate's new files. It keeps its names, unless it is made `anew` from the settings."""
        tree = machine.tree
        paths = with_key(ISSUED[name].path(self.folder))
        with self._scratch(tree, () if anew else paths) as scratch:
            words = ("init", "phase", "certs") if anew else ("certs", "renew")
            said = _kubeadm(machine, scratch, *words, name)
            made = {path: tree.read(scratch + path) or "" for path in paths}
        if made[paths[0]] in ("", tree.read(paths[0])):
            raise Refusal(f"kubeadm has made no new {paths[0]}: {said.strip()}")
        return made

    def kubelet_pair(self, machine: Machine, node: str) -> list[str]:
        with self._scratch(machine.tree) as scratch:
            who = ("--client-name", f"system:node:{node}", "--org", "system:nodes")
            return embedded_pair(_kubeadm(machine, scratch, "kubeconfig", "user", *who))


def embedded_pair(kubeconfig: str) -> list[str]:
    """Its client's certificate and key, in base64. Empty if it names their files."""
    fields = kubeconfig_fields(kubeconfig)
    return [fields[f"{name}-data"] for name in _PAIR if f"{name}-data" in fields]


def pem_of(pair: Sequence[str]) -> str:
    return "".join(base64.b64decode(part).decode() for part in pair)


def with_rotating_pair(kubeconfig: str) -> str:
    """It then follows the file that the kubelet renews by itself."""
    for name in _PAIR:
        kubeconfig = re.sub(f"{name}-data: .*", f"{name}: {KUBELET_CLIENT}", kubeconfig)
    return kubeconfig


def _mode(path: str) -> int:
    return 0o644 if path.endswith(".crt") else 0o600


@dataclass(frozen=True)
class WriteForGood(Action):
    """What it replaces has expired, so a rollback leaves it."""

    path: str
    text: str | None

    def apply(self, machine: Machine) -> None:
        WriteFile(self.path, None, self.text, _mode(self.path)).apply(machine)


def _writes(tree: Tree, texts: Mapping[str, str | None], for_good: bool) -> Iterator[Action]:
    for path, text in texts.items():
        if for_good:
            yield WriteForGood(path, text)
        else:
            yield WriteFile(path, tree.read(path), text, _mode(path))


@dataclass(frozen=True)
class Issue(Action):
    signer: Signer
    # kubeadm's name for the certificate.
    name: str
    anew: bool = False
    expired: bool = False

    def bound(self, machine: Machine) -> Iterator[Action]:
        return _writes(machine.tree, self.signer.issue(machine, self.name, self.anew), self.expired)


class ForgetKubeletServing(Action):
    """A kubelet that starts without it signs itself a new one."""

    def bound(self, machine: Machine) -> Iterator[Action]:
        return _writes(machine.tree, dict.fromkeys(with_key(KUBELET_SERVING)), for_good=False)


@dataclass(frozen=True)
class GiveKubeletPair(Action):
    """The run fills the pair in, once a control-plane node has signed it."""

    pair: Sequence[str] = field(default=(), repr=False)

    def bound(self, machine: Machine) -> Iterator[Action]:
        tree = machine.tree
        kubeconfig = tree.read(KUBELET_CONF) or ""
        if tree.exists(KUBELET_CLIENT):
            texts = {
                KUBELET_CLIENT: pem_of(self.pair),
                KUBELET_CONF: with_rotating_pair(kubeconfig),
            }
        else:
            for name, part in zip(_PAIR, self.pair):
                kubeconfig = re.sub(f"{name}(-data)?: .*", f"{name}-data: {part}", kubeconfig)
            texts = {KUBELET_CONF: kubeconfig}
        return _writes(tree, texts, for_good=True)


def start_rotation(tree: Tree) -> None:
    """Move the pair that kubeadm has put into kubelet.conf to where the kubelet renews it."""
    if pair := embedded_pair(kubeconfig := tree.read(KUBELET_CONF) or ""):
        first = tree.resolve(f"{os.path.dirname(KUBELET_CLIENT)}/kubelet-client-first.pem")
        tree.write(first, pem_of(pair), 0o600)
        with contextlib.suppress(FileExistsError):
            tree.symbolic_link(KUBELET_CLIENT, first)
        tree.write(KUBELET_CONF, with_rotating_pair(kubeconfig), 0o600)


@dataclass(frozen=True)
class SignKubeletPairs(Command[dict[str, list[str]]]):
    signer: Signer
    nodes: Sequence[str]

    def serve(self, machine: Machine) -> dict[str, list[str]]:
        return {node: self.signer.kubelet_pair(machine, node) for node in self.nodes}


@dataclass(frozen=True)
class RenewFiles(Command[None]):
    """Of certificates that no component reads."""

    signer: Signer
    names: Sequence[str]

    def serve(self, machine: Machine) -> None:
        for name in self.names:
            for action in Issue(self.signer, name, expired=True).bound(machine):
                action.apply(machine)


@dataclass(frozen=True)
class ReadServed(Question[list[str]]):
    listeners: Sequence[Listener]

    def serve(self, machine: Machine) -> list[str]:
        if faults := [fault for listener in self.listeners if (fault := listener.fault(machine))]:
            raise Refusal(f"The node {'; '.join(faults)}.", "restart that component")
        return [listener.served(machine) for listener in self.listeners]
